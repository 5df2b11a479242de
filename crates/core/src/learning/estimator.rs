//! Estimates a prompt's tokens from its size, for requests that end before the engine has told.

use super::prompt_size::Feature::{Alphabetic, Break, Digit, FirstSymbol, FurtherSymbol, Ideographic, Indent, Word};
use super::prompt_size::PromptSize;

/// One thing that a prompt's tokens are in proportion to.
struct Term {
    amount: fn(&PromptSize) -> f64,
    /// The tokens for each one, in a model that we know nothing about, and how far models differ in that.
    tokens: f64,
    spread: f64,
}

/// The starting values are between those that fit the tokenizers of GPT-2, SmolLM2 and SmolLM3 on prose, code and JSON.
const TERMS: [Term; 12] = [
    // What the chat template adds: once, and for each message.
    Term { amount: |size| size.messages.min(1) as f64, tokens: 5.0, spread: 25.0 },
    Term { amount: |size| size.messages as f64, tokens: 4.0, spread: 2.0 },
    Term { amount: |size| size.text.amount(Word), tokens: 1.08, spread: 0.08 },
    Term { amount: |size| size.text.amount(Digit), tokens: 1.0, spread: 0.3 },
    Term { amount: |size| size.text.amount(FirstSymbol), tokens: 0.62, spread: 0.12 },
    Term { amount: |size| size.text.amount(FirstSymbol) + size.text.amount(FurtherSymbol), tokens: 0.2, spread: 0.12 },
    Term { amount: |size| size.text.amount(Break), tokens: 0.7, spread: 0.4 },
    Term { amount: |size| size.text.amount(Indent), tokens: 0.05, spread: 0.1 },
    Term { amount: |size| size.text.amount(Alphabetic), tokens: 0.6, spread: 0.35 },
    Term { amount: |size| size.text.amount(Ideographic), tokens: 1.0, spread: 0.6 },
    // The template's instructions for calling tools, and the definitions. Templates differ most in these.
    Term { amount: |size| size.tools.bytes.min(1) as f64, tokens: 40.0, spread: 50.0 },
    Term {
        amount: |size| size.tools.amount(Word) + size.tools.amount(Digit) + size.tools.amount(FirstSymbol),
        tokens: 1.1,
        spread: 0.5,
    },
];
const TERM_COUNT: usize = TERMS.len();

/// The size of an image or a sound says little of its tokens, so this is not learned.
const TOKENS_PER_MEDIA_ITEM: u64 = 500;
/// How far a prompt's tokens stray from even the best fit, as a share of them.
const NOISE: f64 = 0.04;
/// How much of its starting spread a term regains with each request, so that the fit follows a change of template.
const DRIFT: f64 = 0.02;
/// A request counts as at most this many standard deviations off, so that an odd one cannot move the fit far.
const MAX_DEVIATIONS: f64 = 3.0;

/// A linear fit of one model's prompt tokens to the [`TERMS`], updated with each exact count: a Kalman filter.
#[derive(Debug)]
pub(crate) struct PromptEstimator {
    weights: [f64; TERM_COUNT],
    /// How unsure the weights are.
    covariance: [[f64; TERM_COUNT]; TERM_COUNT],
}

impl Default for PromptEstimator {
    fn default() -> Self {
        let mut estimator =
            Self { weights: TERMS.map(|term| term.tokens), covariance: [[0.0; TERM_COUNT]; TERM_COUNT] };
        estimator.add_uncertainty(1.0);
        estimator
    }
}

impl PromptEstimator {
    pub(crate) fn estimate(&self, size: &PromptSize) -> u64 {
        let of_text = dot(&self.weights, &amounts(size)).round() as u64;
        of_text.saturating_add(size.token_ids + size.media * TOKENS_PER_MEDIA_ITEM).max(1)
    }

    /// Learns from a prompt of this size that had so many tokens.
    pub(crate) fn learn(&mut self, size: &PromptSize, tokens: u64) {
        if size.media + size.token_ids > 0 {
            return;
        }
        self.add_uncertainty(DRIFT);
        let (amounts, tokens) = (amounts(size), tokens as f64);
        let expected = dot(&self.weights, &amounts);
        // How each weight varies with the estimate.
        let influence = self.covariance.each_ref().map(|row| dot(row, &amounts));
        let noise = NOISE * tokens.max(expected) + 1.0;
        let variance = dot(&influence, &amounts).max(0.0) + noise * noise;
        let limit = MAX_DEVIATIONS * variance.sqrt();
        let error = (tokens - expected).min(limit).max(-limit);
        for ((weight, row), own) in self.weights.iter_mut().zip(&mut self.covariance).zip(influence) {
            let gain = own / variance;
            *weight = (*weight + gain * error).max(0.0);
            row.iter_mut().zip(influence).for_each(|(cell, other)| *cell -= gain * other);
        }
    }

    /// Makes each weight less sure by this share of its term's spread, but never less sure than at the start.
    fn add_uncertainty(&mut self, share: f64) {
        for (place, (row, term)) in self.covariance.iter_mut().zip(&TERMS).enumerate() {
            if let Some(own) = row.get_mut(place) {
                *own = (*own + (share * term.spread).powi(2)).min(term.spread.powi(2));
            }
        }
    }
}

fn amounts(size: &PromptSize) -> [f64; TERM_COUNT] {
    TERMS.each_ref().map(|term| (term.amount)(size))
}

fn dot(left: &[f64; TERM_COUNT], right: &[f64; TERM_COUNT]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(count: u64) -> PromptSize {
        let mut size = PromptSize { messages: 1, ..PromptSize::default() };
        size.text.counts[Word as usize] = count;
        size
    }

    /// A model with a template of 40 tokens, and 1.3 tokens for a word.
    fn taught() -> PromptEstimator {
        let mut estimator = PromptEstimator::default();
        [10, 900, 150, 3000].into_iter().for_each(|count| estimator.learn(&words(count), 40 + count * 13 / 10));
        estimator
    }

    #[test]
    fn a_few_requests_teach_the_template_and_the_tokenizer() {
        for (count, truth) in [(20, 66), (10_000, 13_040)] {
            let estimate = taught().estimate(&words(count));
            assert!(estimate.abs_diff(truth) * 20 < truth, "{estimate} for {truth}");
        }
    }

    #[test]
    fn one_request_with_text_that_the_engine_ignores_does_not_make_the_next_cheap() {
        let mut estimator = taught();
        estimator.learn(&words(100_000), 45);
        assert!(estimator.estimate(&words(10_000)) > 12_000);
    }
}
