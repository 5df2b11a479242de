//! What a client asked for, read as vLLM reads it.

use crate::json::{Kind, Scalar, Span};
use crate::rules::reasoning::Switches;
use crate::skip::Skip;

/// Gives a request's value its role, from its parent's role and its key. `None` passes over the value.
pub(crate) type FieldSchema = fn(Field, &[u8]) -> Option<Field>;

/// The role of a value in a request. Each dialect maps its own keys to these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Root,
    Model,
    Stream,
    StreamOptions,
    IncludeUsage,
    ContinuousUsage,
    ReturnTokenIds,
    ResponseMessages,
    Store,
    Background,
    PreviousResponse,
    Choices,
    Echo,
    IncludeReasoning,
    ContinueFinalMessage,
    TimingsPerToken,
    TemplateArguments,
    EnableThinking,
    Thinking,
    ThinkingMode,
    TemplateEffort,
    Effort,
    ReasoningOptions,
    Format,
    Messages,
    Prompt,
    /// One prompt of a list, or one id of a prompt.
    PromptPart,
    Embeds,
    EmbedsPart,
    Input,
    Documents,
    ScoredPair,
    /// Any other field under which a stream would not give the same reply as a whole body.
    Unstreamable,
}

/// The fields that all APIs have in the same place.
pub(super) fn common(parent: Field, key: &[u8]) -> Option<Field> {
    Some(match (parent, key) {
        (Field::Root, b"model") => Field::Model,
        (Field::Root, b"stream") => Field::Stream,
        (Field::Root, b"include_reasoning") => Field::IncludeReasoning,
        (Field::Root, b"chat_template_kwargs") => Field::TemplateArguments,
        (Field::TemplateArguments, b"enable_thinking") => Field::EnableThinking,
        (Field::TemplateArguments, b"thinking") => Field::Thinking,
        (Field::TemplateArguments, b"thinking_mode") => Field::ThinkingMode,
        (Field::TemplateArguments, b"reasoning_effort") => Field::TemplateEffort,
        _ => return None,
    })
}

impl Field {
    /// The fields inside this one, which a repeat of its key replaces with it.
    fn inner(self) -> &'static [Self] {
        match self {
            Self::StreamOptions => &[Self::IncludeUsage, Self::ContinuousUsage],
            Self::ReasoningOptions => &[Self::Effort],
            Self::TemplateArguments => {
                &[Self::EnableThinking, Self::Thinking, Self::ThinkingMode, Self::TemplateEffort]
            }
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Scalar(Scalar),
    /// The start of the text.
    Text(String),
    Container(Kind),
}

/// A field that the engine reads as a boolean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flag {
    Absent,
    Null,
    On,
    Off,
    /// The engine will refuse the request, so we leave the field alone.
    Invalid,
}

/// The named values of one request. Its reader fills this in, and its dialect makes a plan from it.
#[derive(Debug, Default)]
pub(crate) struct RequestFields {
    /// The last value of each field, and where it is.
    fields: Vec<(Field, Value, Span)>,
    /// How many texts or lists of ids are in a list under `prompt`, and how many tensors under `prompt_embeds`.
    pub(crate) listed_prompts: u64,
    pub(crate) listed_embeds: u64,
    /// Why a member that we may have to change has already been forwarded, if one has.
    pub(crate) spilled: Option<Skip>,
    /// Whether any `Unstreamable` field is in use.
    pub(super) unstreamable: bool,
}

impl RequestFields {
    /// A value of `field` begins: an earlier one no longer counts.
    pub(crate) fn forget(&mut self, field: Field) {
        self.fields.retain(|(known, ..)| *known != field && !field.inner().contains(known));
    }

    pub(crate) fn set(&mut self, field: Field, value: Value, span: Span) {
        if field == Field::Unstreamable {
            // A `logprobs` of 0 is in use: it asks for the logprob of the chosen token.
            self.unstreamable |= !span.empty && !matches!(value, Value::Scalar(Scalar::Null | Scalar::Bool(false)));
        }
        self.fields.push((field, value, span));
    }

    pub(super) fn value(&self, field: Field) -> Option<&Value> {
        self.fields.iter().find(|(known, ..)| *known == field).map(|(_, value, _)| value)
    }

    pub(crate) fn span(&self, field: Field) -> Option<Span> {
        self.fields.iter().find(|(known, ..)| *known == field).map(|(.., span)| *span)
    }

    pub(super) fn text(&self, field: Field) -> Option<&str> {
        match self.value(field)? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn has(&self, field: Field) -> bool {
        !matches!(self.flag(field), Flag::Absent | Flag::Null)
    }

    /// Reads a boolean as Pydantic, and so vLLM, does.
    pub(crate) fn flag(&self, field: Field) -> Flag {
        let among = |text: &str, words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        match self.value(field) {
            None => Flag::Absent,
            Some(Value::Scalar(Scalar::Null)) => Flag::Null,
            Some(Value::Scalar(Scalar::Bool(true) | Scalar::Number(1.0))) => Flag::On,
            Some(Value::Scalar(Scalar::Bool(false) | Scalar::Number(0.0))) => Flag::Off,
            Some(Value::Text(text)) if among(text, ["true", "t", "yes", "y", "on", "1"]) => Flag::On,
            Some(Value::Text(text)) if among(text, ["false", "f", "no", "n", "off", "0"]) => Flag::Off,
            Some(_) => Flag::Invalid,
        }
    }

    pub(super) fn is_unused(&self, field: Field) -> bool {
        matches!(self.flag(field), Flag::Absent | Flag::Null | Flag::Off)
    }

    pub(super) fn is_on(&self, field: Field) -> bool {
        self.flag(field) == Flag::On
    }

    pub(crate) fn model(&self) -> Option<&str> {
        self.text(Field::Model).filter(|name| !name.is_empty())
    }

    pub(super) fn choices_per_prompt(&self) -> u64 {
        let count = match self.value(Field::Choices) {
            Some(Value::Scalar(scalar)) => scalar.count(),
            Some(Value::Text(text)) => Scalar::read(text.trim().as_bytes()).count(),
            _ => None,
        };
        count.unwrap_or(1).max(1)
    }

    /// How many prompts a text completion has. Either field may hold one prompt or a list of them.
    pub(super) fn prompts(&self) -> u64 {
        let count = |field, listed: u64| if self.has(field) { listed.max(1) } else { 0 };
        (count(Field::Prompt, self.listed_prompts) + count(Field::Embeds, self.listed_embeds)).max(1)
    }

    /// The ways in which the request turns thinking on or off.
    pub(super) fn switches(&self) -> Switches {
        // Template arguments reach Python unconverted, where any text but the empty one is true.
        let truth = |field| match self.value(field)? {
            Value::Scalar(Scalar::Null) => None,
            Value::Text(text) => Some(!text.is_empty()),
            _ => Some(self.flag(field) != Flag::Off),
        };
        let effort = self.text(Field::Effort);
        Switches {
            enable_thinking: truth(Field::EnableThinking).or(effort.map(|effort| effort != "none")),
            thinking: truth(Field::Thinking),
            effort: self.text(Field::TemplateEffort).or(effort).map(|effort| effort != "no_think"),
            mode: self.text(Field::ThinkingMode).map(|mode| mode == "enabled"),
        }
    }
}
