//! The pages' addresses. All that a page shows follows from its address, so Back and bookmarks work.

use std::fmt;
use std::sync::LazyLock;

use crate::query::{Key, NO_NAME, SelectionOptions, parameters};

/// The parameters that say which times a page covers.
pub(super) const RANGE_PARAMETERS: [&str; 5] = ["range", "from", "to", "since", "until"];

/// The names of the parameters that filter records.
static FILTERS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let names = parameters::<SelectionOptions>().into_iter().map(|(name, _)| name);
    names.filter(|name| !RANGE_PARAMETERS.contains(&name.as_str()) && name != "time_zone").collect()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    Usage,
    Requests,
    Request,
    Cache,
    Budgets,
    Status,
}

impl Page {
    pub const ALL: [Self; 6] = [Self::Usage, Self::Requests, Self::Request, Self::Cache, Self::Budgets, Self::Status];

    /// All are in one folder, so that relative links work behind a proxy that adds a prefix.
    pub fn path(self) -> &'static str {
        match self {
            Self::Usage => "/",
            Self::Requests => "/requests",
            Self::Request => "/request",
            Self::Cache => "/cache",
            Self::Budgets => "/budgets",
            Self::Status => "/status",
        }
    }

    pub(super) fn title(self) -> String {
        format!("{self:?}")
    }

    pub(super) fn link(self) -> Link {
        Link { path: self.path(), pairs: Vec::new(), anchor: None }
    }
}

/// A path and its parameters. It displays as a relative URL, and each change gives a new one.
#[derive(Clone)]
pub(super) struct Link {
    path: &'static str,
    pairs: Vec<(String, String)>,
    /// The id of the part of the page to scroll to.
    anchor: Option<&'static str>,
}

impl Link {
    /// An empty value, as a form sends it, is no value.
    pub(super) fn parse(page: Page, query: &str) -> Self {
        let pair = |(name, value): (String, String)| match (name.as_str(), value.to_ascii_lowercase().as_str()) {
            // The first release's spellings of three presets.
            ("since", "all" | "1h" | "24h") => ("range".to_owned(), value.to_ascii_lowercase()),
            _ => (name.replace('-', "_"), value),
        };
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned().filter(|(_, value)| !value.is_empty());
        Self { pairs: pairs.map(pair).collect(), ..page.link() }
    }

    pub(super) fn path(&self) -> &'static str {
        self.path
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(super) fn filters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs().filter(|(name, _)| FILTERS.iter().any(|filter| filter == name))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.pairs().find(|pair| pair.0 == name).map(|(_, value)| value)
    }

    pub(super) fn query(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(self.pairs()).finish()
    }

    /// Another path, with these same parameters.
    pub(super) fn at(&self, path: &'static str) -> Self {
        Self { path, ..self.clone() }
    }

    pub(super) fn within(self, anchor: &'static str) -> Self {
        Self { anchor: Some(anchor), ..self }
    }

    /// Another page, with this one's range and filters.
    pub(super) fn to(&self, page: Page) -> Self {
        let selects = |name: &str| {
            RANGE_PARAMETERS.contains(&name) || name == "time_zone" || FILTERS.iter().any(|filter| filter == name)
        };
        self.keeping(|name, _| selects(name)).at(page.path())
    }

    pub(super) fn keeping(&self, keep: impl Fn(&str, &str) -> bool) -> Self {
        Self { pairs: self.pairs.iter().filter(|(name, value)| keep(name, value)).cloned().collect(), ..*self }
    }

    pub(super) fn without(&self, names: &[&str]) -> Self {
        self.keeping(|name, _| !names.contains(&name))
    }

    /// In place of any value that the parameter had.
    pub(super) fn with(&self, name: &str, value: impl ToString) -> Self {
        self.without(&[name]).and(name, value)
    }

    /// Beside any value that the parameter has.
    pub(super) fn and(mut self, name: &str, value: impl ToString) -> Self {
        self.pairs.push((name.to_owned(), value.to_string()));
        self
    }

    pub(super) fn with_range(&self, since: impl ToString, until: impl ToString) -> Self {
        self.without(&RANGE_PARAMETERS).and("since", since).and("until", until)
    }

    /// Narrowed to the records that have this name. A period has none; see [`with_range`](Self::with_range).
    pub(super) fn with_name(&self, key: &Key, name: Option<&str>) -> Self {
        let value = name.unwrap_or(NO_NAME);
        match key {
            // Its filter takes only true and false.
            Key::Field("cut_in_thought") if name.is_none() => {
                self.clone().and("exclude", "cut_in_thought=true").and("exclude", "cut_in_thought=false")
            }
            Key::Tag(tag) => {
                let prefix = format!("{tag}=");
                self.keeping(|name, value| name != "tag" || !value.starts_with(&prefix))
                    .and("tag", prefix.clone() + value)
            }
            _ => self.with(&key.to_string(), value),
        }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, ".{}{}{}", self.path, if self.pairs.is_empty() { "" } else { "?" }, self.query())?;
        self.anchor.map_or(Ok(()), |anchor| write!(f, "#{anchor}"))
    }
}
