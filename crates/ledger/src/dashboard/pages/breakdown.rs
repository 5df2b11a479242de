//! The Usage page's table: a report, with links to its other keys and orders and to the requests behind each count.

use maud::{Markup, html};
use toktally_core::Money;

use crate::dashboard::controls::hidden;
use crate::dashboard::link::{Link, Page};
use crate::dashboard::table::{Column, Direction, MANY_ROWS, Role, Row, table};
use crate::dashboard::view::View;
use crate::dashboard::widgets::{
    CostFormat, Tone, change, cost_heading, counted, key_heading, linked, meter, name, request_count,
};
use crate::query::{self, Grouping, Key, Period, Sum, Table, Totals};
use crate::text::{UNKNOWN, count, millis, percent};

/// The heading of each figure, and its word for `sort`.
const FIGURES: [(&str, &str); 8] = [
    ("Requests", "requests"),
    ("Aborted", "aborted"),
    ("Failed", "failed"),
    ("Prompt", "prompt_tokens"),
    ("Cached", "cache_hit_rate"),
    ("Completion", "completion_tokens"),
    ("Reasoning", "reasoning_share"),
    ("TTFT", "ttft_p50_ms"),
];

pub(super) struct Breakdown<'a> {
    pub view: &'a View<'a>,
    pub grouping: &'a Grouping,
    /// The word for the rows' order.
    pub sort: &'a str,
    pub table: &'a Table,
    /// The period before, if it has requests.
    pub earlier: Option<&'a Table>,
}

