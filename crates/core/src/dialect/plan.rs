//! What a request asks for, what we add to it, and so what we must hide in its response.

use smallvec::SmallVec;

use super::fields::{Field, Flag, RequestFields};
use super::node::{Node, NodeSet};
use crate::Settings;
use crate::engine::Extension;
use crate::policy::ModelPolicy;
use crate::rules::reasoning::Switches;
use crate::skip::Skip;

const PROMPT_ELSEWHERE: [Field; 3] = [Field::AltersPrompt, Field::PreviousResponse, Field::Embeds];

/// A request that has been read to its end, with all that a dialect needs to make its [`Plan`].
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) fields: &'a RequestFields,
    pub(crate) policy: &'a ModelPolicy,
    pub(crate) settings: &'a Settings,
    pub(crate) may_restream: bool,
    /// Whether the engine has refused an addition before.
    pub(crate) was_refused: &'a dyn Fn(&Addition) -> bool,
}

impl Request<'_> {
    pub(super) fn may_get(&self, addition: &Addition) -> bool {
        self.settings.adds_fields
            && addition.extension.is_none_or(|extension| self.policy.engine.accepts(extension))
            && !(self.was_refused)(addition)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum AskedBy {
    #[default]
    Nobody,
    Client,
    /// Only we asked, so the client does not get it.
    Us,
}

/// A dialect's decisions about one request. The default adds nothing, as for a request that could not be read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub(crate) delivery: Delivery,
    pub(crate) additions: Additions,
    pub(crate) usage_chunk: UsageChunk,
    /// Who asked for a usage on every chunk.
    pub(crate) running_usage: AskedBy,
    /// Who asked for `timings` on every chunk.
    pub(crate) timings_per_token: AskedBy,
    /// The prompt is just what the request has in it, so its count teaches us about the model.
    pub(crate) has_whole_prompt: bool,
    /// The client asked the engine to leave the thought out.
    pub(crate) hides_reasoning: bool,
    /// The reply repeats the prompt, so its text cannot be used to estimate the output.
    pub(crate) echoes_prompt: bool,
    /// The output continues the prompt's last message, which may have opened a thought anywhere.
    pub(crate) continues_message: bool,
    pub(crate) switches: Switches,
    pub(crate) choices_per_prompt: u64,
    pub(crate) choices: u64,
    /// Why the request will not be counted in full, where that is plain from the request.
    pub(crate) uncountable: Option<Skip>,
}

/// Called by a request's reader at the request's end, to learn what to add.
pub(crate) type Decide<'a> = &'a mut dyn FnMut(&mut RequestFields) -> Additions;

pub(crate) type Additions = SmallVec<[&'static Addition; 4]>;

/// How the answer travels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Delivery {
    #[default]
    Whole,
    Stream,
    /// The client asked for a whole reply. We ask for a stream, to time it, and assemble the reply.
    Restream,
}

/// Whether the client gets a stream's usage chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum UsageChunk {
    #[default]
    Shown,
    /// It only comes because we asked.
    Hidden,
    /// The client sent `stream_options` without `include_usage`, which some engines take as asking for usage.
    HiddenUnlessImplied,
}

/// A member that we may set in a request.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Addition {
    /// What the engine must accept. `None` is a part of OpenAI's own API.
    pub(crate) extension: Option<Extension>,
    /// The top-level object that the member is in, and its key. `None` is the request itself.
    pub(crate) parent: Option<(Field, &'static str)>,
    pub(crate) field: Field,
    pub(crate) key: &'static str,
    /// As JSON.
    pub(crate) value: &'static str,
    /// The lists that it puts into the response, which the client gets as null. If `IdCarrier` is among them, only the
    /// lists inside that member are hidden.
    pub(crate) hides: &'static [Node],
}

impl Addition {
    /// A top-level `true`.
    pub(super) const fn flag(field: Field, key: &'static str) -> Self {
        Self { extension: None, parent: None, field, key, value: "true", hides: &[] }
    }

    /// The top-level member that changes.
    pub(crate) fn top_field(&self) -> Field {
        self.parent.map_or(self.field, |(parent, _)| parent)
    }
}

impl Plan {
    /// What the request asks for, with nothing added yet.
    pub(super) fn new(request: &Request<'_>) -> Self {
        let fields = request.fields;
        let asked = |field| if fields.is_on(field) { AskedBy::Client } else { AskedBy::Nobody };
        Self {
            delivery: if fields.is_on(Field::Stream) { Delivery::Stream } else { Delivery::Whole },
            running_usage: asked(Field::ContinuousUsage),
            timings_per_token: asked(Field::TimingsPerToken),
            has_whole_prompt: !fields.prompt.is_empty() && !PROMPT_ELSEWHERE.into_iter().any(|field| fields.has(field)),
            hides_reasoning: fields.flag(Field::IncludeReasoning) == Flag::Off,
            continues_message: fields.is_on(Field::ContinueFinalMessage),
            switches: fields.switches(),
            choices_per_prompt: fields.choices_per_prompt(),
            choices: fields.choices_per_prompt(),
            ..Self::default()
        }
    }

    /// For an API whose events always have the running counts of their choice.
    pub(super) fn with_running_counts(request: &Request<'_>) -> Self {
        let plan = Self { running_usage: AskedBy::Client, ..Self::new(request) };
        Self { choices: plan.choices.saturating_mul(request.fields.prompts()), ..plan }
    }

    pub(super) fn uncountable(request: &Request<'_>, reason: Skip) -> Self {
        Self { uncountable: Some(reason), ..Self::new(request) }
    }

    /// Makes an addition, and says so, if the engine accepts it and the client left its field unset or off.
    pub(super) fn add(&mut self, addition: &'static Addition, request: &Request<'_>) -> bool {
        let is_added = request.may_get(addition) && request.fields.is_unused(addition.field);
        self.additions.extend(is_added.then_some(addition));
        is_added
    }

    /// Notes why the request cannot be counted. The first reason stays.
    pub(super) fn give_up_if(&mut self, condition: bool, reason: Skip) {
        self.uncountable = self.uncountable.or(condition.then_some(reason));
    }

    /// The same request as the client wrote it.
    pub(crate) fn without_additions(self) -> Self {
        let delivery = if self.delivery == Delivery::Restream { Delivery::Whole } else { self.delivery };
        let [running_usage, timings_per_token] =
            [self.running_usage, self.timings_per_token].map(|by| if by == AskedBy::Us { AskedBy::Nobody } else { by });
        let (additions, usage_chunk) = (SmallVec::new(), UsageChunk::Shown);
        Self { delivery, additions, usage_chunk, running_usage, timings_per_token, ..self }
    }

    /// The lists that are only in the response because we asked for them.
    pub(crate) fn hidden(&self) -> NodeSet {
        let mut hidden = NodeSet::default();
        self.additions.iter().flat_map(|addition| addition.hides).for_each(|&node| hidden.insert(node));
        hidden
    }
}
