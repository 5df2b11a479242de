//! Figures and users' text, written for people.

use rust_decimal::{Decimal, RoundingStrategy};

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
pub(crate) fn money(cost: Option<Decimal>) -> String {
    let Some(cost) = cost else { return UNKNOWN.into() };
    // As on an invoice. The library's default rounds a half to the even neighbour.
    let half_up = RoundingStrategy::MidpointAwayFromZero;
    let small = cost.round_sf_with_strategy(3, half_up).map(|cost| cost.normalize());
    match small.filter(|small| cost < Decimal::ONE && small.scale() > 2) {
        Some(small) => small.to_string(),
        None => format!("{:.2}", cost.round_dp_with_strategy(2, half_up)),
    }
}

/// A client's text without the characters that would drive a terminal, or turn round the figures beside it.
pub(crate) fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A client's text as a CSV field in which no spreadsheet finds a formula.
///
/// Spreadsheets also split at semicolons and tabs, depending on the locale, and then overlook our quotes. So a cell
/// may start after either of those, or after a line break.
pub(crate) fn inert(text: &str) -> String {
    let mut field = String::with_capacity(text.len());
    for cell in text.split_inclusive([';', '\t', '\r', '\n']) {
        let start = cell.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '"');
        if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            field.push('\'');
        }
        field.push_str(cell);
    }
    if field.starts_with(char::is_control) { format!("'{field}") } else { field }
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
    fn no_cell_starts_a_formula_whichever_separator_a_spreadsheet_takes() {
        let fields = ["a-b; c", "a;=1+1", "a\t \"@b", "a\n-1;+1"].map(inert);
        assert_eq!(fields, ["a-b; c", "a;'=1+1", "a\t' \"@b", "a\n'-1;'+1"]);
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
