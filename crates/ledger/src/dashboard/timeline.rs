//! The periods along a chart's time axis.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::view::View;
use crate::Result;
use crate::query::{Order, Period};
use crate::store::{DAY_US, HOUR_US};

const MINUTE_US: i64 = HOUR_US / 60;
/// The longest range that has a bar for each day.
const DAILY_US: i64 = 100 * DAY_US;
/// The longest that has one for each hour.
const HOURLY_US: i64 = 50 * HOUR_US;

/// The longest range that a period is used for, the period, its name, and how its ticks are written.
const SCALES: [(i64, Period, &str, &str); 6] = [
    (100 * MINUTE_US, Period::Fixed(MINUTE_US), "minute", "%H:%M"),
    (8 * HOUR_US, Period::Fixed(5 * MINUTE_US), "5 minutes", "%H:%M"),
    (HOURLY_US, Period::Hour, "hour", "%H:%M"),
    (DAILY_US, Period::Day, "day", "%b %-d"),
    (700 * DAY_US, Period::Week, "week", "%b %-d"),
    (3000 * DAY_US, Period::Month, "month", "%b %Y"),
];

pub(super) struct Timeline {
    pub period: Period,
    /// To follow "per".
    pub unit: String,
    /// Those without requests included.
    pub slots: Vec<Slot>,
}

pub(super) struct Slot {
    pub start_us: i64,
    /// Under the axis.
    pub tick: String,
    /// The times that it covers, in full.
    pub title: String,
    /// Whether the range, or the present, cuts the period short.
    pub is_partial: bool,
}

impl Timeline {
    pub(super) fn of(view: &View<'_>) -> Result<Self> {
        let (selected, now_us) = (view.selection.range_us(), view.dashboard.now.as_microsecond());
        let (mut shown, length_us) = (selected.clone(), selected.end - selected.start);
        // In a short range a young ledger would be a single bar, and in a very long one any ledger would.
        if !(HOURLY_US..=DAILY_US).contains(&length_us) {
            let newest_us = view.snapshot.first_time(Order::NewestFirst)?.map_or(now_us, Timestamp::as_microsecond);
            shown.end = shown.end.min(now_us.max(newest_us + 1));
            shown.start = shown.start.max(view.oldest.as_microsecond().min(shown.end - 30 * MINUTE_US));
        }
        let length_us = shown.end - shown.start;
        let (period, unit, tick) = SCALES.iter().find(|scale| length_us <= scale.0).map_or_else(
            || {
                let days = length_us / DAILY_US + 1;
                (Period::Fixed(days * DAY_US), format!("{days} days"), "%b %Y")
            },
            |&(_, period, unit, tick)| (period, unit.to_owned(), tick),
        );
        let (zone, mut slots, mut time_us) = (&view.range.zone, Vec::new(), shown.start);
        while time_us < shown.end {
            let whole = period.around(time_us, zone);
            let end_us = if whole.contains(&now_us) && now_us > selected.start { now_us } else { whole.end };
            let covered = whole.start.max(selected.start)..end_us.min(selected.end);
            slots.push(Slot {
                start_us: whole.start,
                tick: written(whole.start, tick, zone),
                title: title(period, &whole, &covered, zone),
                is_partial: covered != whole,
            });
            // Only the calendar's first and last month have no period, and would go on a microsecond at a time.
            time_us = if whole.end - whole.start > 1 { whole.end } else { time_us + DAY_US };
        }
        Ok(Self { period, unit, slots })
    }

    /// Puts each row, given with the start of its period, in its slot.
    pub(super) fn align<'r, T>(&self, rows: impl IntoIterator<Item = (i64, &'r T)>) -> Vec<Option<&'r T>> {
        let mut aligned = vec![None; self.slots.len()];
        for (start_us, row) in rows {
            if let Ok(place) = self.slots.binary_search_by_key(&start_us, |slot| slot.start_us) {
                aligned[place] = Some(row);
            }
        }
        aligned
    }

    /// The nearest period that reports have as a key.
    pub(super) fn report_period(&self) -> Period {
        match self.period {
            Period::Fixed(length_us) if length_us < HOUR_US => Period::Hour,
            Period::Fixed(_) => Period::Month,
            period => period,
        }
    }
}

fn title(period: Period, whole: &Range<i64>, covered: &Range<i64>, zone: &TimeZone) -> String {
    let text = |time_us, format| written(time_us, format, zone);
    match period {
        Period::Day if covered == whole => text(whole.start, "%a, %b %-d"),
        Period::Week if covered == whole => text(whole.start, "Week of %b %-d, %Y"),
        Period::Month if covered == whole => text(whole.start, "%B %Y"),
        _ if whole.end - whole.start <= DAY_US + HOUR_US => {
            let end = text(covered.end, "%H:%M");
            let is_days_end = end == "00:00" && covered.end == whole.end;
            format!("{} – {}", text(covered.start, "%a, %b %-d, %H:%M"), if is_days_end { "24:00" } else { &end })
        }
        _ => format!("{} – {}", text(covered.start, "%b %-d, %Y %H:%M"), text(covered.end, "%b %-d, %Y %H:%M")),
    }
}

pub(super) fn written(time_us: i64, format: &str, zone: &TimeZone) -> String {
    Timestamp::from_microsecond(time_us)
        .map(|time| zone.to_datetime(time).strftime(format).to_string())
        .unwrap_or_default()
}