impl Breakdown<'_> {
    pub(super) fn render(&self) -> Markup {
        let (link, Table { rows, others, other_groups, total }) = (&self.view.link, self.table);
        let headings = Vec::from_iter(self.grouping.keys.iter().map(key_heading));
        let unnamed = |first: Markup| [first].into_iter().chain(headings.iter().skip(1).map(|_| html! {})).collect();
        let mut shown = Vec::from_iter(rows.iter().map(|row| self.named_row(row)));
        if *other_groups > 0 {
            let label = html! { span.quiet { (counted(*other_groups as u64, "other")) } };
            shown.push(self.row(unnamed(label), others, None, None));
        }
        let earlier_total = self.earlier.map(|earlier| self.weight(&earlier.total));
        let total = self.row(unnamed(html! { "Total" }), total, earlier_total, Some(link.to(Page::Requests)));
        shown.push(Row { is_total: true, ..total });
        let has_more = *other_groups > 0 && self.grouping.top == Some(rows.len()) && rows.len() < MANY_ROWS;
        html! {
            section.card #breakdown {
                .bar {
                    h2 { "By " (headings.join(" and ").to_lowercase()) }
                    (self.key_tabs())
                    form.search action="#breakdown" autocomplete="off" role="search" {
                        (hidden(&link.without(&["search"])))
                        input type="search" name="search" value=[link.get("search")] placeholder="Search names"
                            aria-label="Search names";
                    }
                }
                @if let Some(text) = link.get("search") {
                    p.note { @if rows.is_empty() { "No name has " } @else { "Names with " } q { (name(Some(text))) } "." }
                }
                (table(&self.columns(), shown))
                @if has_more {
                    p.more {
                        a.button href=(link.with("top", MANY_ROWS).within("breakdown").to_string()) {
                            @if rows.len() + other_groups <= MANY_ROWS { "Show all" } @else { "Show the first " (count(MANY_ROWS as u64)) }
                        }
                    }
                }
            }
        }
    }

    fn key_tabs(&self) -> Markup {
        let tags = self.view.dashboard.api.settings.tag_keys().map(|tag| Key::Tag(tag.to_owned()));
        let is_common = |key: &Key| match key {
            Key::Field("tenant") => self.view.dashboard.is_admin(),
            Key::Field(name) => ["model", "user", "client", "session"].contains(name),
            _ => *key == Key::Period(Period::Day),
        };
        let (common, rare): (Vec<_>, Vec<_>) = tags.chain(Key::built_in()).partition(is_common);
        let tab = |key: &Key| {
            let link = self.view.link.to(Page::Usage).with("by", key).within("breakdown");
            let is_current = self.grouping.keys == std::slice::from_ref(key);
            html! { a href=(link.to_string()) aria-current=[is_current.then_some("true")] { (key_heading(key)) } }
        };
        html! {
            nav.pills aria-label="Break down by" {
                @for key in &common { (tab(key)) }
                details.menu { summary { "More" } div { @for key in &rare { (tab(key)) } } }
            }
        }
    }

    fn has_prices(&self) -> bool {
        !self.view.dashboard.pricing().is_empty()
    }

    /// Rows of periods, or of several keys, have no like in the period before.
    fn shows_change(&self) -> bool {
        self.earlier.is_some() && matches!(self.grouping.keys[..], [Key::Field(_) | Key::Tag(_)])
    }

    /// What a row's share and change are measured in.
    fn weight(&self, totals: &Totals) -> u128 {
        if self.has_prices() { totals.all_cost().map_or(0, Money::femtos) } else { totals.all_tokens() }
    }

    fn columns(&self) -> Vec<Column> {
        let column = |heading: String, role, sort: &str| {
            let link = self.view.link.without(&["reverse"]).with("sort", sort).within("breakdown");
            let (is_current, is_reversed) = (self.sort == sort, self.grouping.reverse);
            let direction = if (sort == "name") != is_reversed { Direction::Ascending } else { Direction::Descending };
            let link = if is_current && !is_reversed { link.with("reverse", true) } else { link };
            Column::new(heading, role).sortable(link, is_current.then_some(direction))
        };
        let keys = self.grouping.keys.iter().enumerate().map(|(place, key)| match place {
            0 => column(key_heading(key), Role::Name, "name"),
            _ => Column::new(key_heading(key), Role::Text),
        });
        let lead = match self.has_prices() {
            true => column(cost_heading(self.view.dashboard.pricing()), Role::Lead, "cost"),
            false => column("Tokens".into(), Role::Lead, "tokens"),
        };
        let change = self.shows_change().then(|| Column::new("Change", Role::Figure));
        let figures = FIGURES.map(|(heading, sort)| column(heading.into(), Role::Figure, sort));
        keys.chain([lead]).chain(change).chain(figures).collect()
    }

    fn named_row(&self, query::Row { labels, totals }: &query::Row) -> Row {
        let keys = &self.grouping.keys;
        // A name leads to its own usage, by the key that most often comes next.
        let is_by_model = keys.contains(&Key::Field("model"));
        let next = match (is_by_model, self.view.dashboard.is_admin()) {
            (false, _) => "model",
            (true, true) => "tenant",
            (true, false) => "user",
        };
        let own_usage = self.view.narrowed(Page::Usage, keys, labels).map(|link| link.with("by", next));
        let mut names = Vec::from_iter(labels.iter().map(|it| linked(own_usage.clone(), name(it.text.as_deref()))));
        let share = self.weight(totals) as f64 / self.weight(&self.table.total).max(1) as f64;
        names[0] = html! { (names[0]) (meter(share, Tone::Plain)) };
        let earlier = self.earlier.map(|earlier| {
            earlier.rows.iter().find(|row| row.labels == *labels).map_or(0, |row| self.weight(&row.totals))
        });
        self.row(names, totals, earlier, self.view.narrowed(Page::Requests, keys, labels))
    }

    fn row(&self, mut cells: Vec<Markup>, totals: &Totals, earlier: Option<u128>, requests: Option<Link>) -> Row {
        let ended = |sum, outcome| request_count(totals[sum], requests.as_ref().map(|it| it.with("outcome", outcome)));
        let tokens = |exact, estimated| {
            html! { (count(totals[exact])) @if totals[estimated] > 0 { " " small { "+ ≈ " (count(totals[estimated])) } } }
        };
        cells.push(if self.has_prices() {
            self.cost(totals)
        } else {
            html! { (count(totals.all_tokens())) }
        });
        if self.shows_change() {
            cells.push(earlier.and_then(|earlier| change(self.weight(totals), earlier)).unwrap_or(html! { (UNKNOWN) }));
        }
        cells.extend([
            request_count(totals[Sum::Requests], requests.clone()),
            ended(Sum::Aborted, "aborted"),
            ended(Sum::Failed, "failed"),
            tokens(Sum::Prompt, Sum::EstimatedPrompt),
            html! { (percent(totals.cache_hit_rate())) },
            tokens(Sum::Output, Sum::EstimatedOutput),
            html! { (percent(totals.reasoning_share())) },
            html! { (millis(totals.ttft_ms.percentile(50))) },
        ]);
        cells.into()
    }

    /// The whole cost, over what of it is estimated and what is missing from it.
    fn cost(&self, totals: &Totals) -> Markup {
        let format = CostFormat::for_total(self.table.total.all_cost());
        html! {
            (format.text(totals.all_cost()))
            @if totals[Sum::EstimatedCost] > 0 { " " small { "≈ " (format.text(totals.money(Sum::EstimatedCost))) " estimated" } }
            @if totals[Sum::Unpriced] > 0 { " " small.warn { (count(totals[Sum::Unpriced])) " unpriced" } }
        }
    }
}
