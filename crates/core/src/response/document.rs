//! Reads one event or one body as it arrives. Ids that we asked for are counted and never kept.

use super::embedded::Embedded;
use crate::account::{Listener, Output};
use crate::dialect::{Facts, Node, Spot};
use crate::json::{Edits, Kind, Span, Step, Walker, extend_within, read_run, skip_run};

/// Output ids are passed on in batches of about this many, or of 64 times as many while their choice is unknown.
const ID_BATCH: usize = 1024;
/// The most of a model's name, an id or a type that is read.
const MAX_WORD_BYTES: usize = 1536;
/// A buffer that grew past this for one large event is given back afterwards.
const KEPT_CAPACITY: usize = 4096;
/// Room for the named values that are open at once.
const USUAL_DEPTH: usize = 6;

pub(super) type Schema = fn(Node, &[u8]) -> Option<Node>;

#[derive(Debug)]
pub(crate) struct Document {
    /// The bytes that have not gone out, with `null` where hidden values were.
    pub(super) bytes: Vec<u8>,
    /// How many bytes have gone out. Spans count from the first of those.
    pub(super) offset: u64,
    pub(crate) facts: Facts,
    /// Where the first value that we may edit starts.
    pub(super) editable_from: Option<u64>,
    schema: Schema,
    hidden: &'static [Node],
    walker: Walker<Node>,
    state: State,
    /// The named values that are open: where each starts, and where its member does.
    open: Vec<(u64, Lead)>,
    lead: Lead,
    hiding: Option<Node>,
    /// Within `read`: how many bytes have been read, and are yet to be added to `bytes`.
    uncopied: usize,
    embedded: Option<Box<Embedded>>,
    word: Vec<u8>,
    prompt_ids: u64,
    choice: Choice,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Reading,
    Complete,
    Invalid,
}

/// Where the next member starts.
#[derive(Clone, Copy, Debug, Default)]
struct Lead {
    at: u64,
    first: bool,
}

/// What has been read of the current choice.
#[derive(Debug, Default)]
struct Choice {
    index: Option<u64>,
    ids: Vec<u32>,
    has_ids: bool,
    thought: Vec<u8>,
    /// Some engines send a thought under both of its names. The first one counts.
    thought_node: Option<Node>,
    answer: Vec<u8>,
    calls_tool: bool,
    finishes: bool,
}

impl Document {
    pub(crate) fn new(schema: Schema, hidden: &'static [Node]) -> Self {
        Self {
            bytes: Vec::new(),
            offset: 0,
            facts: Facts::default(),
            editable_from: None,
            schema,
            hidden,
            walker: Walker::new(Node::Root),
            state: State::Reading,
            open: Vec::with_capacity(USUAL_DEPTH),
            lead: Lead::default(),
            hiding: None,
            uncopied: 0,
            embedded: None,
            word: Vec::new(),
            prompt_ids: 0,
            choice: Choice::default(),
        }
    }

