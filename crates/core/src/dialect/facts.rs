//! What one event or body says, and where it says it.

use std::ops::Range;

use super::node::Node;
use crate::json::{Kind, Scalar, Span};

/// Room for the named values of a usual event or body, so that their list is allocated once.
const USUAL_FIELDS: usize = 16;

/// One named value, and where it is.
#[derive(Clone, Debug)]
pub(crate) struct FieldSpan {
    pub(crate) node: Node,
    pub(crate) kind: Kind,
    pub(crate) span: Span,
    /// The value, if it is a scalar.
    pub(crate) scalar: Option<Scalar>,
    /// The bytes to take out for the member to be gone: its key, its value and one comma.
    pub(crate) member: Range<u64>,
}

/// The short values of one document. Its reader adds each as it ends; the dialect, the figures and the edits read them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// The last value of each node. The one that ended last comes last.
    pub(crate) fields: Vec<FieldSpan>,
    /// The text of the last `Label`.
    pub(crate) label: Vec<u8>,
    pub(crate) choices: u64,
    /// The index of the last choice.
    pub(crate) index: u64,
    pub(crate) has_thought: bool,
    pub(crate) has_answer: bool,
    /// A node came more than once, so `fields` does not have all of its values.
    pub(crate) repeats: bool,
    /// Whether any of the engine's figures is there and not null.
    pub(crate) has_figures: bool,
    places: Places,
}

/// For each node, its place in `fields`, or a number past their end.
#[derive(Clone, Debug)]
struct Places([u8; Node::COUNT]);

impl Default for Places {
    fn default() -> Self {
        Self([u8::MAX; Node::COUNT])
    }
}

impl Places {
    #[inline(always)]
    fn of(&self, node: Node) -> usize {
        self.0.get(node as usize).map_or(usize::MAX, |place| usize::from(*place))
    }

    #[inline(always)]
    fn set(&mut self, node: Node, place: usize) {
        if let Some(slot) = self.0.get_mut(node as usize) {
            *slot = place as u8;
        }
    }
}

impl Facts {
    pub(crate) fn clear(&mut self) {
        self.fields.clear();
        self.label.clear();
        *self = Self {
            fields: std::mem::take(&mut self.fields),
            label: std::mem::take(&mut self.label),
            ..Self::default()
        };
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, mut field: FieldSpan) {
        if self.field(field.node).is_some() || self.fields.capacity() == 0 {
            field.scalar = self.make_room(field.node, field.scalar);
        }
        self.has_figures |= field.node.is_figure() && field.scalar != Some(Scalar::Null);
        self.places.set(field.node, self.fields.len());
        self.fields.push(field);
    }

    /// Takes out a node's earlier value, and gives the value to store: `scalar`, or for a summed node the sum of both.
    fn make_room(&mut self, node: Node, scalar: Option<Scalar>) -> Option<Scalar> {
        self.fields.reserve(USUAL_FIELDS.saturating_sub(self.fields.len()));
        let (place, earlier) = (self.places.of(node), self.count(node).filter(|_| node.is_summed()));
        if let Some(last) = self.fields.last().filter(|_| place < self.fields.len()) {
            self.places.set(last.node, place);
            self.fields.swap_remove(place);
            self.repeats = true;
        }
        let sum = earlier.map(|earlier| earlier.saturating_add(scalar.and_then(Scalar::count).unwrap_or(0)));
        sum.map(|sum| Scalar::Number(sum as f64)).or(scalar)
    }

    /// Gives a node that is there another value.
    #[inline]
    pub(crate) fn set(&mut self, node: Node, scalar: Scalar) {
        if let Some(field) = self.fields.get_mut(self.places.of(node)) {
            field.scalar = Some(scalar);
        }
    }

    /// Forgets the counts that came in a `ChoiceUsage` or a `VendorUsage`, since the document has a usage of its own.
    pub(crate) fn forget_other_usage(&mut self) {
        for other in [Node::ChoiceUsage, Node::VendorUsage] {
            if let Some(usage) = self.span(other) {
                self.fields.retain(|field| !(usage.start..usage.end).contains(&field.span.start));
                (self.places, self.repeats) = (Places::default(), true);
                self.fields.iter().enumerate().for_each(|(place, field)| self.places.set(field.node, place));
            }
        }
    }

    /// An object's first member has no comma before it, so it takes the one after it, which ends at `end`.
    pub(crate) fn extend_first_member(&mut self, start: u64, end: u64) {
        if let Some(first) = self.fields.last_mut().filter(|field| field.member.start == start) {
            first.member.end = end;
        }
    }

    #[inline]
    pub(crate) fn field(&self, node: Node) -> Option<&FieldSpan> {
        self.fields.get(self.places.of(node))
    }

    pub(crate) fn span(&self, node: Node) -> Option<Span> {
        self.field(node).map(|field| field.span)
    }

    /// The node's span, if its value is of this kind.
    fn of_kind(&self, node: Node, kind: Kind) -> Option<Span> {
        self.field(node).filter(|field| field.kind == kind).map(|field| field.span)
    }

    pub(crate) fn object(&self, node: Node) -> Option<Span> {
        self.of_kind(node, Kind::Object)
    }

    /// Whether the node is there and not null.
    pub(crate) fn has(&self, node: Node) -> bool {
        self.field(node).is_some_and(|field| field.scalar != Some(Scalar::Null))
    }

    pub(crate) fn count(&self, node: Node) -> Option<u64> {
        self.field(node)?.scalar?.count()
    }

    pub(crate) fn is_true(&self, node: Node) -> bool {
        self.field(node).is_some_and(|field| field.scalar == Some(Scalar::Bool(true)))
    }

    pub(crate) fn number(&self, node: Node) -> Option<f64> {
        if let Scalar::Number(number) = self.field(node)?.scalar? { Some(number) } else { None }
    }

    pub(crate) fn amount(&self, node: Node) -> Option<f64> {
        self.field(node)?.scalar?.amount()
    }

    /// Whether the choice has a finish reason. Some engines write `""` for none.
    pub(crate) fn finishes(&self) -> bool {
        self.of_kind(Node::FinishReason, Kind::String).is_some_and(|span| span.end - span.start > 2)
    }

    pub(crate) fn is_error(&self) -> bool {
        self.label == b"error"
            || self.field(Node::Error).is_some_and(|field| field.kind != Kind::Scalar && !field.span.empty)
    }
}
