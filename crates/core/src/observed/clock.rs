//! Our own readings of the time.

use std::time::Duration;

use crate::rules::timings::interval_ms;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clock {
    /// When the request was fully sent.
    pub(crate) scheduled: Option<Duration>,
    pub(crate) first_token: Option<Duration>,
    pub(crate) last_token: Option<Duration>,
    /// When the whole answer had been handed to the host.
    pub(crate) answered: Option<Duration>,
}

impl Clock {
    #[inline]
    pub(super) fn token(&mut self, now: Duration) {
        self.first_token.get_or_insert(now);
        self.last_token = Some(now);
    }

    pub(crate) fn prompt_ms(&self) -> Option<f64> {
        interval_ms(self.scheduled, self.first_token)
    }

    /// Tokens that arrive within a millisecond were buffered somewhere, so their times say nothing of their rate.
    pub(crate) fn predicted_ms(&self) -> Option<f64> {
        interval_ms(self.first_token, self.last_token).map(|ms| if ms <= 1.0 { 0.0 } else { ms })
    }
}
