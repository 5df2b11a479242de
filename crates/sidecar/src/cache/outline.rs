//! A prompt's parts as hashes, and the first of them in which two prompts differ.

use std::fmt;

use toktally_core::internal::Piece;

use super::digest::{Digest, Part};

/// Later messages are not compared.
const MAX_MESSAGES: usize = 4096;
/// Beyond this many texts, one that is added to the last message counts as a change.
const MAX_TEXTS: usize = 4 * MAX_MESSAGES;
/// Claude Code opens its system prompt with this line. It may change with each request, and vLLM takes it out.
const BILLING_HEADER: &[u8] = b"x-anthropic-billing-header";

#[derive(Default)]
pub(super) struct Outline {
    pub(super) tools: Part,
    system: Part,
    pub(super) messages: Vec<Part>,
    /// For each text of each message: the message's place, and the message up to that text's end.
    text_ends: Vec<(usize, Part)>,
    /// How many of the first messages are system prompts.
    system_messages: usize,
    /// Prompts with the same token ids share no cache if their salt or their media differ.
    pub(super) salt: Part,
    pub(super) media: Part,
}

/// A record's `prompt_change`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    None,
    Tools,
    System,
    Message(usize),
    Template,
}

impl Outline {
    /// The system prompt, wherever the request has it.
    pub(super) fn whole_system(&self) -> Part {
        self.messages[..self.system_messages].iter().fold(self.system, |whole, part| whole.then(*part))
    }

    /// The first message that is no system prompt.
    pub(super) fn opening(&self) -> Option<Part> {
        self.messages.get(self.system_messages).copied()
    }

    /// Before the outline is stored: the next request is compared only with its last text, so the others can go.
    pub(super) fn shrink(&mut self) {
        self.text_ends = Vec::from_iter(self.text_ends.pop());
    }

    /// What has changed since `earlier`, and the share of that one's text which comes before the change.
    pub(super) fn compare(&self, earlier: &Self) -> (Change, f64) {
        // Templates differ in whether the tools or the system prompt come first, so a change of either may spare nothing.
        if self.tools != earlier.tools {
            return (Change::Tools, 0.0);
        } else if self.whole_system() != earlier.whole_system() {
            return (Change::System, 0.0);
        }
        let same = self.messages.iter().zip(&earlier.messages).take_while(|(one, other)| one == other).count();
        let bytes = |messages: &[Part]| {
            messages.iter().chain([&earlier.tools, &earlier.system]).map(|part| part.bytes).sum::<u64>() as f64
        };
        // Claude Code adds a reminder as a further text of the last message, which only adds to the prompt.
        let extends_last = same + 1 == earlier.messages.len()
            && earlier.text_ends.last().is_some_and(|end| end.0 == same && self.text_ends.contains(end));
        let is_edited = same < self.messages.len().min(earlier.messages.len()) && !extends_last;
        let share = bytes(&earlier.messages[..same]) / bytes(&earlier.messages).max(1.0);
        (if is_edited { Change::Message(same) } else { Change::None }, share)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Tools => f.write_str("tools"),
            Self::System => f.write_str("system"),
            Self::Message(place) => write!(f, "message {place}"),
            Self::Template => f.write_str("template"),
        }
    }
}

/// Takes each [`Piece`] of a request with `read`, and then gives its outline with `finish`.
#[derive(Default)]
pub(super) struct OutlineReader {
    pub(super) skips_billing_header: bool,
    outline: Outline,
    inside: Inside,
    /// A message's texts are joined, since clients switch between a string and a list of one text.
    text: Digest,
    role: Digest,
    tools: Digest,
    salt: Digest,
    media: Digest,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Inside {
    #[default]
    Nothing,
    System,
    Message,
}

impl OutlineReader {
    pub(super) fn read(&mut self, piece: Piece<'_>) {
        match (piece, self.inside) {
            (Piece::Tools(bytes), _) => self.tools.add(bytes),
            (Piece::Salt(bytes), _) => self.salt.add(bytes),
            (Piece::SystemBegins, _) => self.inside = Inside::System,
            (Piece::MessageBegins, _) if self.outline.messages.len() < MAX_MESSAGES => self.inside = Inside::Message,
            (Piece::Media(bytes), inside) => {
                self.media.add(bytes);
                if inside != Inside::Nothing {
                    self.text.add(bytes);
                }
            }
            (_, Inside::Nothing) | (Piece::MessageBegins, _) => {}
            (Piece::TextEnds, Inside::Message) => self.end_message_text(),
            (Piece::Text(bytes), _) => self.text.add(bytes),
            (Piece::Role(bytes), _) => self.role.add(bytes),
            (Piece::TextEnds | Piece::PartEnds, Inside::System) => self.end_system_text(),
            (Piece::PartEnds, Inside::Message) => self.end_message(),
        }
        if matches!(piece, Piece::PartEnds) {
            self.inside = Inside::Nothing;
        }
    }

    pub(super) fn finish(mut self) -> Outline {
        self.outline.messages.shrink_to_fit();
        Outline { tools: self.tools.take(), salt: self.salt.take(), media: self.media.take(), ..self.outline }
    }

    fn end_system_text(&mut self) {
        let is_skipped = self.skips_billing_header && self.text.starts_with(BILLING_HEADER);
        let text = self.text.take();
        if !is_skipped {
            self.outline.system = self.outline.system.then(text);
        }
    }

    fn end_message_text(&mut self) {
        let Outline { messages, text_ends, .. } = &mut self.outline;
        if text_ends.len() < MAX_TEXTS {
            text_ends.push((messages.len(), self.text.trimmed()));
        }
    }

    fn end_message(&mut self) {
        let Outline { messages, system_messages, .. } = &mut self.outline;
        let is_system = self.role.starts_with(b"system") || self.role.starts_with(b"developer");
        *system_messages += usize::from(is_system && *system_messages == messages.len());
        messages.push(self.role.take().then(self.text.take()));
    }
}
