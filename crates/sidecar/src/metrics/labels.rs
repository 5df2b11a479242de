//! Label values for names that clients choose.

use std::borrow::Cow;
use std::collections::HashMap;

/// Longer names are cut, so that a client cannot inflate every scrape.
const MAX_VALUE_BYTES: usize = 128;

/// A label value, as its place among the [`Labels`] that gave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Label(usize);

impl Label {
    /// Prometheus takes an empty value to be no label.
    const UNKNOWN: Self = Self(0);
    /// Every name that has no value of its own.
    pub(super) const OTHER: Self = Self(1);
}

/// The values of one label, at most `cap` beside the two fixed ones.
#[derive(Clone)]
pub(super) struct Labels {
    cap: usize,
    values: Vec<String>,
    places: HashMap<String, Label>,
    /// Served requests that were counted under [`Label::OTHER`] for want of room.
    pub(super) overflows: u64,
}

impl Labels {
    pub(super) fn new(cap: usize) -> Self {
        let values = vec![String::new(), "(other)".to_owned()];
        let places = values.iter().cloned().zip([Label::UNKNOWN, Label::OTHER]).collect();
        Self { cap: cap.saturating_add(values.len()), values, places, overflows: 0 }
    }

    /// A name gets a new value only if the engine `served` its request, since anyone can make up a model or a key.
    pub(super) fn label(&mut self, name: Option<&str>, served: bool) -> Label {
        let Some(name) = name else { return Label::UNKNOWN };
        // Names that become the same text must share a series: Prometheus refuses one that appears twice.
        let value = printable(name);
        if let Some(label) = self.places.get(value.as_ref()) {
            return *label;
        }
        if !served || self.values.len() >= self.cap {
            self.overflows += u64::from(served);
            return Label::OTHER;
        }
        let label = Label(self.values.len());
        self.values.push(value.to_string());
        self.places.insert(value.into_owned(), label);
        label
    }

    pub(super) fn value(&self, label: Label) -> &str {
        &self.values[label.0]
    }
}

fn printable(name: &str) -> Cow<'_, str> {
    let name = &name[..name.floor_char_boundary(MAX_VALUE_BYTES)];
    if name.contains(char::is_control) { name.replace(char::is_control, "?").into() } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(labels: &mut Labels, name: &str, served: bool) -> String {
        let label = labels.label(Some(name), served);
        labels.value(label).to_owned()
    }

    #[test]
    fn refused_names_leave_the_cap_to_served_ones() {
        let mut labels = Labels::new(2);
        for junk in 0..10 {
            assert_eq!(value(&mut labels, &format!("junk-{junk}"), false), "(other)");
        }
        assert_eq!(["a", "b", "c"].map(|name| value(&mut labels, name, true)), ["a", "b", "(other)"]);
        assert_eq!(value(&mut labels, "a", false), "a");
        assert_eq!(labels.overflows, 1);
    }

    #[test]
    fn names_that_print_alike_share_a_label() {
        let mut labels = Labels::new(10);
        let long = "語".repeat(100);
        assert_eq!(value(&mut labels, &long, true), "語".repeat(42));
        assert_eq!(labels.label(Some(&long), true), labels.label(Some(&format!("{long}!")), true));
        assert_eq!(labels.label(Some("a\n"), true), labels.label(Some("a\0"), true));
        assert_eq!(labels.label(Some("(other)"), true), Label::OTHER);
        assert_eq!(labels.label(Some(""), true), labels.label(None, true));
    }
}
