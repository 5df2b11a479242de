//! What one event or body says, and where it says it.

use std::ops::Range;

use super::node::{Node, NodeSet};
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
#[derive(Debug, Default)]
pub(crate) struct Facts {
    /// The last value of each node, in the order in which they ended.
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
    /// The nodes in `fields`. Most nodes that are asked for are not there, and this saves searching for them.
    present: NodeSet,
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

    pub(crate) fn add(&mut self, mut field: FieldSpan) {
        if field.node.is_summed() {
            let counts = [self.count(field.node), field.scalar.and_then(Scalar::count)].into_iter().flatten();
            field.scalar = counts.reduce(u64::saturating_add).map(|sum| Scalar::Number(sum as f64)).or(field.scalar);
        }
        self.fields.reserve(USUAL_FIELDS.saturating_sub(self.fields.len()));
        if let Some(earlier) = self.place(field.node) {
            self.fields.remove(earlier);
            self.repeats = true;
        }
        self.present.insert(field.node);
        self.fields.push(field);
    }

    /// Forgets the counts that came in a `ChoiceUsage` or a `VendorUsage`, since the document has a usage of its own.
    pub(crate) fn forget_other_usage(&mut self) {
        for other in [Node::ChoiceUsage, Node::VendorUsage] {
            if let Some(usage) = self.span(other) {
                self.fields.retain(|field| !(usage.start..usage.end).contains(&field.span.start));
            }
        }
    }

    /// An object's first member has no comma before it, so it takes the one after it, which ends at `end`.
    pub(crate) fn extend_first_member(&mut self, start: u64, end: u64) {
        if let Some(first) = self.fields.last_mut().filter(|field| field.member.start == start) {
            first.member.end = end;
        }
    }

    pub(crate) fn field(&self, node: Node) -> Option<&FieldSpan> {
        self.fields.get(self.place(node)?)
    }

    fn place(&self, node: Node) -> Option<usize> {
        self.present.contains(node).then(|| self.fields.iter().position(|field| field.node == node))?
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
