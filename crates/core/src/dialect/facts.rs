//! What one event or body says, and where it says it.

use std::ops::Range;

use super::Node;
use crate::json::{Kind, Scalar, Span};

/// Room for the named values of a usual event or body, so that their list is allocated once.
const USUAL_SPOTS: usize = 16;

/// One named value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    pub(crate) node: Node,
    pub(crate) kind: Kind,
    pub(crate) span: Span,
    /// The value, if it is a scalar.
    pub(crate) scalar: Option<Scalar>,
    /// Where the member starts: at the comma before it, or else just inside its object.
    pub(crate) lead: u64,
    /// Where the member ends. A first member takes the comma after it, as it has none before it.
    pub(crate) trail: u64,
    pub(crate) first: bool,
}

impl Spot {
    /// The bytes to take out for the member to be gone.
    pub(crate) fn member(&self) -> Range<u64> {
        self.lead..self.trail
    }
}

#[derive(Debug, Default)]
pub(crate) struct Facts {
    /// The last value of each node that has ended, in the order in which they ended.
    pub(crate) spots: Vec<Spot>,
    /// The text of the last `Label`.
    pub(crate) label: Vec<u8>,
    pub(crate) choices: u64,
    /// The index of the last choice.
    pub(crate) index: u64,
    pub(crate) has_thought: bool,
    pub(crate) has_answer: bool,
    /// A key was repeated, so editing one value of it would not be enough.
    pub(crate) repeats: bool,
    /// The [`bit`] of each node in `spots`. Most nodes that are asked for are not there.
    present: u64,
}

impl Facts {
    pub(crate) fn clear(&mut self) {
        self.spots.clear();
        self.label.clear();
        *self =
            Self { spots: std::mem::take(&mut self.spots), label: std::mem::take(&mut self.label), ..Self::default() };
    }

    pub(crate) fn add(&mut self, spot: Spot) {
        self.spots.reserve(USUAL_SPOTS.saturating_sub(self.spots.len()));
        if let Some(earlier) = self.place(spot.node) {
            self.spots.remove(earlier);
            self.repeats = true;
        }
        self.present |= bit(spot.node);
        self.spots.push(spot);
    }

    pub(crate) fn spot(&self, node: Node) -> Option<&Spot> {
        self.spots.get(self.place(node)?)
    }

    fn place(&self, node: Node) -> Option<usize> {
        if self.present & bit(node) == 0 { None } else { self.spots.iter().position(|spot| spot.node == node) }
    }

    pub(crate) fn span(&self, node: Node) -> Option<Span> {
        self.spot(node).map(|spot| spot.span)
    }

    /// The node's span, if its value is of this kind.
    fn of_kind(&self, node: Node, kind: Kind) -> Option<Span> {
        self.spot(node).filter(|spot| spot.kind == kind).map(|spot| spot.span)
    }

    pub(crate) fn object(&self, node: Node) -> Option<Span> {
        self.of_kind(node, Kind::Object)
    }

    /// Whether the node is there and not null.
    pub(crate) fn has(&self, node: Node) -> bool {
        self.spot(node).is_some_and(|spot| spot.scalar != Some(Scalar::Null))
    }

    pub(crate) fn count(&self, node: Node) -> Option<u64> {
        self.spot(node)?.scalar?.count()
    }

    pub(crate) fn amount(&self, node: Node) -> Option<f64> {
        self.spot(node)?.scalar?.amount()
    }

    /// Whether the choice has a finish reason. Some engines write `""` for none.
    pub(crate) fn finishes(&self) -> bool {
        self.of_kind(Node::FinishReason, Kind::String).is_some_and(|span| span.end - span.start > 2)
    }

    pub(crate) fn is_error(&self) -> bool {
        self.label == b"error"
            || self.spot(Node::Error).is_some_and(|spot| spot.kind != Kind::Scalar && !spot.span.empty)
    }
}

/// Nodes may share a bit, which only costs a search.
fn bit(node: Node) -> u64 {
    1 << (node as u32 % u64::BITS)
}