    /// Starts on the next event.
    pub(super) fn reset(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_CAPACITY);
        self.facts.clear();
        self.walker.reset();
        self.open.clear();
        self.choice.clear();
        (self.offset, self.editable_from, self.state, self.hiding, self.embedded) =
            (0, None, State::Reading, None, None);
    }

    /// Reads a document that is all there, and says whether it is a JSON object.
    pub(crate) fn read_all(&mut self, mut json: &[u8], listener: &mut dyn Listener) -> bool {
        self.reset();
        while !json.is_empty() {
            json = json.split_at(self.read(json, listener)).1;
        }
        self.is_complete()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.state == State::Complete
    }

    pub(super) fn is_invalid(&self) -> bool {
        self.state == State::Invalid
    }

    pub(super) fn hides(&self, node: Node) -> bool {
        self.hidden.contains(&node)
    }

    /// The position after the last byte.
    pub(super) fn end(&self) -> u64 {
        self.offset + (self.bytes.len() + self.uncopied) as u64
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.bytes.len() + self.choice.thought.len() + self.choice.answer.len()
    }

    /// A value's bytes, if they have not gone out.
    pub(crate) fn raw(&self, node: Node) -> Option<&[u8]> {
        let place = |position: u64| usize::try_from(position.checked_sub(self.offset)?).ok();
        let span = self.facts.span(node)?;
        self.bytes.get(place(span.start)?..place(span.end)?)
    }

    /// Sends the bytes before `position` out unedited.
    pub(super) fn flush_to(&mut self, position: u64, out: &mut Vec<u8>) {
        let length = usize::try_from(position.saturating_sub(self.offset)).unwrap_or(usize::MAX).min(self.bytes.len());
        out.extend_from_slice(self.bytes.drain(..length).as_slice());
        self.offset += length as u64;
    }

    /// Sends all bytes out, with `edits` made.
    pub(super) fn emit(&mut self, edits: &mut Edits, out: &mut Vec<u8>) {
        edits.apply(&self.bytes, self.offset, out);
        self.offset = self.end();
        self.bytes.clear();
    }

    /// Reads JSON until it is used up or the document ends, and gives the number of bytes read.
    pub(super) fn read(&mut self, json: &[u8], listener: &mut dyn Listener) -> usize {
        self.bytes.reserve(json.len());
        // Bytes are copied in one go from where they are `shown` again, not step by step.
        let (mut rest, mut shown) = (json, json);
        while !rest.is_empty() && self.state != State::Invalid {
            let (bytes, step, after) = self.step(rest, listener);
            let was_hiding = self.hiding.is_some();
            rest = after;
            if was_hiding {
                shown = rest;
            } else {
                self.uncopied += bytes.len();
            }
            self.take(step, bytes, listener);
            if self.hiding.is_some() && !was_hiding {
                self.copy_from(shown);
                self.bytes.extend_from_slice(b"null");
            }
            if matches!(step, Step::End { node: Node::Root, .. }) {
                self.copy_from(shown);
                return json.len() - rest.len();
            }
        }
        self.copy_from(shown);
        self.bytes.extend_from_slice(rest);
        json.len()
    }

    fn copy_from(&mut self, shown: &[u8]) {
        self.bytes.extend_from_slice(shown.get(..std::mem::take(&mut self.uncopied)).unwrap_or_default());
    }

    /// The end of one of an event's `data` lines is white space to the JSON.
    pub(super) fn line_break(&mut self, listener: &mut dyn Listener) {
        let mut rest: &[u8] = b"\n";
        while !rest.is_empty() && self.state == State::Reading {
            let (used, step) = self.walker.next(rest, self.schema);
            rest = rest.split_at(used).1;
            self.take(if matches!(step, Step::Text(..)) { Step::Invalid } else { step }, &[], listener);
        }
    }

    fn step<'a>(&mut self, input: &'a [u8], listener: &mut dyn Listener) -> (&'a [u8], Step<Node>, &'a [u8]) {
        let run = match self.walker.current() {
            Some(Node::OutputIds) if self.walker.is_after_element() => {
                // An id takes about five bytes.
                self.choice.ids.reserve((input.len() / 5).min(ID_BATCH));
                read_run(input, &mut self.choice.ids)
            }
            Some(Node::PromptIds) if self.walker.is_after_element() => self.prompt_run(input, listener),
            _ => 0,
        };
        let (used, step) = self.walker.next(input.split_at(run).1, self.schema);
        let (bytes, rest) = input.split_at(run + used);
        (bytes, step, rest)
    }

    #[inline(never)]
    fn prompt_run(&mut self, input: &[u8], listener: &mut dyn Listener) -> usize {
        let (passed, unread) = listener.last_prompt_ids_needed().map_or((0, 0), |needed| skip_run(input, needed));
        // The list is borrowed: a choice's own ids may already be in it.
        let (before, list) = (self.choice.ids.len(), &mut self.choice.ids);
        let run = passed + read_run(input.split_at(passed).1, list);
        self.prompt_ids += unread + (list.len() - before) as u64;
        listener.prompt_ids(list.drain(before..).as_slice());
        run
    }

    /// Inlined, because most steps take less work than a call.
    #[inline(always)]
    fn take(&mut self, step: Step<Node>, bytes: &[u8], listener: &mut dyn Listener) {
        match step {
            Step::More => {}
            Step::Invalid | Step::Begin(Node::Root, Kind::Array | Kind::String | Kind::Scalar) => {
                self.state = State::Invalid
            }
            Step::Begin(node, kind) => self.begin(node, kind),
            Step::Text(node, length) => self.text(node, bytes.split_at(bytes.len().saturating_sub(length)).1, listener),
            Step::Comma => {
                let comma = self.end().saturating_sub(1);
                let before = self
                    .facts
                    .spots
                    .last_mut()
                    .filter(|spot| spot.first && self.lead.first && spot.lead == self.lead.at);
                if let Some(first_member) = before {
                    first_member.trail = comma + 1;
                }
                self.lead = Lead { at: comma, first: false };
            }
            Step::End { node, kind, empty } => self.finish(node, kind, empty, listener),
        }
        if self.choice.ids.len() >= if self.choice.index.is_some() { ID_BATCH } else { ID_BATCH * 64 } {
            listener.output(Output { index: self.index(), ids: Some(&self.choice.ids), ..Output::default() });
            self.choice.ids.clear();
        }
    }

    fn begin(&mut self, node: Node, kind: Kind) {
        let start = self.end();
        self.open.push((start, self.lead));
        self.word.clear();
        match (node, kind) {
            (Node::PromptIds, _) => self.prompt_ids = 0,
            // A response has one output, however many parts of its text came before these ids.
            (Node::OutputMessages, _) => self.choice.index = Some(0),
            (Node::Usage | Node::Metrics | Node::Timings, _) => self.editable_from = self.editable_from.or(Some(start)),
            (Node::InputMessage | Node::OutputMessage, Kind::String) => {
                self.embedded = Some(Box::new(Embedded::new(node)))
            }
            _ => {}
        }
        if kind == Kind::Object {
            self.lead = Lead { at: start + 1, first: true };
        }
        if kind == Kind::Array && self.hiding.is_none() && self.hides(node) {
            self.hiding = Some(node);
        }
    }

    fn text(&mut self, node: Node, text: &[u8], listener: &mut dyn Listener) {
        match node {
            Node::Thought | Node::ThoughtAlias if *self.choice.thought_node.get_or_insert(node) == node => {
                extend_within(&mut self.choice.thought, text, listener.text_limit());
            }
            Node::Answer => extend_within(&mut self.choice.answer, text, listener.text_limit()),
            Node::Model | Node::Id | Node::Label | Node::Seconds => extend_within(&mut self.word, text, MAX_WORD_BYTES),
            Node::InputMessage | Node::OutputMessage => {
                if let Some(mut embedded) = self.embedded.take() {
                    embedded.read(text, self.schema, &mut |list, id| self.id(list, id, listener));
                    self.embedded = Some(embedded);
                }
            }
            _ => {}
        }
    }

    /// One id of a list, or with `None` the end of the list.
    fn id(&mut self, list: Node, id: Option<u32>, listener: &mut dyn Listener) {
        match (list, id) {
            (Node::PromptIds, Some(id)) => {
                self.prompt_ids += 1;
                listener.prompt_ids(&[id]);
            }
            (Node::PromptIds, None) => {
                listener.prompt_end(self.choice.index.unwrap_or(0), std::mem::take(&mut self.prompt_ids))
            }
            (_, Some(id)) => self.choice.ids.push(id),
            (_, None) => self.choice.has_ids = true,
        }
    }

    fn finish(&mut self, node: Node, kind: Kind, empty: bool, listener: &mut dyn Listener) {
        let (start, lead) = self.open.pop().unwrap_or_default();
        let (end, mut scalar) = (self.end(), (kind == Kind::Scalar).then(|| self.walker.scalar()));
        self.lead = lead;
        self.hiding = self.hiding.filter(|hidden| *hidden != node);
        match (node, kind) {
            (Node::TokenId, _) => {
                let id = scalar.and_then(|scalar| u32::try_from(scalar.count()?).ok());
                return self.id(self.walker.current().unwrap_or(node), Some(id.unwrap_or(u32::MAX)), listener);
            }
            (Node::PromptIds | Node::OutputIds, Kind::Array) => self.id(node, None, listener),
            (Node::Index, _) => self.choice.index = scalar.and_then(|scalar| scalar.count()),
            (Node::ToolCall, Kind::Array) => self.choice.calls_tool |= !empty,
            (Node::FinishReason, Kind::String) => self.choice.finishes = end - start > 2,
            (Node::Label, Kind::String) => self.facts.label.clone_from(&self.word),
            (Node::Model | Node::Id, Kind::String) => listener.word(node, &self.word),
            // vLLM gives a duration as a string.
            (Node::Seconds, Kind::String) => scalar = Some(crate::json::Scalar::read(&self.word)),
            (Node::Choice, _) => {
                self.facts.index = self.index();
                self.commit(listener);
                self.facts.choices += 1;
            }
            (Node::Root, _) => {
                self.choice.index = Some(0);
                self.commit(listener);
                self.state = State::Complete;
            }
            _ => {}
        }
        self.facts.add(Spot {
            node,
            kind,
            span: Span { start, end, empty },
            scalar,
            lead: lead.at,
            trail: end,
            first: lead.first,
        });
    }

    /// A choice with no index is known by its place.
    fn index(&self) -> u64 {
        self.choice.index.unwrap_or(self.facts.choices)
    }

    fn commit(&mut self, listener: &mut dyn Listener) {
        let Choice { ids, has_ids, thought, answer, calls_tool, finishes, .. } = &self.choice;
        // On Responses, only the type tells a thought from an answer, and it comes after the text.
        let is_thought = matches!(self.facts.label.as_slice(), b"reasoning_text" | b"response.reasoning_text.delta");
        let (thought, answer) = if is_thought { (answer, thought) } else { (thought, answer) };
        self.facts.has_thought |= !thought.is_empty();
        self.facts.has_answer |= !answer.is_empty();
        let ids = has_ids.then_some(ids.as_slice());
        listener.output(Output {
            index: self.index(),
            ids,
            thought,
            answer,
            calls_tool: *calls_tool,
            finishes: *finishes,
        });
        self.choice.clear();
    }
}

impl Choice {
    fn clear(&mut self) {
        for text in [&mut self.thought, &mut self.answer] {
            text.clear();
            text.shrink_to(KEPT_CAPACITY);
        }
        self.ids.clear();
        self.ids.shrink_to(ID_BATCH);
        (self.index, self.thought_node) = (None, None);
        (self.has_ids, self.calls_tool, self.finishes) = (false, false, false);
    }
}
