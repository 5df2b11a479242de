//! When an engine is asked, and what is kept when it does not answer. Every host follows this one policy.

use std::sync::Arc;
use std::time::Duration;

use super::findings::{Findings, ListedModel};
use super::search::{Discovery, LIST_MODELS, Probe};
use crate::{Outcome, Record, Settings};

const SECOND: Duration = Duration::from_secs(1);
/// The wait after a failed check doubles from this, up to a second.
const FIRST_RETRY: Duration = Duration::from_millis(50);
/// A hint brings a check no closer to the last one than this, since clients can cause hints.
const MIN_CHECK_GAP: Duration = Duration::from_secs(2);
/// Findings are searched for again at this age even if nothing has changed, since a gateway can hide an upgrade.
const MAX_AGE: Duration = Duration::from_secs(300);
/// The same for findings that lack an answer.
const MAX_PARTIAL_AGE: Duration = Duration::from_secs(60);
/// How long into a check requests still wait for it.
const MAX_WAIT: Duration = Duration::from_secs(3);
/// How long an engine must keep failing to be taken for down, unless it was seen to exit.
const OUTAGE_GRACE: Duration = Duration::from_secs(3);
/// A check with no news for this long was lost by its host, as a Cloudflare Worker loses one that outlives its request.
const LOST_AFTER: Duration = Duration::from_secs(30);
/// After one route has failed this many checks in a row, the engine is taken not to have it.
const MAX_ROUTE_FAILURES: u32 = 3;
/// More new connections at once would overflow the accept queue of a small server.
const MAX_IN_FLIGHT: usize = 6;

/// Keeps the [`Findings`] about one engine up to date. Made by [`Meter::monitor`](crate::Meter::monitor).
///
/// It works in checks. A check reads the list of models, and goes on to a whole search if that has changed, the engine
/// has been away, or the findings are old. Findings are kept until better ones replace them. The host:
///
/// 1. calls [`poll`](Self::poll) until it gives `None`, and sends those probes side by side;
/// 2. gives each one's [`reply`](Self::reply), and on [`CheckResult::Learned`] makes a new meter from the findings;
/// 3. polls again after each reply, [`hint`](Self::hint) and [`wait_until`](Self::wait_until), and at
///    [`next_check`](Self::next_check).
#[derive(Debug)]
pub struct Monitor {
    settings: Arc<Settings>,
    only: Option<String>,
    interval: Duration,
    findings: Option<Findings>,
    /// When the findings are too old, and whether they lack an answer.
    expiry: Duration,
    is_partial: bool,
    check: Option<Check>,
    last_check: Duration,
    next_check: Duration,
    /// Set while the engine may have restarted: the time from which a failure means that it is down.
    outage: Option<Duration>,
    is_ready: bool,
    wants_key: bool,
    /// Set while waiting would get a request nothing: the engine is busy, or serves requests but not our probes.
    skips_waiting: bool,
    /// Checks in a row that failed, and those among them that a route other than the list of models failed.
    failures: u32,
    route_failures: u32,
    last_probe_id: u32,
}

#[derive(Debug)]
struct Check {
    search: Discovery,
    in_flight: Vec<(u32, Probe)>,
    began: Duration,
    last_news: Duration,
    /// Whether the findings are still good: the engine has not been away, and lists the same models.
    is_same_engine: bool,
    /// Whether a probe was denied, or its route failed.
    is_partial: bool,
}

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CheckResult {
    /// There are new findings.
    Learned,
    /// The findings stand.
    Unchanged,
    /// The engine gave no usable answer, for this many checks in a row.
    Failed(u32),
}

/// Something that a host has seen outside of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// A restart or a new model would explain what happened. The list of models is read soon.
    MayHaveChanged,
    /// A connection was refused. There is a search at once, and requests wait for it.
    Unreachable,
    /// The engine closed a connection that it closes only on exit. As `Unreachable`, but one failure means it is down.
    Exited,
    /// An engine that is still unknown served a request, so its probes may never work. Requests stop waiting for them.
    ServedUndiscovered,
}

