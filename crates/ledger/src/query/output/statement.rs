//! The report as one HTML file that prints on A4. maud escapes all text that is not marked `PreEscaped`.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::sections::{self, Section};
use crate::query::report::Report;
use crate::query::totals::Sum;
use crate::text::{count, money, printable};

/// About as many digits as fit across an upright page.
const UPRIGHT_WIDTH: usize = 100;
/// Names wrap, but need this much to be read.
const KEY_WIDTH: usize = 16;

pub(super) fn render(report: &Report) -> String {
    let mut sections = Vec::new();
    if !report.total.is_empty() {
        sections.extend(sections::split(report).into_iter().chain([sections::charges(report)]));
        sections.extend(sections::usage(report));
    }
    let is_wide = sections.iter().any(|section| width(section, report.keys.len()) > UPRIGHT_WIDTH);
    let selected = report.selection.describe();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Usage statement" }
                style { (PreEscaped(include_str!("statement.css"))) @if is_wide { "@page { size: A4 landscape; }" } }
            }
            body {
                h1 { "Usage statement" }
                dl {
                    dt { "Covers" }
                    dd { @if selected.is_empty() { "All requests" } @else { "Requests " (printable(&selected.join(", "))) } }
                    dt { "Time zone" }
                    dd { (report.selection.zone.iana_name().unwrap_or("UTC")) }
                    (summary(report))
                }
                @for section in &sections { (table(section, report.keys.len())) }
                @for note in sections::notes(report) { p { (note) } }
                p.quiet { "Rows are rounded for display, so they may not add up to their total in the last place." }
            }
        }
    };
    page.into_string() + "\n"
}

/// The total has a column's widest figure, and a heading wraps between its words.
fn width(section: &Section, keys: usize) -> usize {
    let figures = section.header.iter().zip(&section.total).skip(keys);
    let widest = |(heading, total): (&String, &String)| heading.split(' ').map(str::len).fold(total.len(), usize::max);
    keys * KEY_WIDTH + figures.map(|column| widest(column) + 1).sum::<usize>()
}

fn summary(report: &Report) -> Markup {
    let total = &report.total;
    html! {
        dt { "Requests" }
        dd { (count(total[Sum::Requests])) }
        dt { "Tokens" }
        dd { (count(total.all_tokens())) }
        @if let Some(cost) = total.all_cost() {
            dt { "Cost" }
            dd {
                strong { (money(Some(cost))) @if let Some(currency) = &report.currency { " " (currency) } }
                @if total[Sum::EstimatedCost] > 0 { ", of which " (money(total.money(Sum::EstimatedCost))) " is estimated" }
            }
        }
    }
}

/// The total is a row of the body, since a browser repeats a table's foot on every page.
fn table(section: &Section, keys: usize) -> Markup {
    let cells =
        |row: &[String]| html! { @for (place, text) in row.iter().enumerate() { td.key[place < keys] { (text) } } };
    html! {
        h2 { (section.title) }
        table {
            thead { tr { @for (place, text) in section.header.iter().enumerate() { th.key[place < keys] { (text) } } } }
            tbody {
                @for row in &section.rows { tr { (cells(row)) } }
                tr.total { (cells(&section.total)) }
            }
        }
    }
}
