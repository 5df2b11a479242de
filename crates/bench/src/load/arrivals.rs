//! When each request is due.

use std::time::Duration;

use rand::rngs::StdRng;
use rand_distr::{Distribution, Gamma};

/// Keeps an absurdly low rate from overflowing the clock.
const FAR_FUTURE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Times since the start, in order, for `count` requests at `rate` a second.
///
/// Gaps follow a gamma distribution whose shape is `burstiness`: 1 is a Poisson process, less is burstier, and
/// infinity is even. As in vLLM, they are scaled to end at exactly `count / rate`, so that the seed does not move the
/// throughput.
pub(crate) fn arrivals(count: usize, rate: f64, burstiness: f64, rng: &mut StdRng) -> Vec<Duration> {
    let gamma = Gamma::new(burstiness, 1.0 / burstiness).ok().filter(|_| burstiness.is_finite());
    let mut total = 0.0;
    let sums: Vec<f64> = (0..count)
        .map(|_| {
            total += gamma.map_or(1.0, |gamma| gamma.sample(rng).max(f64::MIN_POSITIVE));
            total
        })
        .collect();
    sums.iter().map(|sum| after(sum / total * count as f64 / rate)).collect()
}

/// A trace's times, in seconds, at `speed` times its own pace.
pub(crate) fn replayed(times: &[f64], speed: f64) -> Vec<Duration> {
    times.iter().map(|seconds| after(seconds / speed)).collect()
}

fn after(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(FAR_FUTURE).min(FAR_FUTURE)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::stats::Spread;

    #[test]
    fn gaps_have_the_rates_mean_and_the_burstinesss_variation() {
        for (burstiness, variation) in [(1.0, 1.0), (0.25, 2.0), (4.0, 0.5), (1e306, 0.0), (f64::INFINITY, 0.0)] {
            let times = arrivals(50_000, 20.0, burstiness, &mut StdRng::seed_from_u64(1));
            let gaps = Spread::of(times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64())).unwrap();
            assert_eq!(times.last(), Some(&Duration::from_secs(2500)));
            assert!((gaps.std() / gaps.mean() - variation).abs() < 0.05, "burstiness {burstiness}");
        }
    }

    #[test]
    fn a_traces_times_are_divided_by_its_speed() {
        assert_eq!(replayed(&[0.0, 3.0], 2.0), [Duration::ZERO, Duration::from_millis(1500)]);
        assert_eq!(replayed(&[0.0, 3.0], f64::INFINITY), [Duration::ZERO; 2]);
    }

    #[test]
    fn an_infinite_rate_sends_everything_at_once() {
        assert_eq!(arrivals(3, f64::INFINITY, 1.0, &mut StdRng::seed_from_u64(1)), [Duration::ZERO; 3]);
    }
}
