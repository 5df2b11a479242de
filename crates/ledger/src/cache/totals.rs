//! The parts of the prompt tokens, and how well the model foretold the engine's counts.

use toktally_core::{CachedSource, Record};

use super::curve::{Curve, SIZES};

/// With fewer counts of the engine's than this, the model's error says little.
const MIN_CHECKED_REQUESTS: u64 = 20;
/// The model is off if its hit rate is further than this from the engine's.
const MAX_ERROR: f64 = 0.03;
/// Errors in both directions cancel, so it is also off if they add up to this share of the tokens without their signs.
const MAX_ABSOLUTE_ERROR: f64 = 0.15;

/// What one request says about the cache, in tokens.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub prompt: u64,
    pub cached: Option<u64>,
    /// The engine's own cached count, in whole blocks of the curve's.
    pub measured: Option<u64>,
    pub reusable: Option<u64>,
    pub lost: u64,
    pub curve: Option<Curve>,
    /// By the traces: what was reusable on any instance, and on the one that served the request.
    pub traced: Option<[u64; 2]>,
}

impl Sample {
    pub fn of(record: &Record) -> Self {
        Self {
            prompt: record.prompt_tokens.unwrap_or(0),
            cached: record.cached_tokens,
            measured: record.cached_tokens.filter(|_| record.cached_source != CachedSource::Model),
            reusable: record.reusable_tokens,
            lost: record.lost_tokens.unwrap_or(0),
            curve: record.cache_curve.as_deref().and_then(Curve::parse),
            traced: None,
        }
    }
}

#[derive(Clone, Default)]
pub struct Totals {
    /// The requests with a cached count, be it an estimate, and their prompt tokens. The next five are parts of those.
    pub requests: u64,
    pub prompt: u64,
    pub cached: u64,
    /// Reusable, but evicted or on another replica.
    pub missed: u64,
    /// Not reusable because an earlier part of the prompt changed.
    pub lost: u64,
    pub new: u64,
    /// Missed or new, in requests that the model did not see.
    pub unexplained: u64,
    /// The part of `cached` that is the model's estimate.
    pub estimated_cached: u64,
    /// The requests with a prompt and no cached count.
    pub uncounted_requests: u64,
    /// The prompt tokens of the requests with a curve, and the sum of their curves.
    pub modelled_prompt: u64,
    pub curve: Curve,
    /// Over the requests with both a curve and the engine's count.
    pub checked_requests: u64,
    pub checked_prompt: u64,
    pub checked_by_engine: u64,
    pub checked_by_model: u64,
    pub checked_differences: u64,
    /// The prompt tokens of the requests with a trace, and the sums of [`Sample::traced`].
    pub traced_prompt: u64,
    pub traced: [u64; 2],
}

/// Whether the model can be believed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Agrees,
    Off,
    Unchecked,
}

impl Totals {
    #[inline]
    pub fn count(&mut self, sample: &Sample) {
        let &Sample { prompt, curve, .. } = sample;
        // Imported records can hold any number.
        let add = |sum: &mut u64, tokens: u64| *sum = sum.saturating_add(tokens.min(prompt));
        if let Some(curve) = curve {
            add(&mut self.modelled_prompt, prompt);
            add(&mut self.curve.reusable, curve.reusable);
            (0..SIZES.len()).for_each(|size| add(&mut self.curve.by_size[size], curve.by_size[size]));
        }
        if let Some((modelled, measured)) = curve.map(|curve| curve.today()).zip(sample.measured) {
            self.checked_requests += 1;
            add(&mut self.checked_prompt, prompt);
            add(&mut self.checked_by_engine, measured);
            add(&mut self.checked_by_model, modelled);
            add(&mut self.checked_differences, measured.abs_diff(modelled));
        }
        if let Some(traced) = sample.traced {
            add(&mut self.traced_prompt, prompt);
            self.traced.iter_mut().zip(traced).for_each(|(sum, tokens)| add(sum, tokens));
        }
        let Some(cached) = sample.cached.or(curve.map(|curve| curve.today())).map(|cached| cached.min(prompt)) else {
            self.uncounted_requests += u64::from(prompt > 0);
            return;
        };
        let reusable = sample.reusable.or(curve.map(|curve| curve.reusable)).max(sample.traced.map(|[any, _]| any));
        let missed = reusable.unwrap_or(0).clamp(cached, prompt) - cached;
        let lost = sample.lost.min(prompt - cached - missed);
        self.requests += 1;
        add(&mut self.prompt, prompt);
        add(&mut self.cached, cached);
        add(&mut self.estimated_cached, if sample.measured.is_none() { cached } else { 0 });
        add(&mut self.missed, missed);
        add(&mut self.lost, lost);
        add(if reusable.is_some() { &mut self.new } else { &mut self.unexplained }, prompt - cached - missed - lost);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.sums().zip(other.clone().sums()).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
    }

    fn sums(&mut self) -> impl Iterator<Item = &mut u64> {
        // Without `..`, so that a new field cannot be forgotten.
        let Self {
            requests,
            prompt,
            cached,
            missed,
            lost,
            new,
            unexplained,
            estimated_cached,
            uncounted_requests,
            modelled_prompt,
            curve: Curve { by_size, reusable },
            checked_requests,
            checked_prompt,
            checked_by_engine,
            checked_by_model,
            checked_differences,
            traced_prompt,
            traced,
        } = self;
        let parts = [requests, prompt, cached, missed, lost, new, unexplained, estimated_cached, uncounted_requests];
        let checks = [checked_requests, checked_prompt, checked_by_engine, checked_by_model, checked_differences];
        parts.into_iter().chain(checks).chain([modelled_prompt, reusable, traced_prompt]).chain(by_size).chain(traced)
    }

    /// The parts of `prompt`, by name.
    pub fn parts(&self) -> [(&'static str, u64); 5] {
        let &Self { cached, missed, lost, new, unexplained, .. } = self;
        [("cached", cached), ("missed", missed), ("lost", lost), ("new", new), ("unexplained", unexplained)]
    }

    /// The model's hit rate less the engine's, and the sum of each request's error without its sign.
    pub fn errors(&self) -> Option<[f64; 2]> {
        let errors = [self.checked_by_model as f64 - self.checked_by_engine as f64, self.checked_differences as f64];
        (self.checked_prompt > 0).then(|| errors.map(|tokens| tokens / self.checked_prompt as f64))
    }

    pub fn verdict(&self) -> Verdict {
        match self.errors().filter(|_| self.checked_requests >= MIN_CHECKED_REQUESTS) {
            Some([net, absolute]) if net.abs() <= MAX_ERROR && absolute <= MAX_ABSOLUTE_ERROR => Verdict::Agrees,
            Some(_) => Verdict::Off,
            None => Verdict::Unchecked,
        }
    }
}
