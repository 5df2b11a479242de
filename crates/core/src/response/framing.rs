//! The two ways in which a stream separates its events.

use crate::sse::{Framer, Piece};

#[derive(Clone, Copy, Debug)]
pub(super) enum Framing {
    ServerSent(Framer),
    /// NDJSON: each line is an event, and all of it is data.
    Lines {
        at_line_start: bool,
    },
}

impl Framing {
    /// Consumes the next piece of `input` and gives its length, which may be 0.
    pub(super) fn next(&mut self, input: &[u8]) -> (usize, Piece) {
        match self {
            Self::ServerSent(framer) => framer.next(input),
            Self::Lines { at_line_start } => {
                let length = memchr::memchr(b'\n', input).unwrap_or(input.len());
                *at_line_start = length == 0;
                if *at_line_start { (input.len().min(1), Piece::EventEnd) } else { (length, Piece::Data) }
            }
        }
    }

    pub(super) fn at_line_start(&self) -> bool {
        match self {
            Self::ServerSent(framer) => framer.at_line_start(),
            Self::Lines { at_line_start } => *at_line_start,
        }
    }

    /// Whether the stream stops inside a line of data.
    pub(super) fn in_data(&self) -> bool {
        match self {
            Self::ServerSent(framer) => framer.in_data(),
            Self::Lines { at_line_start } => !at_line_start,
        }
    }
}
