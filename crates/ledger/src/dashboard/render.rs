//! From an address to a whole page, or to one that says what is wrong with the address.

use maud::html;

use super::context::Dashboard;
use super::controls::chip;
use super::frame::{Content, document};
use super::link::{Link, Page};
use super::pages::{budgets, cache, request, requests, status, usage};
use super::widgets::{capitalised, name, notice, prose};
use crate::Result;
use crate::api::ApiError;

#[derive(Debug, PartialEq)]
pub struct Rendered {
    /// The HTTP status.
    pub status: u16,
    pub html: String,
}

impl Dashboard<'_> {
    /// `query` is the URL's query string, without the `?`. Only a ledger that cannot be read is an error.
    pub fn render(&self, page: Page, query: &str) -> Result<Rendered> {
        let link = Link::parse(page, query);
        let content = match page {
            Page::Usage => usage::render(self, &link).map(Some),
            Page::Requests => requests::render(self, &link).map(Some),
            Page::Request => request::render(self, &link),
            Page::Cache => cache::render(self, &link).map(Some),
            Page::Budgets => budgets::render(self, &link).map(Some),
            Page::Status => status::render(self, &link).map(Some),
        };
        let (status, content) = match content {
            Ok(Some(content)) => (200, content),
            Ok(None) => (404, not_found(&link)),
            Err(ApiError::BadQuery(mistake)) => (400, explained(&link, &mistake)),
            Err(ApiError::AdminOnly) => (403, explained(&link, "this needs the admin token")),
            Err(ApiError::Ledger(error)) => return Err(error),
        };
        let carried = if status == 200 { link } else { page.link() };
        Ok(Rendered { status, html: document(self, page, &carried, content) })
    }
}

fn explained(link: &Link, mistake: &str) -> Content {
    let body = html! {
        p role="alert" { (prose(&capitalised(mistake))) "." }
        p.chips { @for (parameter, value) in link.pairs() { (chip(link, parameter, value)) } }
        p { a.button href="./" { "Start again" } }
    };
    notice("This address cannot be shown", body).into()
}

fn not_found(link: &Link) -> Content {
    let body = html! {
        p { "No request has the id " code { (name(link.get("id"))) } ". It may be older than the ledger keeps." }
        p { a.button href=(Page::Requests.link().to_string()) { "All requests" } }
    };
    notice("No such request", body).into()
}
