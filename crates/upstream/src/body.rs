//! Taking HTTP's framing off a response body, in place, wherever the bytes are cut.

use std::io;

use http::HeaderMap;

use crate::head::{Length, invalid, parse_trailers};

/// The most that a chunk's size line, or all the trailers together, may hold.
const MAX_FRAMING_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Exact {
        left: u64,
    },
    UntilClose,
    ChunkSize,
    ChunkData {
        left: u64,
    },
    /// The line break after a chunk's data.
    ChunkEnd {
        seen: usize,
    },
    Trailers,
    Done,
}

pub(crate) struct BodyDecoder {
    state: State,
    /// An unfinished size line, or the trailers so far.
    framing: Vec<u8>,
    pub(crate) trailers: Option<Box<HeaderMap>>,
    /// Bytes came after the end, so the connection is out of step.
    pub(crate) overran: bool,
}

impl BodyDecoder {
    pub(crate) fn new(length: Length) -> Self {
        let state = match length {
            Length::Exact(0) => State::Done,
            Length::Exact(left) => State::Exact { left },
            Length::Chunked => State::ChunkSize,
            Length::Unstated => State::UntilClose,
        };
        Self { state, framing: Vec::new(), trailers: None, overran: false }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.state == State::Done
    }

    pub(crate) fn closed(&mut self) -> io::Result<()> {
        if !matches!(self.state, State::UntilClose | State::Done) {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed within the body"));
        }
        self.state = State::Done;
        Ok(())
    }

    /// Moves the data in `bytes` to its front and returns its size, which holds even if an error follows the data.
    pub(crate) fn decode(&mut self, bytes: &mut [u8]) -> (usize, io::Result<()>) {
        let (mut kept, mut at) = (0, 0);
        while at < bytes.len() {
            let rest = &bytes[at..];
            let (left, more, after): (u64, fn(u64) -> State, State) = match self.state {
                State::UntilClose => return (bytes.len(), Ok(())),
                State::Exact { left } => (left, |left| State::Exact { left }, State::Done),
                State::ChunkData { left } => (left, |left| State::ChunkData { left }, State::ChunkEnd { seen: 0 }),
                _ => {
                    match self.read_framing(rest) {
                        Ok(used) => at += used,
                        Err(error) => return (kept, Err(error)),
                    }
                    continue;
                }
            };
            let size = rest.len().min(usize::try_from(left).unwrap_or(usize::MAX));
            self.state = if size as u64 == left { after } else { more(left - size as u64) };
            if at != kept {
                bytes.copy_within(at..at + size, kept);
            }
            (kept, at) = (kept + size, at + size);
        }
        (kept, Ok(()))
    }

    /// Reads some of the bytes between one chunk's data and the next, and says how many.
    #[inline]
    fn read_framing(&mut self, rest: &[u8]) -> io::Result<usize> {
        match self.state {
            State::ChunkEnd { seen: 0 } if rest.starts_with(b"\r\n") => {
                self.state = State::ChunkSize;
                Ok(2)
            }
            State::ChunkEnd { seen } if rest[0] == b"\r\n"[seen] => {
                self.state = if seen == 0 { State::ChunkEnd { seen: 1 } } else { State::ChunkSize };
                Ok(1)
            }
            State::ChunkEnd { .. } => Err(invalid("a chunk is longer than its size")),
            State::ChunkSize if self.framing.is_empty() => match self.read_size(rest)? {
                Some(used) => Ok(used),
                None => self.read_line(rest),
            },
            State::ChunkSize | State::Trailers => self.read_line(rest),
            _ => {
                self.overran = true;
                Ok(rest.len())
            }
        }
    }

    #[inline]
    fn read_size(&mut self, line: &[u8]) -> io::Result<Option<usize>> {
        // httparse reads a line with no digit as size 0, which would pass a broken body off as a whole one.
        match httparse::parse_chunk_size(line).ok().filter(|_| line[0].is_ascii_hexdigit()) {
            // httparse also passes over a bare line feed in an extension, where other parsers end the line.
            Some(httparse::Status::Complete((used, left))) if !line[..used - 1].contains(&b'\n') => {
                self.state = if left == 0 { State::Trailers } else { State::ChunkData { left } };
                Ok(Some(used))
            }
            Some(httparse::Status::Partial) => Ok(None),
            _ => Err(invalid("invalid chunk size")),
        }
    }

    #[cold]
    fn read_line(&mut self, rest: &[u8]) -> io::Result<usize> {
        let used = memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1);
        let mut held = std::mem::take(&mut self.framing);
        held.extend_from_slice(&rest[..used]);
        if held.len() > MAX_FRAMING_BYTES {
            return Err(invalid("a chunk's size line or the trailers are too long"));
        }
        match self.state {
            State::ChunkSize if held.ends_with(b"\n") => {
                self.read_size(&held)?.ok_or_else(|| invalid("invalid chunk size"))?;
            }
            State::Trailers if held == b"\r\n" => self.state = State::Done,
            State::Trailers if held.ends_with(b"\n\r\n") => {
                self.trailers = Some(Box::new(parse_trailers(&held)?));
                self.state = State::Done;
            }
            _ => self.framing = held,
        }
        Ok(used)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(length: Length, wire: &str, step: usize) -> (String, io::Result<BodyDecoder>) {
        let (mut decoder, mut data) = (BodyDecoder::new(length), String::new());
        for piece in wire.as_bytes().to_vec().chunks_mut(step) {
            let (size, outcome) = decoder.decode(piece);
            data += str::from_utf8(&piece[..size]).unwrap();
            if let Err(error) = outcome {
                return (data, Err(error));
            }
        }
        (data, decoder.closed().map(|()| decoder))
    }

    #[test]
    fn chunks_and_trailers_read_the_same_at_any_cut() {
        let wire = "3\r\nabc\r\nA;x=\"y\"\r\n01234\r\n789\r\n001\r\n!\r\n0\r\nx-sum: 7\r\nx-end: 1\r\n\r\n";
        for step in 1..=wire.len() {
            let (data, decoder) = decode(Length::Chunked, wire, step);
            let decoder = decoder.unwrap();
            assert_eq!((data.as_str(), decoder.overran), ("abc01234\r\n789!", false), "{step}");
            assert_eq!(decoder.trailers.unwrap()["x-sum"], "7");
        }
    }

    #[test]
    fn data_before_a_fault_is_kept_at_any_cut() {
        let bad_sizes = ["\r\nzz\r\n", "\r\n\r\n\r\n", "\r\nfffffffffffffffff\r\n", "\r\n0;a\nb\r\n\r\n"];
        for tail in ["", "\r\n", "d\r\n", "\r\n0\r\n"].into_iter().chain(bad_sizes) {
            for step in 1..30 {
                let (data, decoder) = decode(Length::Chunked, &format!("3\r\nabc{tail}"), step);
                assert_eq!((data.as_str(), decoder.is_err()), ("abc", true), "{tail:?} {step}");
            }
        }
    }

    #[test]
    fn bytes_past_the_end_are_dropped_and_noted() {
        for (length, wire) in [(Length::Exact(3), "abcdef"), (Length::Chunked, "3\r\nabc\r\n0\r\n\r\ndef")] {
            let (data, decoder) = decode(length, wire, 4);
            assert_eq!((data.as_str(), decoder.unwrap().overran), ("abc", true));
        }
    }

    #[test]
    fn an_endless_size_line_is_refused() {
        let mut line = format!("1;{}", "x".repeat(MAX_FRAMING_BYTES)).into_bytes();
        assert!(BodyDecoder::new(Length::Chunked).decode(&mut line).1.is_err());
    }
}
