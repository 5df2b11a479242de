//! Counting reasoning tokens from token ids.

use std::collections::BTreeMap;

use super::markers::{Markers, Recent, Role, Scheme};
use super::parsers::{self, Rule, Switch};
use crate::SettingsError;

/// A marker says how the output starts only if it ends within this many ids of the prompt's end.
const PROMPT_TAIL_IDS: u64 = 3;

/// Counts the reasoning tokens in one choice's output.
///
/// `parser` is one of [`parser_names`](crate::parser_names), and `token_ids` has the ids of its markers by their
/// text. The parser `none` gives no count, and a parser whose end marker has no id gives 0.
///
/// ```
/// use toktally_core::{Prompt, count_reasoning_tokens};
///
/// let ids = [("<think>".to_owned(), vec![100]), ("</think>".to_owned(), vec![101])].into();
/// let count = |prompt: &[u32], output: &[u32]| count_reasoning_tokens("qwen3", &ids, &Prompt::new(prompt), output);
///
/// assert_eq!(count(&[1, 2], &[100, 7, 8, 101, 9])?, Some(2));
/// // The prompt opened the thought, and it was cut off.
/// assert_eq!(count(&[1, 100], &[7, 8, 9])?, Some(3));
/// // The prompt closed it.
/// assert_eq!(count(&[100, 101, 2], &[7, 8, 9])?, Some(0));
/// # Ok::<(), toktally_core::SettingsError>(())
/// ```
///
/// # Errors
///
/// If there is no parser of that name.
pub fn count_reasoning_tokens(
    parser: &str,
    token_ids: &BTreeMap<String, Vec<u32>>,
    prompt: &Prompt<'_>,
    output_ids: &[u32],
) -> Result<Option<u64>, SettingsError> {
    let Some(parser) = parsers::find(parser).map_err(|problem| SettingsError::new("parser", problem))? else {
        return Ok(None);
    };
    let Some(markers) = Scheme::from(parser).resolve(token_ids) else { return Ok(Some(0)) };
    let mut tail = PromptTail::new(prompt.continues);
    tail.extend(&markers, prompt.ids);
    let mut counter = Counter::default();
    output_ids.iter().for_each(|&id| counter.push(&markers, id));
    let thinking = prompt.thinking;
    let switches = Switches { enable_thinking: thinking, thinking, effort: thinking, mode: thinking };
    Ok(Some(counter.count(tail.start(&markers, switches))))
}

/// What decides whether an output starts inside a thought.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prompt<'a> {
    ids: &'a [u32],
    continues: bool,
    thinking: Option<bool>,
}

impl<'a> Prompt<'a> {
    /// A prompt with these token ids. Pass none if they are unknown.
    pub fn new(ids: &'a [u32]) -> Self {
        Self { ids, ..Self::default() }
    }

    /// Whether the request continues its last message, so that a marker anywhere in the prompt counts.
    #[must_use]
    pub fn continue_final_message(self, continues: bool) -> Self {
        Self { continues, ..self }
    }

    /// The request's thinking switch, for parsers that have one.
    #[must_use]
    pub fn thinking(self, thinking: Option<bool>) -> Self {
        Self { thinking, ..self }
    }
}

/// A request's thinking switches.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Switches {
    pub(crate) enable_thinking: Option<bool>,
    pub(crate) thinking: Option<bool>,
    pub(crate) effort: Option<bool>,
    pub(crate) mode: Option<bool>,
}

