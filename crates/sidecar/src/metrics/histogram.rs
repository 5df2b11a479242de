//! Histograms with the buckets of OpenTelemetry's GenAI conventions, as plain numbers with no lock of their own.

use std::time::Duration;

pub(super) const TOKENS: &[f64] = &[
    1.0, 4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0, 16384.0, 65536.0, 262144.0, 1048576.0, 4194304.0, 16777216.0,
    67108864.0,
];
/// For a request's duration, and for the gaps between its chunks.
pub(super) const SECONDS: &[f64] =
    &[0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92];
/// The conventions stop at 10 s, which a long prompt or a queue exceeds. The rest are Envoy AI Gateway's.
pub(super) const FIRST_TOKEN_SECONDS: &[f64] = &[
    0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 15.0, 20.0, 30.0, 45.0,
    60.0,
];
pub(super) const PER_TOKEN_SECONDS: &[f64] = &[0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5];

#[derive(Clone)]
pub(super) struct Histogram {
    bounds: &'static [f64],
    /// One more than `bounds`, and not cumulative.
    counts: Vec<u64>,
    sum: f64,
}

impl Histogram {
    pub(super) fn new(bounds: &'static [f64]) -> Self {
        Self { bounds, counts: vec![0; bounds.len() + 1], sum: 0.0 }
    }

    /// Ignores a value that is unknown, or that would spoil the sum for good.
    pub(super) fn observe(&mut self, value: Option<f64>) {
        if let Some(value) = value.filter(|value| value.is_finite() && *value >= 0.0) {
            self.counts[bucket(self.bounds, value)] += 1;
            self.sum += value;
        }
    }

    /// Only for a histogram with the bounds [`SECONDS`].
    pub(super) fn add_gaps(&mut self, gaps: &Gaps) {
        for (count, more) in self.counts.iter_mut().zip(gaps.counts) {
            *count += u64::from(more);
        }
        self.sum += gaps.last_seconds - gaps.first_seconds;
    }

    pub(super) fn sum(&self) -> f64 {
        self.sum
    }

    pub(super) fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each upper bound with its own count; `f64::MAX` stands for the open end.
    pub(super) fn buckets(&self) -> Vec<(f64, u64)> {
        self.bounds.iter().copied().chain([f64::MAX]).zip(self.counts.iter().copied()).collect()
    }
}

#[inline]
fn bucket(bounds: &[f64], value: f64) -> usize {
    bounds.iter().position(|bound| value <= *bound).unwrap_or(bounds.len())
}

/// The gaps between one stream's token events, in the buckets of [`SECONDS`].
#[derive(Default)]
pub(super) struct Gaps {
    counts: [u32; SECONDS.len() + 1],
    events: u64,
    first_seconds: f64,
    last_seconds: f64,
}

impl Gaps {
    #[inline]
    pub(super) fn note(&mut self, now: Duration, total: u64) {
        if total <= self.events {
            return;
        }
        let now = now.as_secs_f64();
        if self.events == 0 {
            // The first read has no gaps: vLLM sends the role chunk and the first token together.
            self.first_seconds = now;
        } else {
            let waited = &mut self.counts[bucket(SECONDS, now - self.last_seconds)];
            *waited = waited.saturating_add(1);
            let without_waiting = u32::try_from(total - self.events - 1).unwrap_or(u32::MAX);
            self.counts[0] = self.counts[0].saturating_add(without_waiting);
        }
        self.events = total;
        self.last_seconds = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(histogram: &Histogram) -> Vec<(f64, u64)> {
        histogram.buckets().into_iter().filter(|(_, count)| *count > 0).collect()
    }

    #[test]
    fn a_bound_belongs_to_its_bucket_and_nonsense_is_ignored() {
        let mut histogram = Histogram::new(TOKENS);
        for value in [4.0, 5.0, 1e9, f64::NAN, f64::INFINITY, -1.0] {
            histogram.observe(Some(value));
        }
        assert_eq!(filled(&histogram), [(4.0, 1), (16.0, 1), (f64::MAX, 1)]);
        assert_eq!(histogram.sum(), 1e9 + 9.0);
    }

    #[test]
    fn a_stall_shows_as_one_long_gap_and_a_burst_as_short_ones() {
        let mut gaps = Gaps::default();
        // A comment, the role chunk with the first token, a token, a comment, and three tokens after a stall.
        for (ms, total) in [(0, 0), (500, 2), (530, 3), (1000, 3), (2500, 6)] {
            gaps.note(Duration::from_millis(ms), total);
        }
        let mut histogram = Histogram::new(SECONDS);
        histogram.add_gaps(&gaps);
        assert_eq!(filled(&histogram), [(0.01, 2), (0.04, 1), (2.56, 1)]);
        assert_eq!(histogram.sum(), 2.0);
    }
}
