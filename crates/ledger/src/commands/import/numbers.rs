//! Numbers as spreadsheets write them in different locales.

/// Groups digits in some locale, and means nothing else in any.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The decimal mark that a number shows for certain. `1,234` and `1234` show none.
pub(super) fn decimal_mark(number: &str) -> Option<char> {
    let (before, after) = number.split_at(number.rfind(['.', ','])?);
    let (last, other) = if after.starts_with('.') { ('.', ',') } else { (',', '.') };
    let could_group = after.len() == 4 && (1..=3).contains(&before.len()) && !before.starts_with('0');
    if before.contains(last) { Some(other) } else { (!could_group).then_some(last) }
}

/// Gives the number in plain form. `file_mark` is the decimal mark that the file's other numbers show.
pub(super) fn plain(number: &str, is_whole: bool, file_mark: Option<char>) -> Result<String, String> {
    let digits = number.replace(SPACERS, "");
    if is_whole && digits.contains(['e', 'E']) {
        return Err(format!("{number} may have lost digits; format the column as whole numbers"));
    }
    let mark = match decimal_mark(&digits).or(file_mark) {
        // A count has no fraction, so in 1,234 and 1.234 the mark can only group.
        _ if is_whole && decimal_mark(&digits).is_none() && !digits.ends_with("000") => None,
        Some(mark) => Some(mark),
        None if !digits.contains(['.', ',']) || !is_whole && digits.contains('.') => Some('.'),
        None => {
            return Err(format!(
                "{number} could have a decimal mark or a thousands separator; save it without the latter"
            ));
        }
    };
    let (whole, fraction) = mark.and_then(|mark| digits.split_once(mark)).unwrap_or((&digits, "0"));
    if whole.split(['.', ',']).skip(1).any(|group| group.len() != 3) {
        return Err(format!("{number} is not a number"));
    }
    let whole = whole.replace(['.', ','], "");
    Ok(if fraction.bytes().all(|digit| digit == b'0') { whole } else { format!("{whole}.{fraction}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_in_any_locale_or_refused() {
        for (number, is_whole, file_mark, meant) in [
            ("1,234", true, None, Some("1234")),
            ("1.234", true, Some('.'), Some("1234")),
            ("1 234 567", true, None, Some("1234567")),
            ("200.00", true, None, Some("200")),
            ("1.000", true, Some(','), Some("1000")),
            ("1,000", true, Some('.'), Some("1000")),
            ("1,000", true, None, None),
            ("1.23E+11", true, None, None),
            ("1.234,5", false, None, Some("1234.5")),
            ("1,234.5", false, None, Some("1234.5")),
            ("0,125", false, None, Some("0.125")),
            ("12,125", false, Some(','), Some("12.125")),
            ("12,125", false, Some('.'), Some("12125")),
            ("12,125", false, None, None),
            ("12.125", false, None, Some("12.125")),
            ("1,5E-03", false, None, Some("1.5E-03")),
            ("1,2,3", false, None, None),
        ] {
            assert_eq!(plain(number, is_whole, file_mark).ok().as_deref(), meant, "{number} with {file_mark:?}");
        }
    }
}
