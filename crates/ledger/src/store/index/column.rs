//! One field of all the records of a segment.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// A code for each record. 0 is null. Any other is a number plus 1, or the place of a name, counted from 1.
#[derive(Default)]
pub(crate) struct Column {
    pub codes: Vec<u64>,
    /// The distinct names, end to end.
    text: String,
    /// Where each name ends in `text`.
    ends: Vec<usize>,
}

impl Column {
    pub(super) fn of_nulls(records: usize) -> Self {
        Self { codes: vec![0; records], ..Self::default() }
    }

    #[inline]
    pub(crate) fn number(&self, row: usize) -> Option<u64> {
        self.codes[row].checked_sub(1)
    }

    /// What each code stands for, starting with the null of code 0.
    pub(crate) fn names(&self) -> impl Iterator<Item = Option<&str>> {
        let starts = [0].iter().chain(&self.ends);
        [None].into_iter().chain(starts.zip(&self.ends).map(|(&start, &end)| self.text.get(start..end)))
    }

    /// The stored form: the codes in little-endian, all as wide as the largest needs, and the names in postcard.
    pub(super) fn to_blobs(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let largest = self.codes.iter().copied().max().filter(|&largest| largest > 0)?;
        let width = (largest.ilog2() as usize / 8 + 1).next_power_of_two();
        let codes = self.codes.iter().flat_map(|code| code.to_le_bytes().into_iter().take(width)).collect();
        Some((codes, postcard::to_allocvec(&(&self.text, &self.ends)).ok()?))
    }

    /// None if the blobs are damaged.
    pub(super) fn from_blobs(records: usize, has_names: bool, codes: &[u8], names: &[u8]) -> Option<Self> {
        /// Also gives the largest code. It is found before the codes are widened, so that SIMD compares more at once.
        fn unpack<const WIDTH: usize, T>(bytes: &[u8], read: impl Fn([u8; WIDTH]) -> T + Copy) -> (Vec<u64>, u64)
        where
            T: Into<u64> + Ord + Default,
        {
            let codes = bytes.as_chunks().0.iter().copied().map(read);
            (codes.clone().map(T::into).collect(), codes.fold(T::default(), T::max).into())
        }
        let (codes, largest) = match codes.len().checked_div(records)? {
            1 => unpack(codes, u8::from_le_bytes),
            2 => unpack(codes, u16::from_le_bytes),
            4 => unpack(codes, u32::from_le_bytes),
            _ => unpack(codes, u64::from_le_bytes),
        };
        let (text, ends): (String, Vec<usize>) = postcard::from_bytes(names).ok()?;
        let is_whole = codes.len() == records && (!has_names || largest <= ends.len() as u64);
        is_whole.then_some(Self { codes, text, ends })
    }
}

/// Takes one value for each record, and then `finish`.
pub(super) struct ColumnBuilder {
    codes: Vec<u64>,
    names: IndexSet<Box<str>, RandomState>,
}

impl ColumnBuilder {
    /// All of a segment's columns fill side by side, so growing them would leave as much memory in gaps as they hold.
    pub(super) fn new(records: usize) -> Self {
        Self { codes: Vec::with_capacity(records), names: IndexSet::default() }
    }

    pub(super) fn push_number(&mut self, number: Option<u64>) {
        self.codes.push(number.map_or(0, |number| number.saturating_add(1)));
    }

    pub(super) fn push_name(&mut self, name: Option<&str>) {
        let place =
            name.map(|name| self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0));
        self.push_number(place.map(|place| place as u64));
    }

    pub(super) fn finish(self) -> Column {
        let mut column = Column { codes: self.codes, ..Column::default() };
        for name in self.names {
            column.text.push_str(&name);
            column.ends.push(column.text.len());
        }
        column
    }
}
