//! What we add to a request, and so must hide in its response.

use super::ask::{Ask, Field, Flag, Value};
use crate::Api;
use crate::engine::Extension;
use crate::json::Kind;
use crate::policy::ModelPolicy;
use crate::route::Route;
use crate::rules::reasoning::Switches;
use crate::settings::Settings;
use crate::skip::Skip;

/// Whether the usage that the engine sends is only there because we asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Hiding {
    #[default]
    No,
    Yes,
    /// On vLLM 0.16, `stream_options` without `include_usage` asks for usage.
    UnlessImplied,
}

/// The default adds nothing, as for a request that could not be read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Plan {
    pub(crate) api: Api,
    /// Whether the client asked for a stream.
    pub(crate) stream: bool,
    pub(crate) adds_usage: bool,
    pub(crate) hides_usage: Hiding,
    /// `return_token_ids`, or on Responses `enable_response_messages`.
    pub(crate) adds_ids: bool,
    pub(crate) restreams: bool,
    pub(crate) running_usage: bool,
    pub(crate) timings_per_token: bool,
    pub(crate) hides_reasoning: bool,
    /// Whether the output repeats some of the prompt.
    pub(crate) echoes: bool,
    pub(crate) continues_message: bool,
    pub(crate) switches: Switches,
    pub(crate) choices_per_prompt: u64,
    pub(crate) choices: u64,
    /// Why the request will not be counted in full, where that is plain from the request.
    pub(crate) uncountable: Option<Skip>,
}

impl Plan {
    pub(crate) fn new(route: Route, ask: &Ask, policy: &ModelPolicy, settings: &Settings, may_restream: bool) -> Self {
        let api = if route == Route::Invocations { ask.invoked_api() } else { route.api() };
        let prompts = if api == Api::Completions { ask.prompts() } else { 1 };
        let mut plan = Self {
            api,
            stream: ask.is_on(Field::Stream) && route != Route::BatchChat,
            running_usage: ask.is_on(Field::ContinuousUsage),
            timings_per_token: ask.is_on(Field::TimingsPerToken),
            hides_reasoning: ask.flag(Field::IncludeReasoning) == Flag::Off,
            echoes: ask.is_on(Field::Echo),
            continues_message: ask.is_on(Field::ContinueFinalMessage),
            switches: ask.switches(api),
            choices_per_prompt: ask.choices_per_prompt(),
            choices: ask.choices_per_prompt().saturating_mul(prompts),
            ..Self::default()
        };
        match api {
            Api::Chat | Api::Completions => {
                plan.restreams =
                    may_restream && route == Route::Api(api) && ask.spilled.is_none() && ask.streams_alike();
                plan.add_to_completion(ask, policy);
            }
            Api::Responses => plan.add_to_response(ask, policy),
            Api::Transcription | Api::Translation if plan.stream && policy.engine.accepts(Extension::AudioUsage) => {
                plan.add_usage(ask)
            }
            _ => {}
        }
        plan.uncountable = plan.uncountable.or(plan.obstacle(ask, settings));
        plan
    }

    /// The plan of a request whose response began before its end. Nothing is added, as it could not be hidden.
    pub(crate) fn too_late(self) -> Self {
        Self { adds_usage: false, hides_usage: Hiding::No, adds_ids: false, restreams: false, ..self }
    }

    fn obstacle(&self, ask: &Ask, settings: &Settings) -> Option<Skip> {
        let format = ask.text(Field::Format);
        // vLLM refuses such a value. An engine that takes it may stream with no usage.
        let is_unclear = |field| ask.flag(field) == Flag::Invalid;
        match self.api {
            Api::Chat | Api::Completions if is_unclear(Field::Stream) || is_unclear(Field::IncludeUsage) => {
                Some(Skip::UnreadableRequest)
            }
            Api::Chat if self.choices > settings.limits.choices as u64 => Some(Skip::TooManyChoices),
            // Even if it is streamed: the engine goes on when the client leaves, and keeps the answer to be fetched.
            Api::Responses if ask.is_on(Field::Background) || is_unclear(Field::Background) => Some(Skip::NoUsage),
            Api::Translation if !self.stream && format != Some("verbose_json") => Some(Skip::NoUsage),
            _ => (format == Some("bytes_only")).then_some(Skip::NoUsage),
        }
    }

    fn add_to_completion(&mut self, ask: &Ask, policy: &ModelPolicy) {
        let streams = self.stream || self.restreams;
        if streams {
            self.add_usage(ask);
        }
        // Changing a member that has gone out means repeating its key, which only vLLM is known to accept.
        let may_repeat_key = ask.spilled.is_some() && ask.span(Field::StreamOptions).is_some();
        if self.adds_usage && may_repeat_key && !policy.engine.takes_repeated_keys {
            (self.adds_usage, self.hides_usage, self.uncountable) = (false, Hiding::No, ask.spilled);
        }
        let wants_ids = match self.api {
            Api::Chat => streams || policy.wants_ids,
            // With `echo`, ids take the place of the echoed text.
            _ => streams && !self.echoes,
        };
        self.adds_ids =
            policy.engine.accepts(Extension::ReturnTokenIds) && wants_ids && can_turn_on(ask, Field::ReturnTokenIds);
    }

    fn add_usage(&mut self, ask: &Ask) {
        let has_options = ask.value(Field::StreamOptions) == Some(&Value::Container(Kind::Object));
        self.adds_usage = (has_options || !ask.has(Field::StreamOptions)) && can_turn_on(ask, Field::IncludeUsage);
        self.hides_usage = match ask.flag(Field::IncludeUsage) {
            _ if !self.adds_usage || self.restreams => Hiding::No,
            Flag::Absent if has_options => Hiding::UnlessImplied,
            _ => Hiding::Yes,
        };
    }

    /// A stored response would keep the messages that we ask for, and show them when it is fetched.
    fn add_to_response(&mut self, ask: &Ask, policy: &ModelPolicy) {
        let stored = match ask.flag(Field::Store) {
            Flag::On | Flag::Invalid => policy.stores_responses.unwrap_or(true),
            Flag::Off | Flag::Null => false,
            // By default vLLM stores nothing. Where a wrong guess would keep a hidden thought, we do not guess.
            Flag::Absent => policy.stores_responses.unwrap_or(ask.has(Field::PreviousResponse) || self.hides_reasoning),
        };
        let kept = stored || ask.is_on(Field::Background);
        self.adds_ids = policy.engine.accepts(Extension::ResponseMessages)
            && policy.wants_ids
            && !kept
            && can_turn_on(ask, Field::ResponseMessages);
    }

    pub(crate) fn hides_anything(&self) -> bool {
        self.adds_ids || self.adds_usage
    }
}

fn can_turn_on(ask: &Ask, field: Field) -> bool {
    matches!(ask.flag(field), Flag::Absent | Flag::Null | Flag::Off)
}