impl Hint {
    /// What a request's record tells about the engine that these findings are about.
    pub fn of(record: &Record, findings: Option<&Findings>) -> Option<Self> {
        match (record.outcome, record.status, findings) {
            (Outcome::Failed, None, _) => Some(Self::Unreachable),
            // A stream that broke, or what a gateway says while the engine behind it is away.
            (Outcome::Failed, Some(200 | 502..=504), _) => Some(Self::MayHaveChanged),
            (Outcome::Completed, _, None) => Some(Self::ServedUndiscovered),
            (Outcome::Completed, _, Some(findings)) => {
                (!findings.lists(record.model.as_deref()?)?).then_some(Self::MayHaveChanged)
            }
            _ => None,
        }
    }
}

impl Monitor {
    /// The usual time between checks.
    pub const INTERVAL: Duration = Duration::from_secs(10);
    /// How long a host waits for a probe's reply.
    pub const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

    pub(crate) fn new(settings: Arc<Settings>, only: Option<&str>, interval: Duration) -> Self {
        Self {
            settings,
            only: only.map(str::to_owned),
            interval,
            findings: None,
            expiry: Duration::ZERO,
            is_partial: false,
            check: None,
            last_check: Duration::ZERO,
            next_check: Duration::ZERO,
            outage: None,
            is_ready: false,
            wants_key: false,
            skips_waiting: false,
            failures: 0,
            route_failures: 0,
            last_probe_id: 0,
        }
    }

    /// The best that is known.
    pub fn findings(&self) -> Option<&Findings> {
        self.findings.as_ref()
    }

    /// Whether the engine has answered a search, and has not been found down since.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Whether the engine refused a probe of the last search with 401 or 403.
    pub fn wants_key(&self) -> bool {
        self.wants_key
    }

    /// Whether there are findings, and no sign of a restart since. If so, no request has to wait.
    pub fn is_current(&self) -> bool {
        self.findings.is_some() && self.outage.is_none()
    }

    /// When to poll again, or `None` during a check.
    pub fn next_check(&self) -> Option<Duration> {
        self.check.is_none().then_some(self.next_check)
    }

    /// A probe to send now, with the number to give its reply under.
    pub fn poll(&mut self, now: Duration) -> Option<(u32, Probe)> {
        self.check.take_if(|check| now > check.last_news + LOST_AFTER);
        if self.check.is_none() && now >= self.next_check {
            let (search, in_flight) = (self.search(None), Vec::new());
            self.check =
                Some(Check { search, in_flight, began: now, last_news: now, is_same_engine: false, is_partial: false });
        }
        let check = self.check.as_mut().filter(|check| check.in_flight.len() < MAX_IN_FLIGHT)?;
        let probe = check.search.pending.iter().find(|probe| check.in_flight.iter().all(|(_, sent)| sent != *probe))?;
        self.last_probe_id = self.last_probe_id.wrapping_add(1);
        check.in_flight.push((self.last_probe_id, probe.clone()));
        check.in_flight.last().cloned()
    }

    /// Takes a probe's reply, and says so if that ends the check. Replies to a check that has ended are ignored.
    ///
    /// `status` is `None` if the connection could not be made, or broke. A host that gave up waiting gives 408.
    pub fn reply(&mut self, now: Duration, probe_id: u32, status: Option<u16>, body: &[u8]) -> Option<CheckResult> {
        let check = self.check.as_mut()?;
        let (_, probe) = check.in_flight.remove(check.in_flight.iter().position(|(id, _)| *id == probe_id)?);
        let (mut check, is_list) = (self.check.take()?, probe == LIST_MODELS);
        let status = match status {
            Some(408 | 429) => return Some(self.back_off(now)),
            // A 501 says, as a 404 does, that the engine has no such route.
            Some(status @ (..=499 | 501)) => status,
            // An engine that is away fails the list of models too, and not with a 500.
            _ if is_list && status != Some(500) => return Some(self.fail(now, 0)),
            _ if self.route_failures < MAX_ROUTE_FAILURES => return Some(self.fail(now, self.route_failures + 1)),
            _ => 500,
        };
        check.is_partial |= matches!(status, 401 | 403 | 500);
        if is_list {
            let listed = ListedModel::read_all(&serde_json::from_slice(body).unwrap_or_default());
            // A list that cannot be read is no sign of a change: in JavaScript, one caller's bad key causes that.
            let is_same = |known: &&Findings| self.outage.is_none() && (check.is_partial || known.listed == listed);
            let same = self.findings.as_ref().filter(is_same);
            if same.is_some() && now < self.expiry {
                return Some(self.succeed(now, CheckResult::Unchanged));
            }
            // vLLM logs the probe for its store as a refused request, so the same engine is not asked twice.
            check.search = self.search(same.and_then(|findings| findings.stores_responses));
            (check.is_same_engine, self.wants_key) = (same.is_some(), false);
        }
        self.wants_key |= matches!(status, 401 | 403);
        check.search.answer_to(probe, status, body);
        if check.search.pending.is_empty() {
            return Some(self.end_search(now, check));
        }
        self.check = Some(Check { last_news: now, ..check });
        None
    }

