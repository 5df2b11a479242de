//! Names the values that a reader cares about, and passes over the rest.

use std::ops::Range;

use super::scanner::{Scanner, Visitor};
use super::values::{Kind, Scalar};

/// What the walker has come to. `N` names a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step<N> {
    /// The input is used up.
    More,
    /// The value starts at the next byte.
    Begin(N, Kind),
    /// The last so many bytes are part of the string, still escaped.
    Text(N, usize),
    /// The last byte ended the value. `empty` is true of `{}` and `[]`.
    End { node: N, kind: Kind, empty: bool, scalar: Option<Scalar> },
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
            Self::End { node, kind, empty, scalar } => Step::End { node: rename(node), kind, empty, scalar },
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

    /// Reads `input` until it is used up, or the document ends or proves invalid, and gives the number of bytes read.
    ///
    /// `child` names a value by its parent, its key and its kind, or declines it. `each` gets every step, with the
    /// bytes that led up to it and the innermost named value that those are in.
    pub(crate) fn walk(
        &mut self,
        input: &[u8],
        child: impl Fn(N, &[u8], Kind) -> Option<N>,
        each: impl FnMut(Option<N>, Step<N>, &[u8]),
    ) -> usize {
        let mut walk = Walk { root: self.root, path: &mut self.path, input, reported: 0, child, each };
        // All walkers share one copy of the scanner's loop, which keeps the Envoy filter small.
        let used = self.scanner.scan::<dyn Visitor>(input, &mut walk);
        if self.scanner.has_failed() {
            walk.step(used, Step::Invalid);
        } else if walk.reported < used {
            walk.step(used, Step::More);
        }
        used
    }

    /// The span of every value in the document that `pieces` make up, in the order in which they end.
    #[cfg(any(test, feature = "internal"))]
    pub(crate) fn spans(mut self, pieces: &[&[u8]]) -> Option<Vec<Range<u64>>> {
        let (mut at, mut open, mut spans) = (0, Vec::new(), Vec::new());
        let mut each = |_, step, bytes: &[u8]| {
            at += bytes.len() as u64;
            match step {
                Step::Begin(..) => open.push(at),
                Step::End { .. } => spans.extend(open.pop().map(|start| start..at)),
                Step::More | Step::Text(..) | Step::Invalid => {}
            }
        };
        // The space ends a scalar that is the whole document.
        for mut piece in pieces.iter().copied().chain([&b" "[..]]) {
            while !piece.is_empty() && !self.scanner.has_failed() {
                piece = piece.get(self.walk(piece, |parent, _, _| Some(parent), &mut each)..)?;
            }
        }
        (open.is_empty() && !spans.is_empty() && !self.scanner.has_failed()).then_some(spans)
    }
}

/// One call of [`Walker::walk`].
struct Walk<'a, N, Child, Each> {
    root: N,
    path: &'a mut Vec<N>,
    input: &'a [u8],
    /// How many bytes of the input `each` has had.
    reported: usize,
    child: Child,
    each: Each,
}

impl<N: Copy, Child, Each: FnMut(Option<N>, Step<N>, &[u8])> Walk<'_, N, Child, Each> {
    fn step(&mut self, at: usize, step: Step<N>) {
        let bytes = self.input.get(self.reported..at).unwrap_or_default();
        self.reported = at;
        (self.each)(self.path.last().copied(), step, bytes);
    }
}

impl<N: Copy, Child, Each> Visitor for Walk<'_, N, Child, Each>
where
    Child: Fn(N, &[u8], Kind) -> Option<N>,
    Each: FnMut(Option<N>, Step<N>, &[u8]),
{
    fn begin(&mut self, at: usize, key: &[u8], kind: Kind) -> bool {
        let named = self.path.last().map_or(Some(self.root), |&parent| (self.child)(parent, key, kind));
        let Some(node) = named else { return false };
        self.step(at, Step::Begin(node, kind));
        self.path.push(node);
        true
    }

    fn text(&mut self, text: Range<usize>) {
        if let Some(&node) = self.path.last() {
            self.step(text.end, Step::Text(node, text.len()));
        }
    }

    fn end(&mut self, at: usize, kind: Kind, empty: bool, scalar: Option<Scalar>) {
        if let Some(&node) = self.path.last() {
            self.step(at, Step::End { node, kind, empty, scalar });
            self.path.pop();
        }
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
        let child = |(), key: &[u8], _| {
            note(key.escape_ascii().to_string());
            Some(())
        };
        for piece in text.chunks(size) {
            walker.walk(piece, child, |_, step, _| {
                if let Step::End { scalar: Some(scalar), .. } = step {
                    note(format!("{scalar:?}"));
                }
            });
        }
        seen.take()
    }

    /// Where a list ends whose elements are all passed over, or the first byte that cannot be JSON.
    fn skipped_to(text: &[u8], size: usize) -> Result<usize, usize> {
        let (mut walker, mut at, mut outcome) = (Walker::new(()), 0, None);
        for piece in text.chunks(size) {
            walker.walk(
                piece,
                |(), _, _| None,
                |_, step, bytes| {
                    at += bytes.len();
                    match step {
                        Step::End { .. } => outcome = outcome.or(Some(Ok(at))),
                        Step::Invalid => outcome = outcome.or(Some(Err(at))),
                        _ => {}
                    }
                },
            );
        }
        outcome.unwrap_or(Err(at))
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
        fn a_value_is_passed_over_at_once_as_it_is_byte_by_byte(
            document in documents(),
            pretty: bool,
            changes in prop::collection::vec((any::<prop::sample::Index>(), r#"[\[\]{},:"\\ 0.e-]?"#), 0..3),
            size in 2..200usize,
        ) {
            let mut text = if pretty { format!("[{document:#}]") } else { format!("[{document}]") }.into_bytes();
            for (place, new) in &changes {
                let at = place.index(text.len());
                text.splice(at..=at, new.bytes().chain(*b" "));
            }
            assert_eq!(skipped_to(&text, size), skipped_to(&text, 1));
            assert!(!changes.is_empty() || skipped_to(&text, size) == Ok(text.len()));
        }

        #[test]
        fn validity_agrees_with_serde_json(text in r#"([\[\]{},: ]|"a"|"a":|0|1|-|\.|e|null|nul){0,9}"#, size in 1..9usize) {
            let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
            assert_eq!(spans(text.as_bytes(), size).is_some(), valid, "{text}");
        }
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
