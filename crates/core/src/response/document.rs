//! Reads one event or one body as it arrives.

use super::choice::{ChoiceReader, KEPT_CAPACITY};
use super::embedded::Embedded;
use super::held::Held;
use crate::dialect::{Dialect, Facts, FieldSpan, Node, NodeSet, Schema};
use crate::json::{ELEMENT, Kind, Scalar, Span, Step, Walker, extend_within};
use crate::observed::Listener;

/// The most of a model's name, an id or a label that is read.
const MAX_WORD_BYTES: usize = 1536;
/// Room for the named values that are open at once.
const USUAL_DEPTH: usize = 6;

/// One JSON document of a response.
///
/// A stream or a whole body calls [`read`](Self::read) with each piece. Short values go to `facts`, texts and ids to
/// the listener, and the bytes to `held`, from where the caller sends them on. A list that we asked for is `null` in
/// `held` from the start, so it never takes memory and cannot leak. A stream calls [`reset`](Self::reset) between events.
#[derive(Debug)]
pub(crate) struct Document {
    pub(super) held: Held,
    pub(crate) facts: Facts,
    /// Where the first value that we may edit starts.
    pub(super) editable_from: Option<u64>,
    pub(super) hidden: NodeSet,
    schema: Schema,
    thought_labels: &'static [&'static [u8]],
    walker: Walker<Node>,
    state: State,
    /// The named values that are open: where each starts, and where its member does.
    open: Vec<(u64, MemberStart)>,
    next_member: MemberStart,
    /// The hidden list that is being read.
    hiding: Option<Node>,
    /// Within `read`: how many bytes have been read and are yet to be copied to `held`.
    uncopied: usize,
    /// Inside `OutputIdLists`: how many of them have ended.
    id_lists: Option<u64>,
    embedded: Option<Box<Embedded>>,
    /// The short string that is being read.
    word: Vec<u8>,
    choice: ChoiceReader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Reading,
    Complete,
    Invalid,
}

/// A member starts at the comma before it. An object's first member has none, and starts after the brace.
#[derive(Clone, Copy, Debug, Default)]
struct MemberStart {
    at: u64,
    is_first: bool,
}

impl Document {
    /// `schema` is the dialect's `in_event` or `in_body`.
    pub(crate) fn new(dialect: &Dialect, schema: Schema, hidden: NodeSet) -> Self {
        Self {
            held: Held::default(),
            facts: Facts::default(),
            editable_from: None,
            hidden,
            schema,
            thought_labels: dialect.thought_labels,
            walker: Walker::new(Node::Root),
            state: State::Reading,
            open: Vec::with_capacity(USUAL_DEPTH),
            next_member: MemberStart::default(),
            hiding: None,
            uncopied: 0,
            id_lists: None,
            embedded: None,
            word: Vec::new(),
            choice: ChoiceReader::default(),
        }
    }

