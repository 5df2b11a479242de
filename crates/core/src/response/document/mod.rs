//! Reads one event or one body as it arrives.

mod reading;

use super::choice::{ChoiceReader, KEPT_CAPACITY};
use super::embedded::Embedded;
use super::held::Held;
use super::holes::{HoleKind, Holes, OutputPlaces};
use crate::dialect::{Dialect, Facts, FieldSpan, Node, NodeSet, Schema};
use crate::identity::MAX_ESCAPED_LABEL_BYTES;
use crate::json::{ELEMENT, Kind, Scalar, Scanner, Span, extend_within};
use crate::observed::Listener;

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
    pub(super) holes: Holes,
    schema: Schema,
    thought_labels: &'static [&'static [u8]],
    scanner: Scanner,
    state: State,
    /// The named values that are open, outermost first.
    open: Vec<Open>,
    next_member: MemberStart,
    /// The hidden list that is being read.
    hiding: Option<Node>,
    /// The kind and the start of the value that is being passed over.
    unread: (Kind, u64),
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

#[derive(Clone, Copy, Debug)]
struct Open {
    node: Node,
    start: u64,
    member: MemberStart,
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
            holes: Holes::default(),
            schema,
            thought_labels: dialect.thought_labels,
            scanner: Scanner::default(),
            state: State::Reading,
            open: Vec::with_capacity(USUAL_DEPTH),
            next_member: MemberStart::default(),
            hiding: None,
            unread: (Kind::Scalar, 0),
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
        self.scanner.reset();
        self.open.clear();
        self.choice.clear();
        self.id_lists = None;
        (self.editable_from, self.state, self.hiding, self.embedded) = (None, State::Reading, None, None);
    }

    /// Reads a document that is all there, and says whether it is a JSON object.
    pub(crate) fn read_all(&mut self, mut json: &[u8], listener: &mut dyn Listener) -> bool {
        self.reset();
        self.holes.begin();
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

    /// The rest will not be read. Hands over what there is of the current choice.
    pub(super) fn abandon(&mut self, listener: &mut dyn Listener) {
        self.end_choice(self.choice.index.unwrap_or(self.facts.choices), listener);
    }

    /// The role of a value that begins here, if it is to be read.
    #[inline(always)]
    fn name(&mut self, key: &[u8], kind: Kind) -> Option<Node> {
        let Some(parent) = self.open.last() else {
            // Only some APIs answer with a list.
            if kind == Kind::Object || (kind == Kind::Array && (self.schema)(Node::Root, ELEMENT).is_some()) {
                return Some(Node::Root);
            }
            self.state = State::Invalid;
            return None;
        };
        (self.schema)(parent.node, key).filter(|node| {
            !matches!(node, Node::Vendor | Node::ChoiceUsage | Node::VendorUsage)
                || (kind == Kind::Object && self.facts.object(Node::Usage).is_none())
        })
    }

    #[inline(always)]
    fn begin_value(&mut self, node: Node, kind: Kind, start: u64) {
        self.open.push(Open { node, start, member: self.next_member });
        self.word.clear();
        match (node, kind) {
            // A response has one output, however many parts of its text came before these ids.
            (Node::OutputMessages, _) => {
                (self.choice.index, self.choice.ids_follow_text) = (Some(0), true);
                self.holes.give_up();
            }
            (Node::OutputIdLists, _) => {
                self.id_lists = Some(0);
                self.holes.give_up();
            }
            (Node::OutputIds, _) if self.id_lists.is_some() => {
                (self.choice.index, self.choice.ids_follow_text) = (self.id_lists, true)
            }
            (Node::OutputIds, Kind::Object) | (Node::PromptIds | Node::InputMessages, Kind::Array | Kind::Object) => {
                self.holes.give_up()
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
    }

    /// Whether a list that begins here is one that we asked for.
    fn is_hidden(&self, list: Node) -> bool {
        let is_in_carrier = || self.open.iter().any(|open| open.node == Node::IdCarrier);
        self.hidden.contains(list)
            && list != Node::IdCarrier
            && is_in_carrier() == self.hidden.contains(Node::IdCarrier)
    }

    #[inline(always)]
    fn text(&mut self, node: Node, text: &[u8], listener: &mut dyn Listener) {
        match (node, &mut self.embedded) {
            (Node::Thought | Node::ThoughtAlias | Node::Answer, _) => {
                self.choice.text(node, text, listener.text_limit())
            }
            (Node::InputMessage | Node::OutputMessage, Some(embedded)) => {
                embedded.read(text, self.schema, &mut |list, id| self.choice.id(list, id, listener));
                self.choice.flush_ids(self.facts.choices, listener);
            }
            _ => extend_within(&mut self.word, text, MAX_ESCAPED_LABEL_BYTES),
        }
    }

    /// Takes a value that has ended, and gives whether it is one of the facts.
    #[inline(always)]
    fn end_value(&mut self, field: &mut FieldSpan, listener: &mut dyn Listener) -> bool {
        let FieldSpan { node, kind, span: Span { start, end, empty }, scalar, .. } = *field;
        match (node, kind) {
            (Node::TokenId, _) => {
                // A value that is no id still counts as a token.
                let id = scalar.and_then(|scalar| u32::try_from(scalar.count()?).ok()).unwrap_or(u32::MAX);
                self.choice.id(self.open.last().map_or(node, |list| list.node), Some(id), listener);
                self.choice.flush_ids(self.facts.choices, listener);
                return false;
            }
            (Node::OutputIds, Kind::Array) if let Some(index) = self.id_lists => {
                self.choice.id(node, None, listener);
                self.end_choice(index, listener);
                self.id_lists = Some(index + 1);
            }
            (Node::OutputIdLists, _) => self.id_lists = None,
            (Node::PromptIds | Node::OutputIds, Kind::Array) => {
                self.choice.id(node, None, listener);
                self.holes.add(HoleKind::Ids { hidden: self.hiding.is_some() }, start..end);
            }
            (Node::Thought | Node::ThoughtAlias | Node::Answer, Kind::String) if end - start > 2 => {
                let hole = match node {
                    Node::Answer => HoleKind::Answer,
                    _ if self.choice.thought_node == Some(node) => HoleKind::Thought,
                    _ => HoleKind::Unread(kind),
                };
                self.holes.add(hole, start..end);
            }
            // A document has many of these, and only what is inside them matters.
            (Node::Vendor, _) => return false,
            (Node::Unrelated, _) if scalar == Some(Scalar::Null) => return false,
            (Node::CallId | Node::CallingProgram, Kind::String | Kind::Array) if !empty => listener.word(node, &[]),
            (Node::Done, _) => self.choice.finishes |= scalar == Some(Scalar::Bool(true)),
            (Node::Index, _) => {
                self.choice.index = scalar.and_then(|scalar| scalar.count());
                if self.choice.index.is_some() {
                    self.holes.add(HoleKind::Index, start..end)
                } else {
                    self.holes.give_up()
                }
            }
            (Node::ToolCall, Kind::Array | Kind::Object) => self.choice.calls_tool |= !empty,
            (Node::FinishReason, Kind::String) => {
                self.choice.finishes = !self.word.is_empty();
                listener.word(node, &self.word);
            }
            (Node::Label, Kind::String) => self.facts.label.clone_from(&self.word),
            (Node::Model | Node::Id | Node::Status, Kind::String) => listener.word(node, &self.word),
            (_, Kind::String) if node.is_number() => field.scalar = Some(Scalar::read(&self.word)),
            _ if node.is_number() && matches!(scalar, Some(Scalar::Number(_))) => {
                self.holes.add(HoleKind::Number(node), start..end)
            }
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
        true
    }

    fn end_choice(&mut self, index: u64, listener: &mut dyn Listener) {
        // A label can come after the text that it marks as a thought, so it is only looked at now.
        let is_thought = self.thought_labels.contains(&self.facts.label.as_slice());
        let ChoiceReader { ids_follow_text, calls_tool, finishes, .. } = self.choice;
        self.holes.are_complete &= !finishes;
        self.holes
            .end_choice(OutputPlaces { index, ids_follow_text, calls_tool, ..OutputPlaces::default() }, is_thought);
        let (has_thought, has_answer) = self.choice.end(index, is_thought, listener);
        self.facts.has_thought |= has_thought;
        self.facts.has_answer |= has_answer;
    }
}
