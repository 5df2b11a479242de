//! A resumable JSON scanner in constant memory.
//!
//! It reads Python's dialect, as vLLM does, so `NaN` and `Infinity` are numbers. It checks structure and
//! scalars, and leaves the inside of strings to whoever reads them.

use super::extend_within;
use super::values::{Scalar, is_scalar, string_stop, unescape};

/// Containers nested deeper than this are passed over by counting brackets.
const MAX_DEPTH: u32 = u128::BITS;
/// The longest key or scalar that is kept. Every key that we know fits, even with each letter escaped.
const MAX_WORD_BYTES: usize = 192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Object,
    Array,
    String,
    /// A number, `true`, `false` or `null`.
    Scalar,
}

/// What is at the place where [`Scanner::next`] stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// The input is used up.
    More,
    /// A value starts at the next byte. Its key comes with it, unless that is [`Scanner::kept_key`] or there is none.
    Begin(Kind, Option<&'a [u8]>),
    /// The last so many bytes are part of a string, still escaped.
    Text(usize),
    /// The last byte was the comma between two members of an object.
    Comma,
    /// The last byte ended a value. `empty` is true of `{}` and `[]`.
    End { kind: Kind, empty: bool },
    /// The next byte cannot be JSON. No more input is consumed.
    Invalid,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Value,
    FirstElement,
    Announced(Kind),
    FirstKey,
    Key,
    InKey,
    Colon,
    InString,
    InScalar,
    AfterValue,
    TooDeep,
    Failed,
}

#[derive(Debug, Default)]
pub(super) struct Scanner {
    state: State,
    depth: u32,
    /// One bit for each open container, the innermost lowest: 1 for an object.
    objects: u128,
    /// Open containers beyond `MAX_DEPTH`.
    excess: u64,
    /// The depth of the value that is being skipped.
    skipping: Option<u32>,
    /// Whether the last byte of a string was a backslash that escapes the next.
    escaped: bool,
    /// The current key, unescaped, or the current scalar, if it cannot be read where it is.
    word: Vec<u8>,
    scalar: Scalar,
}

impl Scanner {
    /// Starts on a new document.
    pub(super) fn reset(&mut self) {
        *self = Self { word: std::mem::take(&mut self.word), ..Self::default() };
    }

    /// After `Begin`: reports nothing of that value, its end included.
    pub(super) fn skip(&mut self) {
        self.skipping = Some(self.depth);
    }

    /// After a `Begin` inside an object that has no key with it, the member's key.
    pub(super) fn kept_key(&self) -> &[u8] {
        &self.word
    }

    /// After a scalar's `End`, its value.
    pub(super) fn last_scalar(&self) -> Scalar {
        self.scalar
    }

    pub(super) fn in_object(&self) -> bool {
        self.objects & 1 == 1
    }

    pub(super) fn is_after_element(&self) -> bool {
        self.state == State::AfterValue && !self.in_object() && self.depth > 0 && self.skipping.is_none()
    }

