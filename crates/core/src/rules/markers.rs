//! A parser's markers, as token ids of one vocabulary.

use std::collections::BTreeMap;

use super::parsers::{Marker, PARSERS, Parser, Rule, Switch};

/// The most token ids that one marker may have.
pub(crate) const MAX_MARKER_IDS: usize = 12;

/// The ids of markers, and of their pieces, by text.
pub(crate) type Vocabulary = BTreeMap<String, Vec<u32>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Start { reopens: bool },
    End,
}

/// How one model marks its thoughts: a row of the table, or the user's own markers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scheme {
    pub(crate) rule: Rule,
    pub(crate) starts: Vec<Vec<String>>,
    pub(crate) ends: Vec<Vec<String>>,
    pub(crate) closers: Vec<Vec<String>>,
    pub(crate) switch: Switch,
    pub(crate) starts_open: bool,
    pub(crate) reopens: bool,
}

impl From<&Parser> for Scheme {
    fn from(parser: &Parser) -> Self {
        let owned = |markers: &[Marker]| {
            markers.iter().map(|pieces| pieces.iter().map(|piece| (*piece).to_owned()).collect()).collect()
        };
        let &Parser { rule, switch, starts_open, reopens, .. } = parser;
        let (starts, ends, closers) = (owned(parser.starts), owned(parser.ends), owned(parser.closers));
        Self { rule, starts, ends, closers, switch, starts_open, reopens }
    }
}

impl Scheme {
    /// The schemes whose markers count: this one, or under `auto` every one that is made of plain tokens.
    fn members(&self) -> Vec<Scheme> {
        match self.rule {
            Rule::Auto => {
                let usable = |parser: &&Parser| matches!(parser.rule, Rule::UntilEnd | Rule::Marked | Rule::Sequences);
                PARSERS.iter().filter(usable).map(Scheme::from).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// Looks the markers up through `encode`, which gives a text's ids.
    pub(crate) fn learn(&self, mut encode: impl FnMut(&str) -> Vec<u32>) -> Vocabulary {
        let mut found = Vocabulary::new();
        for scheme in self.members().iter().filter(|scheme| !matches!(scheme.rule, Rule::Fixed(..) | Rule::Text)) {
            for (place, pieces) in scheme.ends.iter().chain(&scheme.starts).chain(&scheme.closers).enumerate() {
                let known = scheme.learn_marker(pieces, &mut encode, &mut found);
                if !known && place == 0 {
                    break;
                }
            }
        }
        found
    }

    fn learn_marker(
        &self,
        pieces: &[String],
        encode: &mut impl FnMut(&str) -> Vec<u32>,
        found: &mut Vocabulary,
    ) -> bool {
        let mut ids = Vec::new();
        for piece in pieces {
            let encoded = encode(piece);
            // Text of several tokens merges with its neighbours, unless special tokens stand on its sides.
            let fenced =
                self.rule == Rule::Sequences && piece.bytes().all(|byte| !b"<|>".contains(&byte) && byte < 0x80);
            if encoded.is_empty() || (encoded.len() > 1 && !fenced) {
                return false;
            }
            ids.extend(encoded);
        }
        let usable = ids.len() <= MAX_MARKER_IDS;
        if usable {
            found.insert(pieces.concat(), ids);
        }
        usable
    }

    /// The markers' ids, if the vocabulary has enough of them to count with.
    pub(crate) fn resolve(&self, vocabulary: &Vocabulary) -> Option<Markers> {
        let ids_of = |markers: &[Vec<String>]| -> Vec<Vec<u32>> {
            let by_pieces = |pieces: &[String]| {
                pieces
                    .iter()
                    .map(|piece| vocabulary.get(piece).cloned())
                    .collect::<Option<Vec<_>>>()
                    .map(|ids| ids.concat())
            };
            let ids = |pieces: &Vec<String>| vocabulary.get(&pieces.concat()).cloned().or_else(|| by_pieces(pieces));
            markers.iter().filter_map(ids).filter(|ids| (1..=MAX_MARKER_IDS).contains(&ids.len())).collect()
        };
        let mut list: Vec<(Vec<u32>, Role)> = Vec::new();
        for scheme in self.members() {
            let (starts, ends) = match scheme.rule {
                Rule::Fixed(starts, ends) => (to_vecs(starts), to_vecs(ends)),
                _ => (ids_of(&scheme.starts), ids_of(&scheme.ends)),
            };
            // Without a start marker, a thought that is not open from the outset could never be seen.
            if ends.is_empty() || (starts.is_empty() && !self.starts_open && self.switch == Switch::None) {
                continue;
            }
            let mut marks: Vec<_> = ends.into_iter().map(|ids| (ids, Role::End)).collect();
            if self.rule != Rule::UntilEnd {
                marks.extend(starts.into_iter().map(|ids| (ids, Role::Start { reopens: scheme.reopens })));
                marks.extend(ids_of(&scheme.closers).into_iter().map(|ids| (ids, Role::End)));
            }
            for (ids, role) in marks {
                if !list.iter().any(|(known, _)| *known == ids) {
                    let longer = list.partition_point(|(known, _)| known.len() >= ids.len());
                    list.insert(longer, (ids, role));
                }
            }
        }
        let last_ids: Vec<_> = list.iter().filter_map(|(ids, _)| ids.last().copied()).collect();
        let bounds = (*last_ids.iter().min()?, *last_ids.iter().max()?);
        let &Self { rule, switch, starts_open, .. } = self;
        Some(Markers { list, last_ids, bounds, rule, switch, starts_open })
    }
}

fn to_vecs(markers: &[&[u32]]) -> Vec<Vec<u32>> {
    markers.iter().map(|ids| ids.to_vec()).collect()
}

/// What a counter needs to know.
#[derive(Debug)]
pub(crate) struct Markers {
    /// Longest first, so that a marker wins over one that is its tail.
    list: Vec<(Vec<u32>, Role)>,
    last_ids: Vec<u32>,
    /// The least and the greatest of `last_ids`. Special tokens sit together, so these rule nearly every id out.
    bounds: (u32, u32),
    pub(crate) rule: Rule,
    pub(crate) switch: Switch,
    pub(crate) starts_open: bool,
}

impl Markers {
    #[inline]
    pub(crate) fn may_end_with(&self, id: u32) -> bool {
        (self.bounds.0..=self.bounds.1).contains(&id) && self.last_ids.contains(&id)
    }

    /// The role and length of the marker that ends `back` ids before the end of `recent`.
    pub(crate) fn ending(&self, recent: &Recent, back: u64) -> Option<(Role, u64)> {
        let matches = |ids: &[u32]| ids.iter().rev().zip(back..).all(|(id, back)| recent.before_end(back) == Some(*id));
        self.list.iter().find(|(ids, _)| matches(ids)).map(|(ids, role)| (*role, ids.len() as u64))
    }
}

/// The last ids of a sequence: enough for the longest marker to end three ids back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recent {
    ring: [u32; Self::SIZE as usize],
    seen: u64,
}

impl Recent {
    pub(crate) const SIZE: u64 = 16;

    #[inline]
    pub(crate) fn push(&mut self, id: u32) {
        if let Some(slot) = self.ring.get_mut((self.seen % Self::SIZE) as usize) {
            *slot = id;
        }
        self.seen += 1;
    }

    /// How many ids there have been.
    pub(crate) fn seen(&self) -> u64 {
        self.seen
    }

    fn before_end(&self, back: u64) -> Option<u32> {
        let position = self.seen.checked_sub(back + 1).filter(|_| back < Self::SIZE)?;
        self.ring.get((position % Self::SIZE) as usize).copied()
    }
}