    /// Starts on the next event.
    pub(super) fn reset(&mut self) {
        self.held.reset(KEPT_CAPACITY);
        self.facts.clear();
        self.walker.reset();
        self.open.clear();
        self.choice.clear();
        self.id_lists = None;
        (self.editable_from, self.state, self.hiding, self.embedded) = (None, State::Reading, None, None);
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

    pub(super) fn held_bytes(&self) -> usize {
        self.held.bytes.len() + self.choice.held_bytes()
    }

    /// A value's bytes, if they have not gone out.
    pub(crate) fn raw(&self, node: Node) -> Option<&[u8]> {
        self.held.get(self.facts.span(node)?)
    }

    /// Reads JSON until it is used up or the document ends, and gives the number of bytes read.
    pub(super) fn read(&mut self, json: &[u8], listener: &mut dyn Listener) -> usize {
        self.held.bytes.reserve(json.len());
        // Each stretch between hidden lists is copied in one go. `visible` is where the current one starts.
        let (mut rest, mut visible) = (json, json);
        while !rest.is_empty() && self.state != State::Invalid {
            let (bytes, step, after) = self.next_step(rest, listener);
            let was_hiding = self.hiding.is_some();
            rest = after;
            if was_hiding {
                visible = rest;
            } else {
                self.uncopied += bytes.len();
            }
            self.take(step, bytes, listener);
            if self.hiding.is_some() && !was_hiding {
                self.copy_from(visible);
                self.held.bytes.extend_from_slice(b"null");
            }
            if matches!(step, Step::End { node: Node::Root, .. }) {
                self.copy_from(visible);
                return json.len() - rest.len();
            }
        }
        self.copy_from(visible);
        self.held.bytes.extend_from_slice(rest);
        json.len()
    }

    /// The rest will not be read. Hands over what there is of the current choice.
    pub(super) fn abandon(&mut self, listener: &mut dyn Listener) {
        self.end_choice(self.choice.index.unwrap_or(self.facts.choices), listener);
    }

    /// The `IdCarrier`, if it has nothing in it but lists that we asked for.
    pub(super) fn carrier_of_hidden_ids(&self) -> Option<&FieldSpan> {
        let carrier = self
            .facts
            .field(Node::IdCarrier)
            .filter(|_| self.hidden.contains(Node::IdCarrier) && !self.facts.has(Node::Unrelated))?;
        let is_inside = |field: &&FieldSpan| (carrier.span.start + 1..carrier.span.end).contains(&field.span.start);
        let mut lists = self.facts.fields.iter().filter(is_inside).filter(|field| field.kind == Kind::Array).peekable();
        (lists.peek().is_some() && lists.all(|list| self.hidden.contains(list.node))).then_some(carrier)
    }

    /// One of an event's `data` lines has ended. To the JSON that is white space, which no string may contain.
    pub(super) fn line_break(&mut self, listener: &mut dyn Listener) {
        let mut rest: &[u8] = b"\n";
        while !rest.is_empty() && self.state == State::Reading {
            let (used, step) = self.walker.next(rest, self.schema);
            rest = rest.split_at(used).1;
            self.take(if matches!(step, Step::Text(..)) { Step::Invalid } else { step }, &[], listener);
        }
    }

    fn copy_from(&mut self, visible: &[u8]) {
        self.held.bytes.extend_from_slice(visible.get(..std::mem::take(&mut self.uncopied)).unwrap_or_default());
    }

    /// The position after the last byte read.
    fn position(&self) -> u64 {
        self.held.end() + self.uncopied as u64
    }

    /// The bytes up to the walker's next step, that step, and the rest of the input.
    fn next_step<'a>(&mut self, input: &'a [u8], listener: &mut dyn Listener) -> (&'a [u8], Step<Node>, &'a [u8]) {
        let run = match self.walker.current() {
            Some(Node::OutputIds) if self.walker.is_after_element() => self.choice.output_id_run(input),
            Some(Node::PromptIds) if self.walker.is_after_element() => self.choice.prompt_id_run(input, listener),
            _ => 0,
        };
        let (used, step) = self.walker.next(input.split_at(run).1, self.schema);
        let (bytes, rest) = input.split_at(run + used);
        (bytes, step, rest)
    }

    /// Inlined, because most steps take less work than a call.
    #[inline(always)]
    fn take(&mut self, step: Step<Node>, bytes: &[u8], listener: &mut dyn Listener) {
        match step {
            Step::More => {}
            Step::Invalid | Step::Begin(Node::Root, Kind::String | Kind::Scalar) => self.state = State::Invalid,
            // Only some APIs answer with a list.
            Step::Begin(Node::Root, Kind::Array) if (self.schema)(Node::Root, ELEMENT).is_none() => {
                self.state = State::Invalid
            }
            Step::Begin(Node::Vendor | Node::ChoiceUsage | Node::VendorUsage, kind)
                if kind != Kind::Object || self.facts.object(Node::Usage).is_some() =>
            {
                self.walker.pass_over()
            }
            Step::Begin(node, kind) => self.begin_value(node, kind),
            Step::Text(node, length) => self.text(node, bytes.split_at(bytes.len().saturating_sub(length)).1, listener),
            Step::Comma => {
                let comma = self.position().saturating_sub(1);
                if self.next_member.is_first {
                    self.facts.extend_first_member(self.next_member.at, comma + 1);
                }
                self.next_member = MemberStart { at: comma, is_first: false };
            }
            Step::End { node, kind, empty } => self.end_value(node, kind, empty, listener),
        }
        self.choice.flush_ids(self.facts.choices, listener);
    }

    fn begin_value(&mut self, node: Node, kind: Kind) {
        let start = self.position();
        self.open.push((start, self.next_member));
        self.word.clear();
        match (node, kind) {
            // A response has one output, however many parts of its text came before these ids.
            (Node::OutputMessages, _) => (self.choice.index, self.choice.ids_follow_text) = (Some(0), true),
            (Node::OutputIdLists, _) => self.id_lists = Some(0),
            (Node::OutputIds, _) if self.id_lists.is_some() => {
                (self.choice.index, self.choice.ids_follow_text) = (self.id_lists, true)
            }
            (Node::IdCarrier, _) => self.choice.ids_follow_text = true,
            (Node::Usage, Kind::Object) => self.facts.forget_other_usage(),
            (Node::InputMessage | Node::OutputMessage, Kind::String) => {
                self.embedded = Some(Box::new(Embedded::new(node)))
            }
            _ => {}
        }
        if matches!(node, Node::Usage | Node::Metrics | Node::Timings) {
            self.editable_from.get_or_insert(start);
        }
        if kind == Kind::Object {
            self.next_member = MemberStart { at: start + 1, is_first: true };
        }
        if kind == Kind::Array && self.hiding.is_none() && self.is_hidden(node) {
            self.hiding = Some(node);
        }
    }