    /// Consumes input up to the next token and gives the number of bytes consumed.
    pub(super) fn next<'a>(&mut self, input: &'a [u8]) -> (usize, Token<'a>) {
        let mut rest = input;
        loop {
            let Some((&byte, tail)) = rest.split_first() else { return (input.len(), Token::More) };
            let (after, token) = match self.state {
                State::Failed => (rest, Some(Token::Invalid)),
                State::InString => self.string(rest),
                State::FirstKey | State::Key if let Some((key, kind, value)) = plain_key(rest) => {
                    (value, self.begin(kind, Some(key)))
                }
                State::InKey => (self.key(rest), None),
                State::InScalar => self.scalar(rest),
                State::Announced(Kind::Scalar) => {
                    self.word.clear();
                    self.state = State::InScalar;
                    self.scalar(rest)
                }
                State::Announced(kind) => {
                    self.open(kind);
                    (tail, None)
                }
                State::TooDeep => (tail, self.too_deep(byte)),
                _ if matches!(byte, b' ' | b'\n' | b'\r' | b'\t') => (tail, None),
                _ => {
                    let (consumed, token) = self.structure(byte);
                    (if consumed { tail } else { rest }, token)
                }
            };
            rest = after;
            if let Some(token) = token {
                return (input.len() - rest.len(), token);
            }
        }
    }

    /// Takes a byte between values, and says whether it is consumed.
    fn structure(&mut self, byte: u8) -> (bool, Option<Token<'static>>) {
        match (self.state, byte) {
            (State::FirstElement, b']') => (true, self.close(Kind::Array, true)),
            (State::FirstKey, b'}') => (true, self.close(Kind::Object, true)),
            (State::Value | State::FirstElement, _) if let Some(kind) = kind_of(byte) => {
                (false, self.begin(kind, None))
            }
            (State::FirstKey | State::Key, b'"') => {
                self.word.clear();
                self.state = State::InKey;
                (true, None)
            }
            (State::Colon, b':') => {
                self.state = State::Value;
                (true, None)
            }
            (State::AfterValue, b',') if self.in_object() => {
                self.state = State::Key;
                (true, self.report(Token::Comma))
            }
            (State::AfterValue, b',') if self.depth > 0 => {
                self.state = State::Value;
                (true, None)
            }
            (State::AfterValue, b'}') if self.in_object() => (true, self.close(Kind::Object, false)),
            (State::AfterValue, b']') if self.depth > 0 && !self.in_object() => (true, self.close(Kind::Array, false)),
            _ => (false, self.fail()),
        }
    }

    fn report<'a>(&self, token: Token<'a>) -> Option<Token<'a>> {
        self.skipping.is_none().then_some(token)
    }

    fn fail(&mut self) -> Option<Token<'static>> {
        self.state = State::Failed;
        Some(Token::Invalid)
    }

    fn begin<'a>(&mut self, kind: Kind, key: Option<&'a [u8]>) -> Option<Token<'a>> {
        self.state = State::Announced(kind);
        self.report(Token::Begin(kind, key))
    }

    fn open(&mut self, kind: Kind) {
        self.state = match kind {
            Kind::String | Kind::Scalar => State::InString,
            _ if self.depth == MAX_DEPTH => {
                self.excess = 1;
                State::TooDeep
            }
            Kind::Object | Kind::Array => {
                self.depth += 1;
                self.objects = self.objects << 1 | u128::from(kind == Kind::Object);
                if kind == Kind::Object { State::FirstKey } else { State::FirstElement }
            }
        };
    }

    fn close(&mut self, kind: Kind, empty: bool) -> Option<Token<'static>> {
        self.depth -= 1;
        self.objects >>= 1;
        self.end(kind, empty)
    }

    fn end(&mut self, kind: Kind, empty: bool) -> Option<Token<'static>> {
        self.state = State::AfterValue;
        let token = self.report(Token::End { kind, empty });
        if self.skipping == Some(self.depth) {
            self.skipping = None;
        }
        token
    }

    fn too_deep(&mut self, byte: u8) -> Option<Token<'static>> {
        match byte {
            b'"' => self.state = State::InString,
            b'{' | b'[' => self.excess += 1,
            b'}' | b']' => self.excess -= 1,
            _ => {}
        }
        if self.excess > 0 { None } else { self.end(if byte == b'}' { Kind::Object } else { Kind::Array }, false) }
    }

    /// Splits `input` before the quote that ends the current string, or at its end.
    fn string_content<'a>(&mut self, input: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let mut at = usize::from(self.escaped);
        while let Some(found) = input.get(at..).and_then(string_stop) {
            if input.get(at + found) == Some(&b'"') {
                self.escaped = false;
                return input.split_at(at + found);
            }
            at += found + 2;
        }
        self.escaped = at > input.len();
        (input, &[])
    }

    fn string<'a>(&mut self, input: &'a [u8]) -> (&'a [u8], Option<Token<'static>>) {
        let (content, rest) = match input {
            [b'"', ..] if !self.escaped => (&[][..], input),
            _ => self.string_content(input),
        };
        if !content.is_empty() && self.skipping.is_none() && self.excess == 0 {
            return (rest, Some(Token::Text(content.len())));
        }
        match rest.split_first() {
            None => (rest, None),
            Some((_quote, after)) if self.excess > 0 => {
                self.state = State::TooDeep;
                (after, None)
            }
            Some((_quote, after)) => (after, self.end(Kind::String, false)),
        }
    }

    fn key<'a>(&mut self, input: &'a [u8]) -> &'a [u8] {
        let (content, rest) = self.string_content(input);
        if self.skipping.is_none() {
            extend_within(&mut self.word, content, MAX_WORD_BYTES);
        }
        let Some((_quote, after)) = rest.split_first() else { return rest };
        if self.word.contains(&b'\\') {
            self.word = unescape(&self.word).into_bytes();
        }
        self.state = State::Colon;
        after
    }

    fn scalar<'a>(&mut self, input: &'a [u8]) -> (&'a [u8], Option<Token<'static>>) {
        let (text, rest) = input.split_at(input.iter().position(|&byte| !in_scalar(byte)).unwrap_or(input.len()));
        let mut word = text.get(..MAX_WORD_BYTES).unwrap_or(text);
        if rest.is_empty() || !self.word.is_empty() {
            extend_within(&mut self.word, text, MAX_WORD_BYTES);
            word = &self.word;
        }
        if rest.is_empty() {
            return (rest, None);
        }
        let cut_number = word.len() == MAX_WORD_BYTES && matches!(word.first(), Some(b'-' | b'0'..=b'9'));
        if !(cut_number || is_scalar(word)) {
            return (rest, self.fail());
        }
        if self.skipping.is_none() {
            self.scalar = Scalar::read(word);
        }
        (rest, self.end(Kind::Scalar, false))
    }
}

/// The fast path through a member: its key, the kind of its value, and the input from that value on. `None` unless
/// all of the key is here, with no escape in it.
#[inline]
fn plain_key(input: &[u8]) -> Option<(&[u8], Kind, &[u8])> {
    let [b'"', inside @ ..] = input else { return None };
    let (key, rest) = inside.split_at_checked(string_stop(inside).filter(|&length| length <= MAX_WORD_BYTES)?)?;
    let ([b'"', b':', b' ', value @ ..] | [b'"', b':', value @ ..]) = rest else { return None };
    Some((key, kind_of(*value.first()?)?, value))
}

fn kind_of(first_byte: u8) -> Option<Kind> {
    match first_byte {
        b'{' => Some(Kind::Object),
        b'[' => Some(Kind::Array),
        b'"' => Some(Kind::String),
        _ => in_scalar(first_byte).then_some(Kind::Scalar),
    }
}

fn in_scalar(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.')
}
