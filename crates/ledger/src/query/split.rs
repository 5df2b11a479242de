//! Dividing a fixed bill over the rows of a report.

use std::cmp::Reverse;
use std::str::FromStr;

use toktally_core::Money;

const FEMTOS_PER_CENT: u128 = 10_u128.pow(Money::PLACES - 2);

/// An amount in whole cents.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Bill {
    cents: u64,
}

impl FromStr for Bill {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // "1.234" is a thousand times more to some people than to others, so three places are refused even as zeros.
        let has_cents_at_most = text.trim().split_once('.').is_none_or(|(_, places)| places.len() <= 2);
        let femtos = text.parse().ok().map(Money::femtos).filter(|femtos| femtos.is_multiple_of(FEMTOS_PER_CENT));
        let cents = femtos.filter(|_| has_cents_at_most).and_then(|femtos| (femtos / FEMTOS_PER_CENT).try_into().ok());
        cents.map(|cents| Self { cents }).ok_or_else(|| {
            format!(
                "{text:?} is not an amount; write it with no currency or thousands separator, and with a point before \
                 at most two decimals, as in 12000.50"
            )
        })
    }
}

impl Bill {
    pub(super) fn amount(self) -> Money {
        Money::from_femtos(u128::from(self.cents) * FEMTOS_PER_CENT)
    }

    /// Shares in proportion to `weights` that add up to the bill. Each is rounded down to a cent, and the cents that are
    /// left go to the largest remainders. None if all weights are 0.
    pub(super) fn divide(self, weights: &[u128]) -> Option<Vec<Money>> {
        // Only the first 64 bits of the weights count, so that their products with the cents fit in 128.
        let excess_bits = 64_u32.saturating_sub(weights.iter().sum::<u128>().leading_zeros());
        let weights = weights.iter().map(|weight| weight >> excess_bits);
        let (cents, whole) = (u128::from(self.cents), Some(weights.clone().sum::<u128>()).filter(|&whole| whole > 0)?);
        let mut shares: Vec<_> = weights.map(|weight| (cents * weight / whole, cents * weight % whole)).collect();
        let left = cents - shares.iter().map(|(share, _)| share).sum::<u128>();
        let mut by_remainder: Vec<_> = shares.iter_mut().collect();
        by_remainder.sort_by_key(|(_, remainder)| Reverse(*remainder));
        by_remainder.into_iter().take(left as usize).for_each(|(share, _)| *share += 1);
        Some(shares.into_iter().map(|(share, _)| Money::from_femtos(share * FEMTOS_PER_CENT)).collect())
    }
}

/// What a million tokens cost at this share, to six places.
pub(super) fn per_million_tokens(share: Money, tokens: u128) -> Option<Money> {
    let millionths = (share.femtos() / 1000 + tokens / 2).checked_div(tokens)?;
    millionths.checked_mul(1_000_000_000).map(Money::from_femtos)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn divide(bill: &str, weights: &[u128]) -> Vec<String> {
        bill.parse::<Bill>().unwrap().divide(weights).unwrap().iter().map(Money::to_string).collect()
    }

    #[test]
    fn the_odd_cents_go_to_the_largest_remainders() {
        assert_eq!(divide("100", &[1, 1, 0, 1]), ["33.34", "33.33", "0", "33.33"]);
        assert_eq!(divide("0.10", &[14, 29, 57]), ["0.01", "0.03", "0.06"]);
    }

    #[test]
    fn shares_add_up_to_the_cent_at_any_size() {
        let mut random = fastrand::Rng::with_seed(3);
        for bits in 1..120 {
            let bill = Bill { cents: random.u64(..) >> random.u32(..64) };
            let weights: Vec<_> = (0..50).map(|_| random.u128(1..=1 << bits)).collect();
            let sum: u128 = bill.divide(&weights).unwrap().into_iter().map(Money::femtos).sum();
            assert_eq!(sum, bill.amount().femtos());
        }
    }

    #[test]
    fn an_amount_that_could_be_misread_is_refused() {
        for text in ["12.000", "12,000", "12,50", "€500", "-1", "1e-3", ""] {
            assert!(text.parse::<Bill>().unwrap_err().contains("12000.50"), "{text}");
        }
    }
}
