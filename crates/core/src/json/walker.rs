//! Names the values that a reader cares about, and passes over the rest.

use super::scanner::{Kind, Scanner, Token};
use super::values::Scalar;

/// The key under which an array's elements are looked up. No object has it: it is not UTF-8.
pub(crate) const ELEMENT: &[u8] = b"\xFF";

/// What is at the place where [`Walker::next`] stopped. `N` names a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step<N> {
    /// The input is used up.
    More,
    /// The value starts at the next byte.
    Begin(N, Kind),
    /// The last so many bytes are part of the string, still escaped.
    Text(N, usize),
    /// The last byte was a comma between two members of a named object.
    Comma,
    /// The last byte ended the value. `empty` is true of `{}` and `[]`.
    End { node: N, kind: Kind, empty: bool },
    /// The next byte cannot be JSON. No more input is consumed.
    Invalid,
}

impl<N> Step<N> {
    /// The same step, with its value named another way.
    pub(crate) fn map<M>(self, rename: impl FnOnce(N) -> M) -> Step<M> {
        match self {
            Self::More => Step::More,
            Self::Begin(node, kind) => Step::Begin(rename(node), kind),
            Self::Text(node, length) => Step::Text(rename(node), length),
            Self::Comma => Step::Comma,
            Self::End { node, kind, empty } => Step::End { node: rename(node), kind, empty },
            Self::Invalid => Step::Invalid,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Walker<N> {
    scanner: Scanner,
    root: N,
    /// The named values that are open, outermost first.
    path: Vec<N>,
}

impl<N: Copy> Walker<N> {
    pub(crate) fn new(root: N) -> Self {
        Self { scanner: Scanner::default(), root, path: Vec::new() }
    }

    /// Starts on a new document.
    pub(crate) fn reset(&mut self) {
        self.scanner.reset();
        self.path.clear();
    }

    /// The innermost named value that is open.
    pub(crate) fn current(&self) -> Option<N> {
        self.path.last().copied()
    }

    pub(crate) fn is_inside(&self, node: N) -> bool
    where
        N: PartialEq,
    {
        self.path.contains(&node)
    }

    /// After `Begin`: passes over that value after all. It gets no further step, not even an `End`.
    pub(crate) fn pass_over(&mut self) {
        self.path.pop();
        self.scanner.skip();
    }

    /// The value of the scalar that has just ended.
    pub(crate) fn scalar(&self) -> Scalar {
        self.scanner.last_scalar()
    }

    /// Whether an element of an array has just ended. The caller may then take further elements, each with the comma
    /// before it, and leave them out of the next input.
    pub(crate) fn is_after_element(&self) -> bool {
        self.scanner.is_after_element()
    }

    /// Consumes input up to the next step. `child` names a value by its parent and its key, or declines it.
    pub(crate) fn next(&mut self, input: &[u8], child: impl Fn(N, &[u8]) -> Option<N>) -> (usize, Step<N>) {
        let mut used = 0;
        loop {
            let (length, token) = self.scanner.next(input.get(used..).unwrap_or_default());
            used += length;
            let step = match token {
                Token::More => Some(Step::More),
                Token::Invalid => Some(Step::Invalid),
                Token::Comma => Some(Step::Comma),
                Token::Text(length) => self.current().map(|node| Step::Text(node, length)),
                Token::End { kind, empty } => self.path.pop().map(|node| Step::End { node, kind, empty }),
                Token::Begin(kind, key) => {
                    let key = key.unwrap_or(if self.scanner.in_object() { self.scanner.kept_key() } else { ELEMENT });
                    let node = self.current().map_or(Some(self.root), |parent| child(parent, key));
                    match node {
                        Some(node) => self.path.push(node),
                        None => self.scanner.skip(),
                    }
                    node.map(|node| Step::Begin(node, kind))
                }
            };
            if let Some(step) = step {
                return (used, step);
            }
        }
    }

    /// The span of every value in the document that `pieces` make up, in the order in which they end.
    #[cfg(any(test, feature = "internal"))]
    pub(crate) fn spans(mut self, pieces: &[&[u8]]) -> Option<Vec<std::ops::Range<u64>>> {
        let (mut at, mut open, mut spans) = (0, Vec::new(), Vec::new());
        // The space ends a scalar that is the whole document.
        for mut piece in pieces.iter().copied().chain([&b" "[..]]) {
            while !piece.is_empty() {
                let (used, step) = self.next(piece, |parent, _| Some(parent));
                piece = piece.get(used..)?;
                at += used as u64;
                match step {
                    Step::Begin(..) => open.push(at),
                    Step::End { .. } => spans.push(open.pop()?..at),
                    Step::Invalid => return None,
                    Step::More | Step::Text(..) | Step::Comma => {}
                }
            }
        }
        (open.is_empty() && !spans.is_empty()).then_some(spans)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn documents() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<i16>().prop_map(|number| Value::from(f64::from(number) / 8.0)),
            r#"[a-c"\\{}\[\],: é\n]{0,8}"#.prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 40, 5, |inner| {
            let members = prop::collection::btree_map(r#"[a-c"\\]{0,3}"#, inner.clone(), 0..5);
            prop_oneof![prop::collection::vec(inner, 0..5).prop_map(Value::from), members.prop_map(Value::from_iter)]
        })
    }

    fn in_order_of_ending(value: &Value, all: &mut Vec<Value>) {
        match value {
            Value::Array(elements) => elements.iter().for_each(|element| in_order_of_ending(element, all)),
            Value::Object(members) => members.values().for_each(|member| in_order_of_ending(member, all)),
            _ => {}
        }
        all.push(value.clone());
    }

    fn spans(text: &[u8], size: usize) -> Option<Vec<std::ops::Range<u64>>> {
        Walker::new(()).spans(&text.chunks(size).collect::<Vec<_>>())
    }

    fn keys_and_scalars(text: &[u8], size: usize) -> Vec<String> {
        let (mut walker, seen) = (Walker::new(()), std::cell::RefCell::new(Vec::new()));
        let note = |what: String| seen.borrow_mut().push(what);
        for mut piece in text.chunks(size) {
            while !piece.is_empty() {
                let (used, step) = walker.next(piece, |(), key| {
                    note(key.escape_ascii().to_string());
                    Some(())
                });
                piece = &piece[used..];
                match step {
                    Step::End { kind: Kind::Scalar, .. } => note(format!("{:?}", walker.scalar())),
                    Step::Invalid => return seen.take(),
                    _ => {}
                }
            }
        }
        seen.take()
    }

    proptest! {
        #[test]
        fn every_span_is_the_value_that_serde_json_reads(document in documents(), pretty: bool, size in 1..20usize) {
            let text = if pretty { format!("{document:#}") } else { document.to_string() };
            let read = |span: std::ops::Range<u64>| text[span.start as usize..span.end as usize].parse::<Value>().unwrap();
            let mut expected = Vec::new();
            in_order_of_ending(&document, &mut expected);
            assert_eq!(spans(text.as_bytes(), size).unwrap().into_iter().map(read).collect::<Vec<_>>(), expected);
        }

        #[test]
        fn keys_and_scalars_read_in_place_are_those_gathered_byte_by_byte(
            text in r#"\{( ?"([a-b]|\\u0061|\\"|b{190}){0,3}" ?: {0,2}(-?[0-9]{1,3}|1\.5|1{200}|true|null|"a"|\[7\]),){0,4}"":0\}"#,
        ) {
            assert_eq!(keys_and_scalars(text.as_bytes(), text.len()), keys_and_scalars(text.as_bytes(), 1));
        }

        #[test]
        fn validity_agrees_with_serde_json(text in r#"([\[\]{},: ]|"a"|"a":|0|1|-|\.|e|null|nul){0,9}"#, size in 1..9usize) {
            let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            assert_eq!(spans(text.as_bytes(), size).is_some(), valid, "{text}");
        }
    }

    #[test]
    fn a_run_of_ids_takes_no_steps() {
        let (mut walker, mut ids, mut rest) = (Walker::new(()), Vec::new(), &b"[1,22, 333,4.5]"[..]);
        for _ in ["the array begins", "its first element begins", "and ends"] {
            rest = &rest[walker.next(rest, |(), _| Some(())).0..];
        }
        assert!(walker.is_after_element());
        let used = crate::json::read_run(rest, &mut ids);
        assert_eq!((ids, &rest[used..]), (vec![22, 333], &b",4.5]"[..]));
    }

    #[test]
    fn pythons_numbers_are_json() {
        assert_eq!(spans(b"[NaN,-Infinity]", 3), Some(vec![1..4, 5..14, 0..15]));
    }

    #[test]
    fn no_depth_hides_what_follows() {
        let text = format!(r#"{{"a":{}"]"{},"b":7}}"#, "[".repeat(100_000), "]".repeat(100_000));
        let end = text.len() as u64;
        assert!(spans(text.as_bytes(), 1000).unwrap().ends_with(&[end - 2..end - 1, 0..end]));
    }
}
