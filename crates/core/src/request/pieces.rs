//! Turns the steps through a JSON request into the pieces of its prompt.

use crate::dialect::Field;
use crate::json::{Kind, Scalar, Step};
use crate::prefix::{Piece, PromptRelay};

/// `bytes` led up to `step`, and were read inside the value `inside`.
pub(super) fn relay(inside: Option<Field>, step: Step<Field>, bytes: &[u8], to: &mut PromptRelay) {
    match (inside, step) {
        (Some(Field::ToolPart), _) => to.piece(Piece::Tools(bytes)),
        (Some(Field::Media), _) => to.piece(Piece::Media(bytes)),
        (_, Step::Begin(Field::System, _)) => to.piece(Piece::SystemBegins),
        (_, Step::Begin(Field::Message, _) | Step::Begin(Field::Messages, Kind::String)) => {
            to.piece(Piece::MessageBegins);
        }
        (_, Step::Text(field, length)) => {
            let text = bytes.split_at(bytes.len().saturating_sub(length)).1;
            match field {
                Field::Salt => to.piece(Piece::Salt(text)),
                Field::Role => to.piece(Piece::Role(text)),
                Field::Text | Field::System | Field::Message | Field::Messages => to.piece(Piece::Text(text)),
                _ => {}
            }
        }
        (_, Step::End { node: Field::Text, kind: Kind::String, .. }) => to.piece(Piece::TextEnds),
        (_, Step::End { node: Field::Text, scalar: Some(scalar), .. }) => match scalar {
            Scalar::Null => {}
            Scalar::Bool(flag) => to.piece(Piece::Text(&[flag.into()])),
            Scalar::Number(number) => to.piece(Piece::Text(&number.to_le_bytes())),
        },
        (_, Step::End { node: Field::System | Field::Message | Field::Messages, .. }) => to.piece(Piece::PartEnds),
        _ => {}
    }
}
