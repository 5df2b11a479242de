//! What a client asked for, read as vLLM reads it.

use crate::identity::BodyValues;
use crate::json::{ELEMENT, Kind, Scalar, Span};
use crate::learning::PromptSize;
use crate::prefix::PromptRelay;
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
    /// Where vLLM's and SGLang's own APIs have `n`.
    Sampling,
    /// Dynamo's `nvext`, and the list in it that asks for more members in the reply.
    Nvext,
    NvextFields,
    SglextInputIds,
    SglextOutputIds,
    /// Any other field under which a stream would not give the same reply as a whole body.
    Unstreamable,
    /// The prompt has parts that are not in the request, or loses some that are.
    AltersPrompt,
    /// A value that matters only as a name for the record.
    Other,
    /// vLLM's `cache_salt`.
    Salt,

    Tools,
    Embeds,
    // The fields from here on hold text of the prompt: see `is_prompt`.
    /// A conversation, or a text that stands for its one message.
    Messages,
    /// A prompt that no template is applied to: a text, a list of ids, or a list of either.
    Prompt,
    Input,
    Documents,
    ScoredPair,

    // The fields from here on can come any number of times, so they are only measured: see `is_measured_only`.
    Message,
    /// A system prompt outside the conversation.
    System,
    /// Any text in the prompt, or a list or object around some.
    Text,
    /// One prompt of a list, or one id of a prompt.
    PromptPart,
    TokenId,
    EmbedsPart,

    // The fields from here on are no text of a message: see `is_text`.
    Media,
    Role,
    /// One tool's definition, and one member of that.
    Tool,
    ToolPart,
}

/// The fields that the APIs have in the same place.
pub(super) fn common(parent: Field, key: &[u8]) -> Option<Field> {
    Some(match (parent, key) {
        (Field::Root, b"model") => Field::Model,
        (Field::Root, b"stream") => Field::Stream,
        (Field::Root, b"include_reasoning") => Field::IncludeReasoning,
        (Field::Root, b"chat_template_kwargs") => Field::TemplateArguments,
        (Field::Root, b"messages") => Field::Messages,
        (Field::Root, b"system" | b"instructions") => Field::System,
        (Field::Root, b"cache_salt") => Field::Salt,
        (Field::Root, b"prompt") => Field::Prompt,
        (Field::Root, b"tools" | b"functions") => Field::Tools,
        (Field::Root, b"input") => Field::Input,
        (Field::Root, b"documents") => Field::Documents,
        (Field::Root, b"query" | b"text" | b"texts" | b"items" | b"text_2" | b"data_2" | b"suffix") => Field::Text,
        (Field::Root, b"text_1" | b"data_1" | b"queries") => Field::ScoredPair,
        (Field::Root, b"truncate_prompt_tokens" | b"chat_template" | b"conversation") => Field::AltersPrompt,
        (Field::TemplateArguments, b"enable_thinking") => Field::EnableThinking,
        (Field::TemplateArguments, b"thinking") => Field::Thinking,
        (Field::TemplateArguments, b"thinking_mode") => Field::ThinkingMode,
        (Field::TemplateArguments, b"reasoning_effort") => Field::TemplateEffort,
        (Field::Sampling, b"n") => Field::Choices,
        (Field::Messages, ELEMENT) => Field::Message,
        (Field::Prompt | Field::Input, ELEMENT) => Field::PromptPart,
        (Field::PromptPart, ELEMENT) => Field::TokenId,
        (Field::Tools, ELEMENT) => Field::Tool,
        (Field::Tool, _) if key != b"cache_control" => Field::ToolPart,
        (Field::Message, b"role") => Field::Role,
        _ if parent.is_text() => return in_message(key),
        _ => return None,
    })
}

/// Every text in a message is taken to reach the model, except what only labels or signs its parts.
fn in_message(key: &[u8]) -> Option<Field> {
    match key {
        b"type" | b"role" | b"id" | b"call_id" | b"tool_call_id" | b"tool_use_id" | b"status" | b"cache_control" => {
            None
        }
        b"signature" | b"encrypted_content" => None,
        b"image_url" | b"image" | b"images" | b"image_embeds" | b"audio_url" | b"input_audio" | b"video_url" => {
            Some(Field::Media)
        }
        b"source" | b"file" | b"file_data" | b"multimodal_data" => Some(Field::Media),
        _ => Some(Field::Text),
    }
}

impl Field {
    /// Whether a string in this place is measured as a part of the prompt, and not kept.
    pub(crate) fn is_prompt(self) -> bool {
        self as u8 >= Self::Messages as u8
    }

    /// Whether a string in this place is text that reaches the model.
    pub(crate) fn is_text(self) -> bool {
        self.is_prompt() && (self as u8) < Self::Media as u8
    }

    pub(crate) fn is_measured_only(self) -> bool {
        self as u8 >= Self::Message as u8
    }

    /// The fields inside this one, which a repeat of its key replaces with it.
    fn inner(self) -> &'static [Self] {
        match self {
            Self::StreamOptions => &[Self::IncludeUsage, Self::ContinuousUsage],
            Self::Nvext => &[Self::NvextFields],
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
    pub(crate) prompt: PromptSize,
    pub(crate) relay: PromptRelay,
    /// The values that the settings take names from.
    pub(crate) names: BodyValues,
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
        if matches!(field, Field::Unstreamable | Field::Tools) {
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
            enable_thinking: truth(Field::EnableThinking).or(effort.map(|effort| !matches!(effort, "none" | "off"))),
            thinking: truth(Field::Thinking),
            effort: self.text(Field::TemplateEffort).or(effort).map(|effort| effort != "no_think"),
            mode: self.text(Field::ThinkingMode).map(|mode| mode == "enabled"),
        }
    }
}
