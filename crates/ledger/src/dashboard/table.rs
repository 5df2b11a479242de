//! Tables. On a narrow screen the style sheet turns each row into a block, with a label on every figure.

use maud::{Markup, html};

use super::link::Link;

/// The most rows that a table's link for more leads to.
pub(super) const MANY_ROWS: usize = 1000;

pub(super) struct Column {
    heading: String,
    role: Role,
    /// Where a click on the heading leads, and the order that the rows are in if it is by this column.
    sort: Option<(Link, Option<Direction>)>,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// Says what the row is.
    Name,
    /// The row's main figure, which stays beside its name at any width.
    Lead,
    Figure,
    Text,
    /// A sentence or a bar, which gets a line of its own on a narrow screen.
    Wide,
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Ascending,
    Descending,
}

pub(super) struct Row {
    /// One for each column.
    pub cells: Vec<Markup>,
    pub is_total: bool,
}

impl Column {
    pub(super) fn new(heading: impl Into<String>, role: Role) -> Self {
        Self { heading: heading.into(), role, sort: None }
    }

    pub(super) fn sortable(self, link: Link, current: Option<Direction>) -> Self {
        Self { sort: Some((link, current)), ..self }
    }

    fn class(&self) -> &'static str {
        match self.role {
            Role::Name => "name",
            Role::Lead => "lead",
            Role::Figure => "number",
            Role::Text => "text",
            Role::Wide => "wide",
        }
    }

    fn header(&self) -> Markup {
        let order = self.sort.as_ref().and_then(|(_, current)| *current).map(|direction| match direction {
            Direction::Ascending => "ascending",
            Direction::Descending => "descending",
        });
        html! {
            th.(self.class()) scope="col" aria-sort=[order] {
                @if let Some((link, _)) = &self.sort { a href=(link.to_string()) { (self.heading) } } @else { (self.heading) }
            }
        }
    }
}

impl From<Vec<Markup>> for Row {
    fn from(cells: Vec<Markup>) -> Self {
        Self { cells, is_total: false }
    }
}

/// The total is a row of the body, since a browser repeats a table's foot on every printed page.
pub(super) fn table(columns: &[Column], rows: impl IntoIterator<Item: Into<Row>>) -> Markup {
    html! {
        table.sortable[columns.iter().any(|column| column.sort.is_some())] {
            thead { tr { @for column in columns { (column.header()) } } }
            tbody {
                @for Row { cells, is_total } in rows.into_iter().map(Into::into) {
                    tr.total[is_total] {
                        @for (column, cell) in columns.iter().zip(cells) {
                            td.(column.class()) data-label=(column.heading) { (cell) }
                        }
                    }
                }
            }
        }
    }
}
