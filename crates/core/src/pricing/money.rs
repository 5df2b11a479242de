//! Exact amounts of money.

use std::fmt;
use std::str::FromStr;

/// An exact amount of 0 or more, in the currency of the prices.
///
/// It is a whole number of femtos (10^-15), which is what one token costs at the smallest price that can be written.
/// It prints as a plain decimal with no trailing zeros, which is also a valid JSON number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Money(u128);

/// The text is not a decimal number of 0 or more that [`Money`] holds exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a number of 0 or more, with a point for decimals and no other sign or separator, as in 1234.50")]
#[non_exhaustive]
pub struct ParseMoneyError;

impl Money {
    /// The number of decimal places that an amount has.
    pub const PLACES: u32 = 15;

    /// An amount from its units of 10^-15.
    pub const fn from_femtos(femtos: u128) -> Self {
        Self(femtos)
    }

    /// The exact amount, in units of 10^-15.
    pub const fn femtos(self) -> u128 {
        self.0
    }

    /// The amount in millionths, with a half rounded up.
    pub fn micros(self) -> u64 {
        (self.0.saturating_add(500_000_000) / 1_000_000_000).try_into().unwrap_or(u64::MAX)
    }
}

impl FromStr for Money {
    type Err = ParseMoneyError;

    fn from_str(text: &str) -> Result<Self, ParseMoneyError> {
        femtos(text.trim().as_bytes()).map(Self).ok_or(ParseMoneyError)
    }
}

/// Reads a decimal such as `0.15`, `1_000` or `7e-9`, without going through a float.
fn femtos(text: &[u8]) -> Option<u128> {
    let mut parts = text.strip_prefix(b"+").unwrap_or(text).splitn(2, |byte| matches!(byte, b'e' | b'E'));
    let (mut digits, mut places, mut has_point) = (None::<u128>, 0_i32, false);
    for &byte in parts.next()? {
        match byte {
            b'0'..=b'9' => {
                digits = Some(digits.unwrap_or(0).checked_mul(10)?.checked_add((byte - b'0').into())?);
                places += i32::from(has_point);
            }
            b'.' if !has_point => has_point = true,
            b'_' => {}
            _ => return None,
        }
    }
    let exponent: i32 = parts.next().map_or(Some(0), |exponent| str::from_utf8(exponent).ok()?.parse().ok())?;
    let shift = exponent.checked_add(Money::PLACES.cast_signed() - places)?;
    let (digits, scale) = (digits?, 10_u128.checked_pow(shift.unsigned_abs())?);
    if shift >= 0 { digits.checked_mul(scale) } else { digits.is_multiple_of(scale).then_some(digits / scale) }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const ONE: u128 = 10_u128.pow(Money::PLACES);
        let text = format!("{}.{:015}", self.0 / ONE, (self.0 % ONE) as u64);
        f.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_read_and_written_exactly() {
        let read = |text: &str| text.parse::<Money>().unwrap().to_string();
        let texts = ["0", "100", " 0.10 ", ".5", "+1_000", "7e-9", "1E+3", "0.000000000000001000"];
        assert_eq!(texts.map(read), ["0", "100", "0.1", "0.5", "1000", "0.000000007", "1000", "0.000000000000001"]);
    }

    #[test]
    fn what_is_not_an_exact_amount_is_refused() {
        for text in ["", ".", "-1", "1,5", "1.2.3", "$1", "1e", "1e-16", "1e99", "nan", "1e2147483647"] {
            assert_eq!(text.parse::<Money>(), Err(ParseMoneyError), "{text}");
        }
    }

    #[test]
    fn micros_round_to_the_nearest() {
        let micros = |text: &str| text.parse::<Money>().unwrap().micros();
        assert_eq!(["0.00000049", "0.0000005", "2", "1e20"].map(micros), [0, 1, 2_000_000, u64::MAX]);
    }
}
