//! A request's body as the client wrote it, kept while the engine may yet refuse a field of ours.

use toktally_core::internal::is_same;

use super::body_budget::Reservation;

/// The upload calls `add` with each piece, and `complete` after the last if the body may be needed.
///
/// Most bodies are never needed again, and differ from what is forwarded only at their end. So the common start is
/// copied only by `complete`. Copying a long body costs more than reading it, because the allocator returns large
/// blocks to the system and must fault them in again.
pub(super) struct Original {
    /// The length of the start that equals the forwarded bytes, and is left out of `bytes` until `complete`.
    shared: usize,
    pub(super) bytes: Vec<u8>,
    pub(super) room: Reservation,
}

impl Original {
    pub(super) fn new(room: Reservation) -> Self {
        Self { shared: 0, bytes: Vec::new(), room }
    }

    /// `forwarded` is the edited body so far, or empty if that is not held. `None` if the body budget has no room.
    pub(super) fn add(mut self, piece: &[u8], forwarded: &[u8]) -> Option<Self> {
        self.room.grow_to(self.shared + self.bytes.len() + piece.len()).then_some(())?;
        let at_same_place = forwarded.get(self.shared..self.shared + piece.len());
        if self.bytes.is_empty() && at_same_place.is_some_and(|bytes| is_same(bytes, piece)) {
            self.shared += piece.len();
        } else {
            self.bytes.extend_from_slice(piece);
        }
        Some(self)
    }

    pub(super) fn complete(mut self, forwarded: &[u8]) -> Self {
        self.bytes = [&forwarded[..std::mem::take(&mut self.shared)], &self.bytes].concat();
        self
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::body_budget::BodyBudget;
    use super::*;

    #[test]
    fn the_clients_bytes_come_back_wherever_the_forwarded_ones_differ() {
        for forwarded in [["ab", "abcd", "abcdef"], ["ab", "abc", "abcdef+"], ["ab", "abXd", "abXdef"], ["", "", ""]] {
            let mut original = Original::new(Arc::new(BodyBudget::default()).reserve());
            for (piece, so_far) in ["ab", "cd", "ef"].into_iter().zip(forwarded) {
                original = original.add(piece.as_bytes(), so_far.as_bytes()).unwrap();
            }
            assert_eq!(original.complete(forwarded[2].as_bytes()).bytes, b"abcdef");
        }
    }
}
