//! A resumable JSON scanner in constant memory.
//!
//! It reads Python's dialect, as vLLM does, so `NaN` and `Infinity` are numbers. It checks structure and
//! scalars, and leaves the inside of strings to whoever reads them.

use std::ops::Range;

use super::skip::{Nesting, Stop, plain_key, skip, value_start};
use super::strings::{string_end, unescape};
use super::values::{Kind, MAX_WORD_BYTES, Scalar, is_scalar, read_scalar};
use super::{byte_at, extend_within};

/// The key under which an array's elements are looked up. No object has it: it is not UTF-8.
pub(crate) const ELEMENT: &[u8] = b"\xFF";

/// Is told what [`Scanner::scan`] finds. Places count from the start of that call's input.
pub(crate) trait Visitor {
    /// A value starts at `at`. Gives whether to read it. If not, `passed_over` is all that follows for it.
    fn begin(&mut self, at: usize, key: &[u8], kind: Kind) -> bool;
    /// Some of the string that is being read, still escaped.
    fn text(&mut self, text: Range<usize>);
    /// The value that was being read ends before `at`. `empty` is true of `{}` and `[]`.
    fn end(&mut self, at: usize, kind: Kind, empty: bool, scalar: Option<Scalar>);
    /// The value that `begin` declined ends before `at`.
    fn passed_over(&mut self, _at: usize) {}
    /// The comma between two members of an object.
    fn comma(&mut self, _at: usize) {}
    /// The comma between two elements of an array. The visitor may take elements itself, each with the comma before
    /// it, and gives the place after them.
    fn elements(&mut self, at: usize) -> usize {
        at
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Value,
    FirstElement,
    FirstKey,
    Key,
    InKey,
    Colon,
    InString,
    InScalar,
    AfterValue,
    /// Containers beyond the depth that [`Nesting`] holds are passed over by counting brackets.
    TooDeep,
    Failed,
}

#[derive(Debug, Default)]
pub(crate) struct Scanner {
    state: State,
    nesting: Nesting,
    /// Open containers that are `TooDeep`.
    excess: u64,
    /// The depth of the value that is being passed over.
    skipping: Option<u32>,
    /// Whether the last byte of a string was a backslash that escapes the next.
    escaped: bool,
    /// The current key, unescaped, or the current scalar, if it cannot be read where it is.
    word: Vec<u8>,
}

impl Scanner {
    /// Starts on a new document.
    pub(crate) fn reset(&mut self) {
        *self = Self { word: std::mem::take(&mut self.word), ..Self::default() };
    }

    /// Whether it has come to a byte that cannot be JSON. It then consumes no more.
    pub(crate) fn has_failed(&self) -> bool {
        self.state == State::Failed
    }

    /// Whether it is inside a string that the visitor reads.
    pub(crate) fn is_in_text(&self) -> bool {
        self.state == State::InString && self.skipping.is_none() && self.excess == 0
    }

    /// Consumes input until it is used up, or the document ends or proves invalid, and gives the number of bytes consumed.
    ///
    /// A member as engines write it takes one turn of the loop. The visitor's `begin` and `end` are called in one place
    /// each, so that they can be inlined.
    pub(crate) fn scan<V: Visitor + ?Sized>(&mut self, input: &[u8], visitor: &mut V) -> usize {
        let mut at = 0;
        while at < input.len() && self.state != State::Failed {
            let mut next = self.between_values(input, at, visitor);
            if let Next::Value(key, start) = next {
                next = self.value(input, key, start, visitor);
            }
            if let Next::InString(inside) = next {
                next = self.string(input, inside, visitor);
            }
            let (kind, empty, scalar);
            (kind, empty, scalar, at) = match next {
                Next::End { kind, empty, scalar, at } => (kind, empty, scalar, at),
                Next::At(place) | Next::InString(place) | Next::Value(_, place) => {
                    at = place;
                    continue;
                }
            };
            self.state = State::AfterValue;
            match self.skipping {
                None => visitor.end(at, kind, empty, scalar),
                Some(floor) if floor == self.nesting.depth => {
                    self.skipping = None;
                    visitor.passed_over(at);
                }
                Some(_) => {}
            }
            if self.nesting.depth == 0 {
                break;
            }
        }
        at
    }

