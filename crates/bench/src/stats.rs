//! Statistics, defined as NumPy's defaults are so that figures compare with vLLM's.

/// The distribution of a set of measurements, which is never empty.
pub(crate) struct Spread {
    sorted: Vec<f64>,
}

impl Spread {
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = values.into_iter().collect();
        sorted.sort_unstable_by(f64::total_cmp);
        (!sorted.is_empty()).then_some(Self { sorted })
    }

    pub(crate) fn mean(&self) -> f64 {
        self.sorted.iter().sum::<f64>() / self.sorted.len() as f64
    }

    /// The population's standard deviation.
    pub(crate) fn std(&self) -> f64 {
        let mean = self.mean();
        (self.sorted.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / self.sorted.len() as f64).sqrt()
    }

    /// Interpolates between the two nearest values. `percent` is from 0 to 100.
    pub(crate) fn percentile(&self, percent: f64) -> f64 {
        let rank = percent / 100.0 * (self.sorted.len() - 1) as f64;
        let (below, above) = (self.sorted[rank.floor() as usize], self.sorted[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    }

    pub(crate) fn median(&self) -> f64 {
        self.percentile(50.0)
    }

    pub(crate) fn min(&self) -> f64 {
        self.percentile(0.0)
    }

    pub(crate) fn max(&self) -> f64 {
        self.percentile(100.0)
    }

    /// Bins of equal width up to the 99th percentile, and one more for what lies beyond, so that a few slow
    /// requests do not squeeze the rest into one bin.
    pub(crate) fn histogram(&self, bins: usize) -> Vec<Bin> {
        let low = self.min();
        let high = if self.sorted.len() >= 100 { self.percentile(99.0) } else { self.max() };
        let bins = if high > low { bins.min(self.sorted.len()) } else { 1 };
        let edge = |index: usize| if index == bins { high } else { low + (high - low) * index as f64 / bins as f64 };
        let mut edges: Vec<f64> = (0..=bins).map(edge).collect();
        if self.max() > high {
            edges.push(self.max());
        }
        let mut counted = 0;
        let bin = |pair: &[f64]| {
            let count = self.sorted[counted..].partition_point(|value| *value <= pair[1]);
            counted += count;
            Bin { from: pair[0], to: pair[1], count }
        };
        edges.windows(2).map(bin).collect()
    }
}

pub(crate) struct Bin {
    pub(crate) from: f64,
    pub(crate) to: f64,
    pub(crate) count: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_numpys() {
        let spread = Spread::of([10.0, 1.0, 4.0, 2.0]).unwrap();
        assert_eq!((spread.mean(), spread.median()), (4.25, 3.0));
        assert!((spread.percentile(99.0) - 9.82).abs() < 1e-9);
        assert!((spread.std() - 3.491_060_010_942_235).abs() < 1e-9);
    }

    #[test]
    fn a_histogram_holds_every_value_once() {
        for values in [vec![3.0], vec![2.0; 500], (0..500).map(f64::from).chain([1e9]).collect()] {
            let bins = Spread::of(values.clone()).unwrap().histogram(8);
            assert_eq!(bins.iter().map(|bin| bin.count).sum::<usize>(), values.len());
        }
    }
}
