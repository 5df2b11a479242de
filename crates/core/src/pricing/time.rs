//! The moment at which a dated price begins.
//!
//! A library's zone database would double the size of the Envoy module. So `zones.txt` has only what a price needs,
//! the offsets of the years 2025 to 2040. A test of the ledger writes it from the database that reports use.
//!
//! | A line that starts with | Holds |
//! |---|---|
//! | `@` | The clock changes of the zones below it. Each is a local time, in quarter hours after the change before it or the start of 2025, then a colon and the shift in quarter hours. |
//! | A number | The offset in quarter hours at the start of 2025, then zones. A word that ends in `/` is the start of the names after it. |

const ZONES: &str = include_str!("zones.txt");
const START_OF_2025: i64 = 1_735_689_600;
const QUARTER_HOUR: i64 = 900;

pub(crate) struct Zone {
    first_offset: i64,
    changes: &'static str,
}

impl Zone {
    pub(crate) const UTC: Self = Self { first_offset: 0, changes: "" };

    /// Finds an IANA name, in any letter case.
    pub(crate) fn find(name: &str) -> Option<Self> {
        let mut changes = "";
        for line in ZONES.split('\n') {
            if let Some(list) = line.strip_prefix('@') {
                changes = list;
                continue;
            }
            let (mut words, mut area) = (line.split(' '), "");
            let first_offset = words.next()?.parse().ok()?;
            for word in words {
                if word.ends_with('/') {
                    area = word;
                } else if let Some((start, rest)) = name.split_at_checked(area.len())
                    && start.eq_ignore_ascii_case(area)
                    && rest.eq_ignore_ascii_case(word)
                {
                    return Some(Self { first_offset, changes });
                }
            }
        }
        None
    }

    /// The offset in seconds at a local time. A time that a change skips or repeats has the offset from before it.
    fn offset(&self, local: i64) -> i64 {
        let (mut time, mut offset) = (START_OF_2025, self.first_offset);
        for (gap, shift) in self.changes.split(' ').filter_map(|change| change.split_once(':')) {
            time += gap.parse().unwrap_or(0_i64) * QUARTER_HOUR;
            if time <= local {
                offset += shift.parse().unwrap_or(0_i64);
            }
        }
        offset * QUARTER_HOUR
    }
}

/// Reads `2026-12`, `2026-12-15`, `2026/12/15 09:00` or RFC 3339 as Unix time in seconds. Without an offset of its
/// own, the time is in `zone`. The year must come first, since only then is the order of day and month certain.
pub(crate) fn parse_time(text: &str, zone: &Zone) -> Option<i64> {
    let text = text.trim();
    let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00:00"));
    let (clock, offset) = time.split_at(time.find(['Z', 'z', '+', '-']).unwrap_or(time.len()));
    let [year, month, day] = numbers(date, ['-', '/', '.'], 1)?;
    let local = days_since_1970(year, month, day)? * 86_400 + seconds(clock.trim().split('.').next()?)?;
    let offset = match offset.split_at_checked(1) {
        None => zone.offset(local),
        Some(("Z" | "z", "")) => 0,
        Some(("+", offset)) => seconds(offset)?,
        Some(("-", offset)) => -seconds(offset)?,
        Some(_) => return None,
    };
    Some(local - offset)
}

/// Two or three numbers. The third is `third` if it is left out.
fn numbers(text: &str, separators: [char; 3], third: i64) -> Option<[i64; 3]> {
    let mut parts = text.split(separators).map(|part| part.parse().ok().filter(|number| (0..=9999).contains(number)));
    let numbers = [parts.next()??, parts.next()??, parts.next().unwrap_or(Some(third))?];
    parts.next().is_none().then_some(numbers)
}

fn seconds(clock: &str) -> Option<i64> {
    let [hour, minute, second] = numbers(clock, [':'; 3], 0)?;
    (hour < 24 && minute < 60 && second < 60).then_some(hour * 3600 + minute * 60 + second)
}

fn days_since_1970(year: i64, month: i64, day: i64) -> Option<i64> {
    let leap_days_through = |year: i64| year / 4 - year / 100 + year / 400;
    let february = 28 + leap_days_through(year) - leap_days_through(year - 1);
    let lengths = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let (length, earlier) = lengths.get(..usize::try_from(month).ok()?)?.split_last()?;
    let years = (year - 1970) * 365 + leap_days_through(year - 1) - leap_days_through(1969);
    (year >= 1000 && (1..=*length).contains(&day)).then_some(years + earlier.iter().sum::<i64>() + day - 1)
}