    #[inline(always)]
    fn between_values<'a>(&mut self, input: &'a [u8], at: usize, visitor: &mut (impl Visitor + ?Sized)) -> Next<'a> {
        let (in_object, is_read) = (self.nesting.in_object(), self.skipping.is_none());
        let member = match (self.state, byte_at(input, at)) {
            (State::AfterValue, b',') if in_object => {
                if is_read {
                    visitor.comma(at);
                }
                self.state = State::Key;
                at + 1
            }
            (State::AfterValue, b',') if self.nesting.depth > 0 => {
                let end = if is_read { visitor.elements(at) } else { at };
                return if end > at { Next::At(end) } else { self.enter(State::Value, at + 1) };
            }
            (State::AfterValue | State::FirstKey, b'}') if in_object => return self.close(Kind::Object, at + 1),
            (State::AfterValue | State::FirstElement, b']') if self.nesting.depth > 0 && !in_object => {
                return self.close(Kind::Array, at + 1);
            }
            (State::FirstKey | State::Key, b'"') => at,
            (State::Value | State::FirstElement, _) if let Some(start) = value_start(input, at) => {
                return Next::Value(None, start);
            }
            _ => return self.unusual(input, at),
        };
        match plain_key(input, member) {
            Some((key, start)) => Next::Value(input.get(key), start),
            None if byte_at(input, member) == b'"' => {
                self.word.clear();
                self.enter(State::InKey, member + 1)
            }
            None => Next::At(member),
        }
    }

    /// Goes on with what the last input cut short, or takes white space, or fails.
    #[inline(never)]
    fn unusual(&mut self, input: &[u8], at: usize) -> Next<'static> {
        match (self.state, byte_at(input, at)) {
            (State::InString, _) => Next::InString(at),
            (State::InKey, _) => self.key(input, at),
            (State::InScalar, _) => self.scalar_in_pieces(input, at),
            (State::TooDeep, byte) => self.too_deep(byte, at + 1),
            (_, b' ' | b'\n' | b'\r' | b'\t') => Next::At(at + 1),
            (State::Colon, b':') => self.enter(State::Value, at + 1),
            _ => self.enter(State::Failed, at),
        }
    }

    #[inline(always)]
    fn value(
        &mut self,
        input: &[u8],
        key: Option<&[u8]>,
        mut at: usize,
        visitor: &mut (impl Visitor + ?Sized),
    ) -> Next<'static> {
        let kind_at = |at| Kind::of(byte_at(input, at)).unwrap_or(Kind::Scalar);
        let mut kind = kind_at(at);
        let key = key.unwrap_or_else(|| if self.nesting.in_object() { &self.word } else { ELEMENT });
        if self.skipping.is_none() && !visitor.begin(at, key, kind) {
            self.skipping = Some(self.nesting.depth);
        }
        if let Some(floor) = self.skipping {
            match skip(input, at, &mut self.nesting, floor) {
                Stop::AfterValue(end) => return Next::end(kind, end),
                Stop::BeforeValue(start) => (kind, at) = (kind_at(start), start),
            }
        }
        match kind {
            Kind::String => Next::InString(at + 1),
            Kind::Scalar if let Some((scalar, at)) = read_scalar(input, at) => {
                Next::End { kind, empty: false, scalar: Some(scalar), at }
            }
            Kind::Scalar => {
                self.word.clear();
                self.enter(State::InScalar, at)
            }
            _ if self.nesting.is_full() => {
                self.excess = 1;
                self.enter(State::TooDeep, at + 1)
            }
            Kind::Object | Kind::Array => {
                self.nesting.open(kind);
                self.enter(if kind == Kind::Object { State::FirstKey } else { State::FirstElement }, at + 1)
            }
        }
    }

    #[inline(always)]
    fn string(&mut self, input: &[u8], at: usize, visitor: &mut (impl Visitor + ?Sized)) -> Next<'static> {
        let end = string_end(input, at, &mut self.escaped);
        if end > at && self.skipping.is_none() && self.excess == 0 {
            visitor.text(at..end);
        }
        if end == input.len() {
            self.enter(State::InString, end)
        } else if self.excess > 0 {
            self.enter(State::TooDeep, end + 1)
        } else {
            Next::end(Kind::String, end + 1)
        }
    }

    #[inline(always)]
    fn enter(&mut self, state: State, at: usize) -> Next<'static> {
        self.state = state;
        Next::At(at)
    }

    #[inline(always)]
    fn close(&mut self, kind: Kind, at: usize) -> Next<'static> {
        self.nesting.close();
        Next::End { kind, empty: self.state != State::AfterValue, scalar: None, at }
    }

    fn too_deep(&mut self, byte: u8, after: usize) -> Next<'static> {
        match byte {
            b'"' => self.state = State::InString,
            b'{' | b'[' => self.excess += 1,
            b'}' | b']' => self.excess -= 1,
            _ => {}
        }
        let kind = if byte == b'}' { Kind::Object } else { Kind::Array };
        if self.excess > 0 { Next::At(after) } else { Next::end(kind, after) }
    }

    fn key(&mut self, input: &[u8], at: usize) -> Next<'static> {
        let end = string_end(input, at, &mut self.escaped);
        if self.skipping.is_none() {
            extend_within(&mut self.word, input.get(at..end).unwrap_or_default(), MAX_WORD_BYTES);
        }
        if end == input.len() {
            return Next::At(end);
        }
        if self.word.contains(&b'\\') {
            self.word = unescape(&self.word).into_bytes();
        }
        self.enter(State::Colon, end + 1)
    }

    fn scalar_in_pieces(&mut self, input: &[u8], start: usize) -> Next<'static> {
        let at = (start..input.len()).find(|&at| Kind::of(byte_at(input, at)) != Some(Kind::Scalar));
        let word = &mut self.word;
        extend_within(word, input.get(start..at.unwrap_or(input.len())).unwrap_or_default(), MAX_WORD_BYTES);
        let Some(at) = at else { return Next::At(input.len()) };
        let is_cut_number = word.len() == MAX_WORD_BYTES && matches!(word.first(), Some(b'-' | b'0'..=b'9'));
        if !(is_cut_number || is_scalar(word)) {
            return self.enter(State::Failed, at);
        }
        Next::End { kind: Kind::Scalar, empty: false, scalar: self.skipping.is_none().then(|| Scalar::read(word)), at }
    }
}

/// What comes next in the input, and at which place.
#[derive(Clone, Copy)]
enum Next<'a> {
    /// Whatever the scanner's state expects.
    At(usize),
    /// The start of a value, with its key if that came right before it.
    Value(Option<&'a [u8]>, usize),
    InString(usize),
    /// Whatever follows a value that has just ended.
    End {
        kind: Kind,
        empty: bool,
        scalar: Option<Scalar>,
        at: usize,
    },
}

impl Next<'_> {
    #[inline(always)]
    fn end(kind: Kind, at: usize) -> Self {
        Self::End { kind, empty: false, scalar: None, at }
    }
}
