//! The times that a page covers: presets, dates from a picker, and the period before.

use clap::ValueEnum;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan, Zoned};

use crate::query::Selection;

/// What the pages take beside `since` and `until`, which mean what they mean to `report`.
#[derive(Clone, clap::Args)]
pub(super) struct RangeOptions {
    #[arg(long, value_enum, ignore_case = true)]
    range: Option<Preset>,
    /// The first day
    #[arg(long, value_name = "DATE", value_parser = date)]
    from: Option<Date>,
    /// The last day, which is included
    #[arg(long, value_name = "DATE", value_parser = date)]
    to: Option<Date>,
}

fn date(text: &str) -> Result<Date, String> {
    Date::strptime("%F", text.trim()).map_err(|_| "write a date with the year first, such as 2026-01-31".to_owned())
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Preset {
    #[value(name = "1h")]
    Hour,
    #[value(name = "24h")]
    Hours24,
    Today,
    Yesterday,
    /// Today and the six days before.
    #[value(name = "7-days")]
    Days7,
    #[value(name = "30-days")]
    Days30,
    ThisMonth,
    LastMonth,
    All,
}

impl Preset {
    /// Each one with its word in a URL and its name.
    pub(super) fn all() -> impl Iterator<Item = (Self, String, &'static str)> {
        let names =
            ["1 hour", "24 hours", "Today", "Yesterday", "7 days", "30 days", "This month", "Last month", "All time"];
        let word = |preset: &Self| preset.to_possible_value().unwrap_or_default().get_name().to_owned();
        Self::value_variants().iter().zip(names).map(move |(preset, name)| (*preset, word(preset), name))
    }

    fn ends(self, now: &Zoned, oldest: Timestamp) -> Option<[Timestamp; 2]> {
        let (zone, today, month) = (now.time_zone(), now.date(), now.date().first_of_month());
        let ago = |span: Span| Some([now.timestamp().checked_sub(span).ok()?, now.timestamp()]);
        let dates = |base: Date, spans: [Span; 2]| {
            let [since, until] = spans.map(|span| midnight(base.checked_add(span).ok()?, zone));
            Some([since?, until?])
        };
        match self {
            Self::Hour => ago(1.hour()),
            Self::Hours24 => ago(24.hours()),
            Self::Today => dates(today, [0.days(), 1.day()]),
            Self::Yesterday => dates(today, [(-1).day(), 0.days()]),
            Self::Days7 => dates(today, [(-6).days(), 1.day()]),
            Self::Days30 => dates(today, [(-29).days(), 1.day()]),
            Self::ThisMonth => dates(month, [0.months(), 1.month()]),
            Self::LastMonth => dates(month, [(-1).month(), 0.months()]),
            Self::All => {
                let first_day = midnight(zone.to_datetime(oldest).date().min(today), zone);
                Some([first_day.unwrap_or(oldest), midnight(today.tomorrow().ok()?, zone)?])
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Range {
    pub since: Timestamp,
    /// Left out.
    pub until: Timestamp,
    pub zone: TimeZone,
    pub preset: Option<Preset>,
    /// Whether it comes from `from` and `to`.
    pub is_picked: bool,
}

impl RangeOptions {
    /// Picked dates come first, then the selection's own ends, then the preset. `oldest` is where all time begins.
    pub(super) fn resolve(&self, selection: &Selection, now: Timestamp, oldest: Timestamp) -> Result<Range, String> {
        let (zone, out_of_range) = (selection.zone.clone(), || "the range is beyond the calendar".to_owned());
        let ends = |preset: Preset| preset.ends(&now.to_zoned(zone.clone()), oldest).ok_or_else(out_of_range);
        let preset = self.range.unwrap_or(if selection.id.is_some() { Preset::All } else { Preset::Hours24 });
        let [since, until] = ends(preset)?;
        let mut range = Range {
            since: selection.since.unwrap_or(since),
            until: selection.until.unwrap_or(until),
            zone: zone.clone(),
            preset: selection.since.or(selection.until).is_none().then_some(preset),
            is_picked: false,
        };
        // The form sends the dates of a preset along with it, and the preset stays unless they were changed.
        if self.from.or(self.to).is_some() && range.days().map(|days| days.map(Some)) != Some([self.from, self.to]) {
            if let Some((from, to)) = self.from.zip(self.to).filter(|(from, to)| from > to) {
                return Err(format!("the first day, {from}, is after the last day, {to}"));
            }
            let [first, last] = ends(Preset::All)?;
            let since = self.from.map_or(Some(first), |from| midnight(from, &zone));
            let until = self.to.map_or(Some(last), |to| midnight(to.tomorrow().ok()?, &zone));
            (range.since, range.until) = since.zip(until).ok_or_else(out_of_range)?;
            (range.preset, range.is_picked) = (None, true);
        }
        Ok(range)
    }
}

impl Range {
    /// Its first and last day, if it is made of whole days.
    pub(super) fn days(&self) -> Option<[Date; 2]> {
        let date =
            |time| Some(self.zone.to_datetime(time).date()).filter(|day| midnight(*day, &self.zone) == Some(time));
        Some([date(self.since)?, date(self.until)?.yesterday().ok()?])
    }

    /// As many months, days or hours again, just before. While the range is still going on, only as much of that
    /// as has gone by of the range, or half a month would be compared with a whole one.
    pub(super) fn before(&self, now: Timestamp) -> Option<Self> {
        if self.preset == Some(Preset::All) || now <= self.since {
            return None;
        }
        let length = match self.days() {
            Some([first, last]) if first.day() == 1 && last == last.last_of_month() => {
                first.until((jiff::Unit::Month, last.tomorrow().ok()?))
            }
            Some([first, last]) => first.until(last.tomorrow().ok()?),
            None => self.since.until(self.until),
        };
        let length = length.ok()?;
        let earlier = |time: Timestamp| Some(time.to_zoned(self.zone.clone()).checked_sub(length).ok()?.timestamp());
        let until = if now < self.until { earlier(now)?.min(self.since) } else { self.since };
        Some(Self { since: earlier(self.since)?, until, preset: None, ..self.clone() })
    }

    /// "Nov 1, 2026 – Nov 30, 2026", with both days included, or else with the time of day.
    pub(super) fn describe(&self) -> String {
        let day = |date: Date| date.strftime("%b %-d, %Y").to_string();
        let moment = |time| self.zone.to_datetime(time).strftime("%b %-d, %Y %H:%M").to_string();
        match self.days() {
            Some([first, last]) if first == last => day(first),
            Some([first, last]) => format!("{} – {}", day(first), day(last)),
            None => format!("{} – {}", moment(self.since), moment(self.until)),
        }
    }

    pub(super) fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }
}

/// When a day begins, which a clock change can make later than 00:00.
fn midnight(date: Date, zone: &TimeZone) -> Option<Timestamp> {
    zone.to_timestamp(date.into()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::{parse_query, time_zone};

    /// The range and the period before it, in Berlin at noon on March 31, two days after the clocks have changed.
    fn described(query: &str) -> Result<[String; 2], String> {
        let [now, oldest] = ["2026-03-31T10:00:00Z", "2025-12-24T18:00:00Z"].map(|time| time.parse().unwrap());
        let selection = Selection { zone: time_zone("Europe/Berlin").unwrap(), ..Selection::default() };
        let range = parse_query::<RangeOptions>(query)?.resolve(&selection, now, oldest)?;
        Ok([range.describe(), range.before(now).map(|before| before.describe()).unwrap_or_default()])
    }

    #[test]
    fn a_range_follows_the_calendar_and_is_compared_with_as_much_of_the_period_before() {
        for (query, range, before) in [
            ("", "Mar 30, 2026 12:00 – Mar 31, 2026 12:00", "Mar 29, 2026 12:00 – Mar 30, 2026 12:00"),
            ("range=today", "Mar 31, 2026", "Mar 30, 2026 00:00 – Mar 30, 2026 12:00"),
            ("range=yesterday", "Mar 30, 2026", "Mar 29, 2026"),
            ("range=7-days", "Mar 25, 2026 – Mar 31, 2026", "Mar 18, 2026 00:00 – Mar 24, 2026 12:00"),
            ("range=this-month", "Mar 1, 2026 – Mar 31, 2026", "Feb 1, 2026 00:00 – Feb 28, 2026 12:00"),
            ("range=last-month", "Feb 1, 2026 – Feb 28, 2026", "Jan 1, 2026 – Jan 31, 2026"),
            ("range=all", "Dec 24, 2025 – Mar 31, 2026", ""),
            ("range=today&from=2026-01-10&to=2026-01-11", "Jan 10, 2026 – Jan 11, 2026", "Jan 8, 2026 – Jan 9, 2026"),
            ("to=2025-12-24", "Dec 24, 2025", "Dec 23, 2025"),
        ] {
            assert_eq!(described(query).unwrap(), [range, before], "{query}");
        }
    }

    #[test]
    fn dates_that_make_no_range_are_explained() {
        for (query, cause) in [
            ("from=2026-02-02&to=2026-02-01", "is after the last day"),
            ("to=2026-02-01T10:00", "write a date"),
            ("to=9999-12-31", "beyond the calendar"),
        ] {
            assert!(described(query).unwrap_err().contains(cause), "{query}");
        }
    }
}
