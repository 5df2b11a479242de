//! Latencies in logarithmic buckets, which can be added up without losing precision.

/// Each bucket ends this many times above its start, so its middle is within 0.9% of all that it holds.
/// The stored index depends on this and on the next two.
const GROWTH: f64 = 1.018;
/// The bucket that ends at 1 ms. Bucket 0 has all that is under a microsecond, and counts as 0.
const ONE_MS: f64 = 400.0;
/// The last one has all that is over three weeks.
const BUCKETS: usize = 1600;

/// Up to this many values, their list is smaller than a count for each bucket. A report can have a million short ones.
const MAX_LISTED: usize = 4096;

pub(crate) fn bucket(ms: f64) -> u16 {
    // The cast saturates, which takes the logarithm of 0 to bucket 0.
    (((ms.ln() / GROWTH.ln()).ceil() + ONE_MS) as u16).min(BUCKETS as u16 - 1)
}

#[derive(Clone, Debug)]
pub enum Histogram {
    Listed(Vec<u16>),
    Counted(Box<[u64; BUCKETS]>),
}

impl Default for Histogram {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

impl Histogram {
    #[inline]
    pub(crate) fn count(&mut self, bucket: u16) {
        match self {
            Self::Counted(counts) => counts[usize::from(bucket).min(BUCKETS - 1)] += 1,
            Self::Listed(buckets) if buckets.len() < MAX_LISTED => buckets.push(bucket),
            _ => self.counts()[usize::from(bucket).min(BUCKETS - 1)] += 1,
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        match other {
            Self::Listed(buckets) => buckets.iter().for_each(|&bucket| self.count(bucket)),
            Self::Counted(more) => self.counts().iter_mut().zip(more.iter()).for_each(|(count, more)| *count += more),
        }
    }

    /// `part` must have been counted in this one.
    pub(crate) fn subtract(&mut self, part: &Self) {
        self.counts().iter_mut().zip(part.clone().counts().iter()).for_each(|(count, less)| *count -= less);
    }

    /// The value of nearest rank, to within 1%. `percent` is from 1 to 100.
    pub fn percentile(&self, percent: u64) -> Option<f64> {
        let index_among = |values: u64| (values * percent).div_ceil(100).checked_sub(1);
        let bucket = match self {
            Self::Listed(buckets) => {
                *buckets.clone().select_nth_unstable(index_among(buckets.len() as u64)? as usize).1
            }
            Self::Counted(counts) => {
                let (index, mut seen) = (index_among(counts.iter().sum())?, 0);
                counts.iter().position(|count| {
                    seen += count;
                    seen > index
                })? as u16
            }
        };
        let middle = if bucket == 0 { 0.0 } else { 2.0 * GROWTH.powf(f64::from(bucket) - ONE_MS) / (GROWTH + 1.0) };
        // More digits would claim a precision that is not there.
        format!("{middle:.3e}").parse().ok()
    }

    fn counts(&mut self) -> &mut [u64; BUCKETS] {
        if matches!(self, Self::Listed(_)) {
            let listed = std::mem::replace(self, Self::Counted(Box::new([0; BUCKETS])));
            self.add(&listed);
        }
        let Self::Counted(counts) = self else { unreachable!("the list was just replaced") };
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_percentile_is_within_one_percent_of_the_sorted_values() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [1, 2, 7, 100, 5000, 10_000] {
            let mut values: Vec<f64> = (0..size).map(|_| 10f64.powf(random.f64() * 9.0 - 3.0)).collect();
            let mut halves = [Histogram::default(), Histogram::default()];
            values.iter().enumerate().for_each(|(index, &value)| halves[index % 2].count(bucket(value)));
            let [mut histogram, other] = halves;
            histogram.add(&other);
            values.sort_by(f64::total_cmp);
            for percent in 1..=100 {
                let exact = values[(size * percent as usize).div_ceil(100) - 1];
                let given = histogram.percentile(percent).unwrap();
                assert!((given / exact - 1.0).abs() < 0.01, "P{percent} of {size}: {given} for {exact}");
            }
        }
    }

    #[test]
    fn zero_is_zero_and_nothing_is_unknown() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.percentile(50), None);
        histogram.count(bucket(0.0));
        assert_eq!(histogram.percentile(50), Some(0.0));
    }
}