impl Switches {
    fn read(self, switch: Switch) -> Option<bool> {
        match switch {
            Switch::None => None,
            Switch::EnableThinking => self.enable_thinking,
            Switch::Either => self.thinking.max(self.enable_thinking),
            Switch::ThinkingFirst => self.thinking.or(self.enable_thinking),
            Switch::Effort => self.effort,
            Switch::Mode => self.mode,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Unopened,
    Open,
    Closed,
}

/// Follows a prompt's ids in constant memory, to learn how the output starts.
#[derive(Debug)]
pub(crate) struct PromptTail {
    recent: Recent,
    continues: bool,
    last_marker: Option<Role>,
}

impl PromptTail {
    pub(crate) fn new(continues: bool) -> Self {
        Self { recent: Recent::default(), continues, last_marker: None }
    }

    /// How many of the prompt's last ids matter, or `None` if all do.
    pub(crate) fn last_ids_needed(&self) -> Option<usize> {
        (!self.continues).then_some(Recent::SIZE as usize)
    }

    pub(crate) fn extend(&mut self, markers: &Markers, ids: &[u32]) {
        let unneeded = self.last_ids_needed().map_or(0, |needed| ids.len().saturating_sub(needed));
        for &id in ids.iter().skip(unneeded) {
            self.recent.push(id);
            if self.continues && markers.may_end_with(id) {
                self.last_marker = markers.ending(&self.recent, 0).map(|(role, _)| role).or(self.last_marker);
            }
        }
    }

    pub(crate) fn start(&self, markers: &Markers, switches: Switches) -> Phase {
        let in_tail = || (0..PROMPT_TAIL_IDS).find_map(|back| markers.ending(&self.recent, back));
        match self.last_marker.or_else(|| in_tail().map(|(role, _)| role)) {
            _ if markers.rule == Rule::UntilEnd => Phase::Open,
            Some(Role::Start { .. }) => Phase::Open,
            Some(Role::End) => Phase::Closed,
            None if switches.read(markers.switch).unwrap_or(markers.starts_open) => Phase::Open,
            None => Phase::Unopened,
        }
    }
}

/// Counts one choice's reasoning tokens as its ids arrive.
///
/// A whole response has its output ids before its prompt ids, so the count is kept for each phase that the
/// output may have started in.
#[derive(Clone, Debug)]
pub(crate) struct Counter {
    recent: Recent,
    /// Ids since the last marker.
    run: u64,
    /// By starting phase: the phase now, and the count up to the last marker.
    tracks: [(Phase, u64); 3],
    first_marker: Option<Role>,
}

impl Default for Counter {
    fn default() -> Self {
        let tracks = [Phase::Unopened, Phase::Open, Phase::Closed].map(|phase| (phase, 0));
        Self { recent: Recent::default(), run: 0, tracks, first_marker: None }
    }
}

impl Counter {
    #[inline]
    pub(crate) fn push(&mut self, markers: &Markers, id: u32) {
        self.recent.push(id);
        self.run += 1;
        if markers.may_end_with(id)
            && let Some((role, length)) = markers.ending(&self.recent, 0)
        {
            self.mark(role, length);
        }
    }

    fn mark(&mut self, role: Role, length: u64) {
        let before_marker = std::mem::take(&mut self.run).saturating_sub(length);
        self.first_marker.get_or_insert(role);
        for (phase, count) in &mut self.tracks {
            *count += if *phase == Phase::Open { before_marker } else { 0 };
            *phase = match (role, *phase) {
                (Role::End, _) | (Role::Start { reopens: false }, Phase::Closed) => Phase::Closed,
                (Role::Start { .. }, _) => Phase::Open,
            };
        }
    }

    pub(crate) fn count(&self, start: Phase) -> u64 {
        match self.tracks.get(start as usize) {
            Some(&(Phase::Open, count)) => count + self.run,
            Some(&(_, count)) => count,
            None => 0,
        }
    }

    /// Whether a thought is open after the last id.
    pub(crate) fn is_open(&self, start: Phase) -> bool {
        matches!(self.tracks.get(start as usize), Some((Phase::Open, _)))
    }

    /// Whether the output opened its own thought, or is empty, so that the prompt cannot have opened one.
    pub(crate) fn needs_no_prompt(&self) -> bool {
        matches!(self.first_marker, Some(Role::Start { .. })) || self.recent.seen() == 0
    }
}
