//! Server-sent events, framed without losing or changing a byte.

/// What the bytes just consumed are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    /// Field names, comments and line endings.
    Frame,
    /// Part of a `data` field's value.
    Data,
    /// No bytes: a `data` line ends here.
    DataEnd,
    /// The blank line that ends an event.
    EventEnd,
}

/// Splits a stream into [`Piece`]s, the same way wherever the stream is cut. It holds no bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Framer {
    state: State,
    /// Whether the last line ended in CRLF, so that a blank line's CR will have an LF as well.
    crlf: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    LineStart,
    /// This many bytes of `data:` have matched.
    Name(u8),
    AfterColon,
    Data,
    Other,
    AfterCr,
    AfterBlankCr,
}

const DATA: &[u8] = b"data:";

impl Framer {
    /// Whether the next byte starts a line, whatever that byte is.
    pub(crate) fn at_line_start(&self) -> bool {
        self.state == State::LineStart
    }

    /// Whether the stream stops inside a `data` line, which the end of the stream then ends.
    pub(crate) fn in_data(&self) -> bool {
        matches!(self.state, State::Data | State::AfterColon)
    }

    /// Consumes the next piece of `input` and gives its length, which may be 0.
    pub(crate) fn next(&mut self, input: &[u8]) -> (usize, Piece) {
        let Some(&byte) = input.first() else { return (0, Piece::Frame) };
        let line_length = || memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len());
        let (used, piece, state) = match (self.state, byte) {
            (State::LineStart, b'\n') => (1, Piece::EventEnd, State::LineStart),
            (State::LineStart, b'\r') if self.crlf => (1, Piece::Frame, State::AfterBlankCr),
            (State::LineStart, b'\r') => (1, Piece::EventEnd, State::AfterCr),
            (State::LineStart, _) if input.starts_with(DATA) => (DATA.len(), Piece::Frame, State::AfterColon),
            (State::LineStart, _) => (0, Piece::Frame, State::Name(0)),
            // The bytes of a byte-order mark.
            (State::Name(0), 0xEF | 0xBB | 0xBF) => (1, Piece::Frame, State::Name(0)),
            (State::Name(4), b':') => (1, Piece::Frame, State::AfterColon),
            (State::Name(matched), _) if DATA.get(usize::from(matched)) == Some(&byte) => {
                (1, Piece::Frame, State::Name(matched + 1))
            }
            (State::Name(_), _) => (0, Piece::Frame, State::Other),
            (State::AfterColon, _) => (usize::from(byte == b' '), Piece::Frame, State::Data),
            (State::Data, b'\n' | b'\r') => (0, Piece::DataEnd, State::Other),
            (State::Data, _) => (line_length(), Piece::Data, State::Data),
            (State::Other, b'\n') => {
                self.crlf = false;
                (1, Piece::Frame, State::LineStart)
            }
            (State::Other, b'\r') => (1, Piece::Frame, State::AfterCr),
            (State::Other, _) => (line_length(), Piece::Frame, State::Other),
            (State::AfterCr, _) => {
                self.crlf = byte == b'\n';
                (usize::from(self.crlf), Piece::Frame, State::LineStart)
            }
            (State::AfterBlankCr, _) => (usize::from(byte == b'\n'), Piece::EventEnd, State::LineStart),
        };
        self.state = state;
        (used, piece)
    }
}

/// Gathers each event's data, for readers that want events whole. It holds one event, of any size.
#[derive(Debug, Default)]
pub struct Events {
    framer: Framer,
    data: Vec<u8>,
}

impl Events {
    /// Calls `each` with the data of every event that `input` completes.
    pub fn feed(&mut self, mut input: &[u8], each: &mut impl FnMut(&[u8])) {
        while !input.is_empty() {
            let (used, piece) = self.framer.next(input);
            let (bytes, rest) = input.split_at(used);
            input = rest;
            match piece {
                Piece::Frame => {}
                Piece::Data => self.data.extend_from_slice(bytes),
                Piece::DataEnd => self.data.push(b'\n'),
                Piece::EventEnd => self.dispatch(each),
            }
        }
    }

    /// Calls `each` for a last event that has no blank line after it.
    pub fn end(&mut self, each: &mut impl FnMut(&[u8])) {
        if std::mem::take(&mut self.framer).in_data() {
            self.data.push(b'\n');
        }
        self.dispatch(each);
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.data.len()
    }

    fn dispatch(&mut self, each: &mut impl FnMut(&[u8])) {
        if let Some((_line_feed, data)) = self.data.split_last() {
            each(data);
        }
        self.data.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(stream: &str, size: usize) -> Vec<String> {
        let (mut events, mut found) = (Events::default(), Vec::new());
        let mut keep = |data: &[u8]| found.push(String::from_utf8(data.to_vec()).unwrap());
        stream.as_bytes().chunks(size).for_each(|piece| events.feed(piece, &mut keep));
        events.end(&mut keep);
        found
    }

    #[test]
    fn every_line_ending_gives_the_same_events_at_every_cut() {
        let stream = "\u{feff}data: a\n\n: wait\n\nevent: x\ndata:b\u{2028}\ndata:  c\ndatum: no\n\ndata: [DONE]";
        for ending in ["\n", "\r\n", "\r"] {
            for size in 1..40 {
                assert_eq!(events(&stream.replace('\n', ending), size), ["a", "b\u{2028}\n c", "[DONE]"]);
            }
        }
    }
}
