//! The charts. No client's text enters them, so their SVG is embedded as it is.

use maud::{Markup, PreEscaped, html};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::usage::Series;
use crate::query::{Histogram, Sum, Totals};
use crate::store::{DAY_US, HOUR_US};
use crate::text::{count, millis};

type Chart<'a, 'svg> = ChartContext<'a, SVGBackend<'svg>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// A name, a colour and how to count it.
type Kind = (&'static str, RGBColor, fn(&Totals) -> u128);

/// They do not overlap, so they stack. The colours suit both themes.
const KINDS: [Kind; 5] = [
    ("Uncached prompt", BLUE, |totals| totals[Sum::Prompt] - totals[Sum::Cached]),
    ("Cached prompt", RGBColor(0x9d, 0xbf, 0xf9), |totals| totals[Sum::Cached]),
    ("Reasoning", ORANGE, |totals| totals[Sum::Reasoning].min(totals[Sum::Output])),
    ("Answer", RGBColor(0x22, 0xb0, 0x8a), |totals| totals[Sum::Output].saturating_sub(totals[Sum::Reasoning])),
    ("Estimated", GREY, |totals| totals[Sum::EstimatedPrompt] + totals[Sum::EstimatedOutput]),
];
const PERCENTILES: [(&str, RGBColor, u64); 2] = [("Median", BLUE, 50), ("P99", ORANGE, 99)];

const BLUE: RGBColor = RGBColor(0x42, 0x7a, 0xe8);
const ORANGE: RGBColor = RGBColor(0xf0, 0x9f, 0x33);
const GREY: RGBColor = RGBColor(0x8b, 0x93, 0xa3);

/// The room around the plot, in the SVG's units.
const LEFT: u32 = 60;
const RIGHT: u32 = 24;

pub(super) fn tokens(series: &Series) -> Markup {
    let top = series.periods.iter().map(|totals| KINDS.iter().map(|kind| kind.2(totals)).sum::<u128>()).max();
    let tip = |totals: &Totals| KINDS.map(|(name, _, tokens)| format!("{name}: {}", count(tokens(totals)))).join("\n");
    let plot = plot(series, (1160, 240), top.unwrap_or(0).max(4) as f64, short_count, tip, |chart| {
        for (index, totals) in series.periods.iter().enumerate() {
            let (x, mut base) = (index as f64, 0.0);
            for (_, colour, tokens) in KINDS.iter().filter(|kind| kind.2(totals) > 0) {
                let corners = [(x - 0.38, base), (x + 0.38, base + tokens(totals) as f64)];
                chart.draw_series([Rectangle::new(corners, colour.filled())])?;
                base = corners[1].1;
            }
        }
        Ok(())
    });
    let title = match series.period_us {
        period if period == DAY_US => "Tokens per day".to_owned(),
        period if period > DAY_US => format!("Tokens per {} days", period / DAY_US),
        period if period == HOUR_US => "Tokens per hour".to_owned(),
        period if period > HOUR_US => format!("Tokens per {} hours", period / HOUR_US),
        period if period == HOUR_US / 60 => "Tokens per minute".to_owned(),
        period => format!("Tokens per {} minutes", period * 60 / HOUR_US),
    };
    figure(&title, &KINDS.map(|(name, colour, _)| (name.to_owned(), colour)), plot)
}

pub(super) fn latency(title: &str, series: &Series, total: &Totals, of: fn(&Totals) -> &Histogram) -> Markup {
    let line = |percent| {
        let values = series.periods.iter().enumerate();
        values.map(|(index, totals)| Some((index as f64, of(totals).percentile(percent)?))).collect::<Vec<_>>()
    };
    let figures = |totals: &Totals| {
        PERCENTILES
            .map(|(name, colour, percent)| (format!("{name} {}", millis(of(totals).percentile(percent))), colour))
    };
    let Some(top) = line(99).into_iter().flatten().map(|(_, ms)| ms).reduce(f64::max) else {
        return figure(
            title,
            &[],
            html! { p.none { "No request in this range has this figure. It is measured on streams." } },
        );
    };
    let tip = |totals: &Totals| figures(totals).map(|(text, _)| text).join("\n");
    let plot = plot(series, (556, 180), top.max(0.1), short_millis, tip, |chart| {
        for (_, colour, percent) in PERCENTILES {
            // A period without requests is a gap, not a value.
            for run in line(percent).split(Option::is_none).filter(|run| !run.is_empty()) {
                let dot = if run.len() == 1 { 3 } else { 0 };
                let style = colour.filled().stroke_width(2);
                chart.draw_series(LineSeries::new(run.iter().flatten().copied(), style).point_size(dot))?;
            }
        }
        Ok(())
    });
    figure(title, &figures(total), plot)
}

fn figure(title: &str, legend: &[(String, RGBColor)], plot: Markup) -> Markup {
    html! {
        figure.card {
            figcaption {
                h2 { (title) }
                ul.legend {
                    @for (name, RGBColor(r, g, b)) in legend {
                        li { i style={ "background:rgb(" (r) "," (g) "," (b) ")" } {} (name) }
                    }
                }
            }
            (plot)
        }
    }
}

/// Axes with one unit of x per period, what `draw` puts on them, and a tooltip over each period.
fn plot(
    series: &Series,
    size: (u32, u32),
    top: f64,
    y_label: fn(&f64) -> String,
    tip: impl Fn(&Totals) -> String,
    draw: impl FnOnce(&mut Chart<'_, '_>) -> Drawn,
) -> Markup {
    let periods = series.periods.len();
    let time = |index, format| series.time(index).map(|time| time.strftime(format).to_string()).unwrap_or_default();
    let x_format = match periods as i64 * series.period_us {
        range if range > 300 * DAY_US => "%F",
        _ if series.period_us >= DAY_US => "%b %-d",
        range if range > 2 * DAY_US => "%b %-d %H:%M",
        _ => "%H:%M",
    };
    let x_label = |x: &f64| if x.fract() == 0.0 { time(*x as usize, x_format) } else { String::new() };
    let mut svg = String::new();
    let drawn = || -> Drawn {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(RIGHT)
            .y_label_area_size(LEFT)
            .x_label_area_size(22)
            .build_cartesian_2d(-0.5..periods as f64 - 0.5, 0.0..top * 1.05)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(GREY.mix(0.2))
            .axis_style(TRANSPARENT)
            .label_style(("sans-serif", 14).into_font().color(&GREY))
            .x_labels(size.0 as usize / 85)
            .y_labels(5)
            .x_label_formatter(&x_label)
            .y_label_formatter(&y_label)
            .draw()?;
        draw(&mut chart)?;
        area.present()
    }();
    let share = |units: u32| f64::from(units) * 100.0 / f64::from(size.0);
    html! {
        @if let Err(error) = drawn {
            p.none { "The chart cannot be drawn: " (error) }
        } @else {
            .plot {
                (PreEscaped(svg))
                .tips style={ "left:" (share(LEFT)) "%;right:" (share(RIGHT)) "%" } {
                    @for (index, totals) in series.periods.iter().enumerate() {
                        span title={ (time(index, "%F %H:%M UTC")) "\n" (tip(totals)) } {}
                    }
                }
            }
        }
    }
}

fn short_count(count: &f64) -> String {
    let unit = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| count >= size);
    let (size, suffix) = unit.unwrap_or((1.0, ""));
    format!("{}{suffix}", (count / size) as f32)
}

fn short_millis(ms: &f64) -> String {
    if *ms >= 1000.0 { format!("{} s", (ms / 1000.0) as f32) } else { format!("{} ms", *ms as f32) }
}