    /// Takes a hint, which may bring the next check forward.
    pub fn hint(&mut self, now: Duration, hint: Hint) {
        match hint {
            Hint::MayHaveChanged => self.next_check = self.next_check.min(self.last_check + MIN_CHECK_GAP),
            Hint::Unreachable if self.outage.is_some() => self.skips_waiting = false,
            Hint::Unreachable | Hint::Exited => {
                self.outage = Some(if hint == Hint::Exited { now } else { now + OUTAGE_GRACE });
                (self.check, self.next_check, self.skips_waiting) = (None, now, false);
            }
            Hint::ServedUndiscovered => self.skips_waiting |= !self.is_current() && self.failures > 0,
        }
    }

    /// Until when a new request should wait for the end of a check, if at all. That check is then due.
    ///
    /// An engine that restarts may come back with another model, whose answers the old marker ids would miscount.
    pub fn wait_until(&mut self, now: Duration) -> Option<Duration> {
        if self.is_current() || self.skips_waiting {
            return None;
        }
        self.next_check = now;
        Some(self.check.as_ref().map_or(now, |check| check.began) + MAX_WAIT).filter(|deadline| *deadline > now)
    }

    fn search(&self, known_store: Option<bool>) -> Discovery {
        Discovery::new(self.settings.clone(), self.only.as_deref(), known_store)
    }

    /// A search that lacks an answer does not replace whole findings about the same engine.
    fn end_search(&mut self, now: Duration, check: Check) -> CheckResult {
        self.expiry = now + if check.is_partial { MAX_PARTIAL_AGE } else { MAX_AGE };
        if check.is_partial && check.is_same_engine && !self.is_partial {
            return self.succeed(now, CheckResult::Unchanged);
        }
        self.is_partial = check.is_partial;
        let is_new = self.findings.replace(check.search.finish()) != self.findings;
        self.succeed(now, if is_new { CheckResult::Learned } else { CheckResult::Unchanged })
    }

    fn succeed(&mut self, now: Duration, result: CheckResult) -> CheckResult {
        (self.outage, self.failures, self.is_ready, self.skips_waiting) = (None, 0, true, false);
        // A route that was given up on is not tried several times again at each check.
        self.route_failures = if self.is_partial { self.route_failures } else { 0 };
        // Without the key there is no list, and the next caller in JavaScript may bring one.
        let lacks_list = self.wants_key && self.findings.as_ref().is_some_and(|findings| findings.listed.is_empty());
        let is_new = result == CheckResult::Learned;
        (self.last_check, self.next_check) = (now, now + if lacks_list && is_new { SECOND } else { self.interval });
        result
    }

    fn fail(&mut self, now: Duration, route_failures: u32) -> CheckResult {
        // If only one route fails, the engine is up.
        if route_failures == 0 {
            self.is_ready &= now < *self.outage.get_or_insert(now + OUTAGE_GRACE);
        }
        self.route_failures = route_failures;
        self.retry(now, FIRST_RETRY, if self.skips_waiting { self.interval } else { SECOND })
    }

    /// A busy engine is not down, and is asked less often.
    fn back_off(&mut self, now: Duration) -> CheckResult {
        self.skips_waiting = true;
        self.retry(now, SECOND, self.interval)
    }

    fn retry(&mut self, now: Duration, first: Duration, longest: Duration) -> CheckResult {
        (self.last_check, self.next_check) = (now, now + (first * (1 << self.failures.min(16))).min(longest));
        self.failures = self.failures.saturating_add(1);
        CheckResult::Failed(self.failures)
    }
}
