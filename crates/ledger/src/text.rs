//! Figures and users' text, written for people.

use toktally_core::Money;

/// Stands for a figure that is not known.
pub(crate) const UNKNOWN: &str = "–";

/// 1,234,567
pub(crate) fn count(count: impl Into<u128>) -> String {
    let mut digits = count.into().to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// None for a part of nothing.
pub(crate) fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

pub(crate) fn percent(share: Option<f64>) -> String {
    share.map_or(UNKNOWN.into(), |share| format!("{:.1}%", share * 100.0))
}

pub(crate) fn millis(ms: Option<f64>) -> String {
    match ms {
        None => UNKNOWN.into(),
        Some(ms) if ms >= 10_000.0 => format!("{:.1} s", ms / 1000.0),
        Some(ms) if ms >= 1000.0 => format!("{:.2} s", ms / 1000.0),
        Some(ms) if ms >= 100.0 => format!("{ms:.0} ms"),
        Some(ms) if ms >= 10.0 => format!("{ms:.1} ms"),
        Some(ms) => format!("{ms:.2} ms"),
    }
}

/// Two decimal places, or three significant digits where that is more.
pub(crate) fn money(cost: Option<Money>) -> String {
    cost.map_or(UNKNOWN.into(), |cost| rounded(cost, places_for(cost)))
}

/// The decimal places that [`money`] shows.
pub(crate) fn places_for(cost: Money) -> u32 {
    let Some(magnitude) = cost.femtos().checked_ilog10().filter(|&magnitude| magnitude < Money::PLACES) else {
        return 2;
    };
    let three_digits = rounded(cost, (Money::PLACES + 2 - magnitude).min(Money::PLACES));
    (three_digits.trim_end_matches('0').len() as u32 - "0.".len() as u32).max(2)
}

/// With a half rounded up, as on an invoice.
pub(crate) fn rounded(cost: Money, places: u32) -> String {
    let (step, one) = (10_u128.pow(Money::PLACES - places), 10_u128.pow(places));
    let steps = cost.femtos().saturating_add(step / 2) / step;
    format!("{}.{:0width$}", steps / one, steps % one, width = places as usize)
}

/// A client's text without the characters that would drive a terminal, or turn round the figures beside it.
pub(crate) fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The one spelling of a settings key that may be written in any letter case, and with `-` for `_`.
pub(crate) fn plain_key(key: &str) -> String {
    key.to_ascii_lowercase().replace('-', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_grouped_in_threes() {
        assert_eq!([0u64, 999, 1000, 123_456, 1_234_567].map(count), ["0", "999", "1,000", "123,456", "1,234,567"]);
    }

    #[test]
    fn a_name_cannot_reverse_the_rest_of_its_line() {
        assert_eq!(printable("模\u{202e}1"), r"模\u{202e}1");
    }

    #[test]
    fn small_costs_do_not_round_to_nothing() {
        let shown = ["0", "0.5", "0.00012345", "12.346", "1.125", "0.01225"].map(|cost| money(cost.parse().ok()));
        assert_eq!(shown, ["0.00", "0.50", "0.000123", "12.35", "1.13", "0.0123"]);
    }
}