    /// Whether a list that begins here is one that we asked for.
    fn is_hidden(&self, list: Node) -> bool {
        let is_in_carrier = || self.walker.is_inside(Node::IdCarrier);
        self.hidden.contains(list)
            && list != Node::IdCarrier
            && is_in_carrier() == self.hidden.contains(Node::IdCarrier)
    }

    fn text(&mut self, node: Node, text: &[u8], listener: &mut dyn Listener) {
        match (node, &mut self.embedded) {
            (Node::Thought | Node::ThoughtAlias | Node::Answer, _) => {
                self.choice.text(node, text, listener.text_limit())
            }
            (Node::InputMessage | Node::OutputMessage, Some(embedded)) => {
                embedded.read(text, self.schema, &mut |list, id| self.choice.id(list, id, listener))
            }
            _ => extend_within(&mut self.word, text, MAX_WORD_BYTES),
        }
    }

    fn end_value(&mut self, node: Node, kind: Kind, empty: bool, listener: &mut dyn Listener) {
        let (start, member) = self.open.pop().unwrap_or_default();
        let (end, mut scalar) = (self.position(), (kind == Kind::Scalar).then(|| self.walker.scalar()));
        self.next_member = member;
        self.hiding = self.hiding.filter(|hidden| *hidden != node);
        match (node, kind) {
            (Node::TokenId, _) => {
                // A value that is no id still counts as a token.
                let id = scalar.and_then(|scalar| u32::try_from(scalar.count()?).ok()).unwrap_or(u32::MAX);
                return self.choice.id(self.walker.current().unwrap_or(node), Some(id), listener);
            }
            (Node::OutputIds, Kind::Array) if let Some(index) = self.id_lists => {
                self.choice.id(node, None, listener);
                self.end_choice(index, listener);
                self.id_lists = Some(index + 1);
            }
            (Node::OutputIdLists, _) => self.id_lists = None,
            (Node::PromptIds | Node::OutputIds, Kind::Array) => self.choice.id(node, None, listener),
            // A document has many of these, and only what is inside them matters.
            (Node::Vendor, _) => return,
            (Node::Unrelated, _) if scalar == Some(Scalar::Null) => return,
            (Node::CallId | Node::CallingProgram, Kind::String | Kind::Array) if !empty => listener.word(node, &[]),
            (Node::Done, _) => self.choice.finishes |= scalar == Some(Scalar::Bool(true)),
            (Node::Index, _) => self.choice.index = scalar.and_then(|scalar| scalar.count()),
            (Node::ToolCall, Kind::Array | Kind::Object) => self.choice.calls_tool |= !empty,
            (Node::FinishReason, Kind::String) => {
                self.choice.finishes = !self.word.is_empty();
                listener.word(node, &self.word);
            }
            (Node::Label, Kind::String) => self.facts.label.clone_from(&self.word),
            (Node::Model | Node::Id | Node::Status, Kind::String) => listener.word(node, &self.word),
            (_, Kind::String) if node.is_number() => scalar = Some(Scalar::read(&self.word)),
            (Node::Choice, _) => {
                // A choice with no index is known by its place.
                self.facts.index = self.choice.index.unwrap_or(self.facts.choices);
                self.end_choice(self.facts.index, listener);
                self.facts.choices += 1;
            }
            (Node::Part, _) => self.end_choice(0, listener),
            // Texts and ids outside any choice belong to the first, unless the document has an index of its own.
            (Node::Root, _) => {
                self.facts.index = self.choice.index.filter(|_| self.facts.choices == 0).unwrap_or(self.facts.index);
                self.end_choice(self.choice.index.unwrap_or(0), listener);
                self.state = State::Complete;
            }
            _ => {}
        }
        self.facts.add(FieldSpan { node, kind, span: Span { start, end, empty }, scalar, member: member.at..end });
    }

    fn end_choice(&mut self, index: u64, listener: &mut dyn Listener) {
        // A label can come after the text that it marks as a thought, so it is only looked at now.
        let is_thought = self.thought_labels.contains(&self.facts.label.as_slice());
        let (has_thought, has_answer) = self.choice.end(index, is_thought, listener);
        self.facts.has_thought |= has_thought;
        self.facts.has_answer |= has_answer;
    }
}
