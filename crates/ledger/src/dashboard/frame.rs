//! What every page has around its content.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::context::Dashboard;
use super::link::{Link, Page};
use super::widgets::{Tone, badge, name};

const SCRIPT: &str = include_str!("assets/page.js");
const STYLE: &str = concat!(
    include_str!("assets/page.css"),
    include_str!("assets/chart.css"),
    include_str!("assets/table.css"),
    include_str!("assets/print.css"),
);

/// Nothing may be loaded and only our own script may run, so a name that escaped its quoting could still do nothing.
pub static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; \
         base-uri 'none'; frame-ancestors 'none'",
        STANDARD.encode(Sha256::digest(SCRIPT))
    )
});

/// What a page makes.
pub(super) struct Content {
    pub body: Markup,
    /// The same view as CSV, and the words of the link to it.
    pub csv: Option<(Link, String)>,
}

impl Content {
    pub(super) fn with_csv(body: Markup, link: Link) -> Self {
        Self { body, csv: Some((link, "Download CSV".to_owned())) }
    }
}

impl From<Markup> for Content {
    fn from(body: Markup) -> Self {
        Self { body, csv: None }
    }
}

/// The tabs take the range and filters of `link` along.
pub(super) fn document(dashboard: &Dashboard<'_>, page: Page, link: &Link, content: Content) -> String {
    let tab = if page == Page::Request { Page::Requests } else { page };
    let tab_link = |to: Page| if to == Page::Budgets { to.link() } else { link.without(&["id"]).to(to) };
    let is_ready = dashboard.sidecar.is_ready;
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                // Or the browser asks for a favicon.
                link rel="icon" href="data:,";
                title { (page.title()) " · toktally" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header.top {
                    a.brand href="./" { span.logo { i {} i {} i {} } "toktally" }
                    nav aria-label="Pages" {
                        @for to in Page::ALL.into_iter().filter(|to| *to != Page::Request) {
                            a href=(tab_link(to).to_string()) aria-current=[(to == tab).then_some("page")] { (to.title()) }
                        }
                    }
                    .state {
                        @if let Some(tenant) = dashboard.api.tenant { span.badge.plain { "Tenant " (name(Some(tenant))) } }
                        a href=(Page::Status.link().to_string()) {
                            @if is_ready { (badge(Tone::Good, "Engine ready")) } @else { (badge(Tone::Bad, "Engine unreachable")) }
                        }
                    }
                }
                main {
                    .heading {
                        h1 { (page.title()) }
                        .actions {
                            @if let Some((csv, words)) = content.csv {
                                a.button href=(csv.to_string()) download={ (page.title().to_lowercase()) ".csv" } { (words) }
                            }
                            button.button #print type="button" hidden { "Print" }
                        }
                    }
                    (content.body)
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    document.into_string()
}
