//! `restream`: puts the stream that we asked for together into the one reply that the client asked for.

use std::io::Write;

use super::document::Document;
use crate::dialect::{Assembly, Dialect, Node, NodeSet};
use crate::json::Edits;
use crate::sse::Events;

const BROKEN: &[u8] =
    br#"{"error":{"message":"The engine's response ended before its answer did.","type":"server_error","param":null,"code":502}}"#;
const MIXED: &[u8] = br#"{"error":{"message":"The engine sent several choices in one event. Turn restream off.","type":"server_error","param":null,"code":502}}"#;
pub(super) const TOO_LARGE: &[u8] = br#"{"error":{"message":"The answer is larger than limits.held_bytes_total. Ask for a stream.","type":"server_error","param":null,"code":502}}"#;

/// Reads the stream as a client would get it, so the accounting is already in it. It holds the answer's text.
#[derive(Debug)]
pub(super) struct Assembler {
    events: Events,
    reply: Reply,
}

#[derive(Debug)]
struct Reply {
    assembly: Assembly,
    document: Document,
    /// In order of index.
    choices: Vec<(u64, Choice)>,
    /// How much memory `choices` take.
    held_bytes: usize,
    /// The last chunk, which has everything of the reply but its choices.
    last_chunk: Vec<u8>,
    error: Option<(u16, Vec<u8>)>,
}

/// Text is kept escaped, and reasons as the JSON that they came as.
#[derive(Debug, Default)]
struct Choice {
    texts: [Vec<u8>; 3],
    finish_reason: Option<Vec<u8>>,
    stop_reason: Option<Vec<u8>>,
}

impl Assembler {
    pub(super) fn new(dialect: &Dialect) -> Option<Self> {
        let (assembly, document) = (dialect.assembly?, Document::new(dialect, dialect.in_event, NodeSet::default()));
        Some(Self {
            events: Events::default(),
            reply: Reply {
                assembly,
                document,
                choices: Vec::new(),
                held_bytes: 0,
                last_chunk: Vec::new(),
                error: None,
            },
        })
    }

    pub(super) fn feed(&mut self, stream: &[u8]) {
        self.events.feed(stream, &mut |data| self.reply.add(data));
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.events.held_bytes() + self.reply.held_bytes
    }

    /// Writes the reply, and gives its status if that is an error.
    pub(super) fn finish(mut self, is_whole: bool, out: &mut Vec<u8>) -> Option<u16> {
        self.events.end(&mut |data| self.reply.add(data));
        let error = self.reply.error.take();
        let is_whole = is_whole && self.reply.choices.iter().all(|(_, choice)| choice.finish_reason.is_some());
        if error.is_none() && is_whole && self.reply.write(out).is_some() {
            return None;
        }
        let (status, body) = error.unwrap_or((502, BROKEN.to_vec()));
        out.extend_from_slice(&body);
        Some(status)
    }
}

impl Reply {
    fn add(&mut self, data: &[u8]) {
        if !self.document.read_all(data, &mut ()) {
            return;
        }
        let (document, facts) = (&self.document, &self.document.facts);
        if facts.is_error() {
            let status = facts.count(Node::ErrorCode).filter(|code| (400..600).contains(code));
            self.error.get_or_insert((status.map_or(500, |code| code as u16), data.to_vec()));
        } else if facts.choices > 1 {
            // Only the last choice's text is at hand, and half an answer must not pass for a whole one.
            self.error.get_or_insert((502, MIXED.to_vec()));
        } else if facts.has(Node::Choices) {
            data.clone_into(&mut self.last_chunk);
        }
        if facts.choices == 0 {
            return;
        }
        let place = self.choices.binary_search_by_key(&facts.index, |(index, _)| *index).unwrap_or_else(|place| {
            self.choices.insert(place, (facts.index, Choice::default()));
            self.held_bytes += size_of::<(u64, Choice)>();
            place
        });
        let Some((_, choice)) = self.choices.get_mut(place) else { return };
        for (node, text) in Assembly::TEXTS.into_iter().zip(&mut choice.texts) {
            if let Some([b'"', inside @ .., b'"']) = document.raw(node) {
                text.extend_from_slice(inside);
                self.held_bytes += inside.len();
            }
        }
        if facts.finishes() {
            choice.finish_reason = document.raw(Node::FinishReason).map(<[u8]>::to_vec);
            choice.stop_reason = document.raw(Node::StopReason).map(<[u8]>::to_vec);
        }
    }

    fn write(&mut self, out: &mut Vec<u8>) -> Option<()> {
        self.document.read_all(&self.last_chunk, &mut ());
        let (facts, mut edits) = (&self.document.facts, Edits::default());
        let mut choices = vec![b'['];
        for (index, choice) in &self.choices {
            let comma = if choices.len() > 1 { "," } else { "" };
            write!(choices, r#"{comma}{{"index":{index},"#).ok()?;
            (self.assembly.write_texts)(&choice.texts, &mut choices);
            choice.write_reasons(&mut choices);
        }
        choices.push(b']');
        edits.replace_raw(facts.span(Node::Choices)?, &choices);
        if let Some(label) = self.assembly.label {
            edits.set_raw(facts.object(Node::Root)?, "object", facts.span(Node::Label), label.as_bytes());
        }
        self.document.held.emit(&mut edits, out);
        Some(())
    }
}

impl Choice {
    fn write_reasons(&self, out: &mut Vec<u8>) {
        let mut put = |parts: &[&[u8]]| parts.iter().for_each(|part| out.extend_from_slice(part));
        put(&[br#","logprobs":null,"finish_reason":"#, self.finish_reason.as_deref().unwrap_or(b"null")]);
        if let Some(reason) = &self.stop_reason {
            put(&[br#","stop_reason":"#, reason]);
        }
        put(&[b"}"]);
    }
}
