//! Charts that fit any width, and give their values to a mouse, a finger and a keyboard.
//!
//! plotters draws the marks into an SVG that is stretched over the plot. Labels are HTML, so they keep their size. Each
//! column has an invisible radio button, so a chart is one stop for Tab, and the arrow keys move along it.

use maud::{Markup, PreEscaped, html};
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::timeline::Slot;

// They suit both themes.
pub(super) const BLUE: RGBColor = RGBColor(0x4c, 0x6e, 0xf5);
pub(super) const PALE_BLUE: RGBColor = RGBColor(0xa5, 0xb8, 0xfc);
pub(super) const GREEN: RGBColor = RGBColor(0x12, 0xb0, 0x86);
pub(super) const ORANGE: RGBColor = RGBColor(0xf5, 0x9f, 0x2b);
pub(super) const RED: RGBColor = RGBColor(0xe8, 0x59, 0x6b);
pub(super) const GREY: RGBColor = RGBColor(0x98, 0xa1, 0xb3);

/// The SVG's own units, which plotters rounds to.
const CANVAS: (u32, u32) = (4000, 1000);
const MAX_TICKS: usize = 6;

pub(super) struct Chart<'a> {
    /// Unique on its page.
    pub id: &'static str,
    pub title: String,
    pub slots: &'a [Slot],
    pub layers: Vec<Layer>,
    pub marks: Marks,
    /// Writes a value on the vertical axis.
    pub axis: fn(f64) -> String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Marks {
    StackedBars,
    Lines,
}

pub(super) struct Layer {
    pub name: String,
    pub colour: RGBColor,
    /// For each slot, the value and how it is written. A slot without one is a gap, not a 0.
    pub values: Vec<Option<(f64, String)>>,
}

impl Layer {
    pub(super) fn new<T>(
        name: &str,
        colour: RGBColor,
        rows: &[Option<&T>],
        value: impl Fn(&T) -> Option<(f64, String)>,
    ) -> Self {
        Self { name: name.to_owned(), colour, values: rows.iter().map(|row| value((*row)?)).collect() }
    }

    fn height(&self, slot: usize) -> Option<f64> {
        self.values[slot].as_ref().map(|(value, _)| *value)
    }
}

impl Chart<'_> {
    /// `if_empty` stands in for a chart without values.
    pub(super) fn render(mut self, if_empty: &str) -> Markup {
        self.layers.retain(|layer| layer.values.iter().flatten().any(|(value, _)| *value > 0.0));
        html! {
            figure.card id=(self.id) {
                figcaption {
                    h2 { (self.title) }
                    ul.legend { @for layer in &self.layers { li { (swatch(layer.colour)) (layer.name) } } }
                }
                @if self.layers.is_empty() { p.none { (if_empty) } } @else { (self.plot()) }
            }
        }
    }

    fn plot(&self) -> Markup {
        let top_of = |slot| {
            let heights = self.layers.iter().filter_map(|layer| layer.height(slot));
            if self.marks == Marks::Lines { heights.fold(0.0, f64::max) } else { heights.sum() }
        };
        let top = (0..self.slots.len()).map(top_of).fold(0.0, f64::max) * 1.08;
        let step = self.slots.len().div_ceil(MAX_TICKS);
        let is_marked = |slot: &Slot| slot.is_partial && self.marks == Marks::StackedBars;
        html! {
            .plot role="radiogroup" aria-label=(self.title) {
                @for value in RangedCoordf64::from(0.0..top).key_points(6) {
                    .gridline aria-hidden="true" style=(format!("bottom:{:.2}%", value / top * 100.0)) {
                        span { ((self.axis)(value)) }
                    }
                }
                @match self.draw(top) {
                    // No client's text enters the SVG.
                    Ok(svg) => (PreEscaped(svg.replacen("<svg", r#"<svg preserveAspectRatio="none" aria-hidden="true""#, 1))),
                    Err(error) => p.none { "The chart cannot be drawn: " (error) },
                }
                @for (place, slot) in self.slots.iter().enumerate() {
                    @let from_left = place as f64 / self.slots.len() as f64 * 100.0;
                    label.slot.right[from_left >= 50.0] style=(format!("--from-left:{from_left:.1}")) {
                        input type="radio" name=(self.id) autocomplete="off" aria-label=(self.spoken(place));
                        @if place % step == 0 { span.tick { (slot.tick) @if is_marked(slot) { "*" } } }
                        span.tip {
                            b { (slot.title) }
                            @for (layer, text) in self.values_at(place) {
                                span { (swatch(layer.colour)) (layer.name) " " b { (text) } }
                            }
                            @if self.values_at(place).next().is_none() { span { "Nothing" } }
                        }
                    }
                }
            }
            @if self.slots.iter().any(is_marked) { p.note { "A pale bar (*) covers only a part of its period." } }
        }
    }

    fn values_at(&self, slot: usize) -> impl Iterator<Item = (&Layer, &str)> {
        self.layers.iter().filter_map(move |layer| Some((layer, layer.values[slot].as_ref()?.1.as_str())))
    }

    /// For a screen reader.
    fn spoken(&self, slot: usize) -> String {
        let values = self.values_at(slot).map(|(layer, text)| format!("; {} {text}", layer.name));
        self.slots[slot].title.clone() + &values.collect::<String>()
    }

    fn draw(&self, top: f64) -> Result<String, DrawingAreaErrorKind<std::io::Error>> {
        let (mut svg, slots) = (String::new(), 0..self.slots.len());
        let area = SVGBackend::with_string(&mut svg, CANVAS).into_drawing_area();
        let mut chart = ChartBuilder::on(&area).build_cartesian_2d(-0.5..slots.end as f64 - 0.5, 0.0..top)?;
        let mut bases = vec![0.0; slots.end];
        for layer in &self.layers {
            let points = Vec::from_iter(slots.clone().map(|slot| Some((slot as f64, layer.height(slot)?))));
            if self.marks == Marks::Lines {
                for run in points.split(Option::is_none) {
                    let line = match *run {
                        [] => continue,
                        [Some((x, y))] => vec![(x - 0.3, y), (x + 0.3, y)],
                        _ => run.iter().flatten().copied().collect(),
                    };
                    chart.draw_series([PathElement::new(line, layer.colour.stroke_width(2))])?;
                }
                continue;
            }
            for (x, height) in points.into_iter().flatten().filter(|(_, height)| *height > 0.0) {
                let (base, is_partial) = (&mut bases[x as usize], self.slots[x as usize].is_partial);
                let fill = layer.colour.mix(if is_partial { 0.45 } else { 1.0 }).filled();
                chart.draw_series([Rectangle::new([(x - 0.36, *base), (x + 0.36, *base + height)], fill)])?;
                *base += height;
            }
        }
        area.present()?;
        drop((chart, area));
        Ok(svg)
    }
}

pub(super) fn swatch(colour: RGBColor) -> Markup {
    html! { i.swatch style=(background(colour)) {} }
}

pub(super) fn background(RGBColor(red, green, blue): RGBColor) -> String {
    format!("background:rgb({red},{green},{blue})")
}

/// 1.5M
pub(super) fn short_number(number: f64) -> String {
    let unit = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| number >= *size);
    let (size, suffix) = unit.unwrap_or((1.0, ""));
    format!("{}{suffix}", (number / size) as f32)
}

pub(super) fn short_millis(ms: f64) -> String {
    if ms >= 1000.0 { format!("{} s", (ms / 1000.0) as f32) } else { format!("{} ms", ms as f32) }
}
