//! What each path answers.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Method, StatusCode};
use http_body_util::Full;
use tokio::sync::{Semaphore, watch};
use toktally_core::Settings;
use toktally_ledger::budgets::Tracker;
use toktally_ledger::fleet::Shippers;
use toktally_ledger::{Writer, dashboard};

use super::access::{Access, Denial, Token};
use crate::metrics::{self, Health, Metrics};

type Response = http::Response<Full<Bytes>>;

/// The page has no script and loads nothing, so a name that escaped its quoting could still do nothing.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
                                       form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// What the admin port shows.
pub(crate) struct Admin {
    pub(crate) metrics: Metrics,
    pub(crate) ready: Arc<AtomicBool>,
    /// The settings in force, which a reload replaces.
    pub(crate) settings: watch::Receiver<Arc<Settings>>,
    pub(crate) token: Option<Token>,
    pub(crate) ledger: Option<Ledger>,
}

#[derive(Clone)]
pub(crate) struct Ledger {
    pub(crate) path: PathBuf,
    pub(crate) writer: Arc<Writer>,
    pub(crate) shippers: Arc<Shippers>,
    pub(crate) budgets: Arc<Tracker>,
}

/// Shared by all connections, each of which calls `answer` for every request.
pub(super) struct Routes {
    admin: Admin,
    access: Access,
    /// One at a time of each, so that neither takes the proxy's cores, and a slow page delays no scrape.
    scrapes: Arc<Semaphore>,
    pages: Arc<Semaphore>,
}

impl Routes {
    pub(super) fn new(admin: Admin, access: Access) -> Self {
        Self { admin, access, scrapes: Arc::new(Semaphore::new(1)), pages: Arc::new(Semaphore::new(1)) }
    }

    pub(super) async fn answer(self: Arc<Self>, request: Parts) -> Response {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return with(text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD"), header::ALLOW, "GET, HEAD");
        }
        match (request.uri.path().trim_end_matches('/'), self.access.check(&request)) {
            ("/health", _) => text(StatusCode::OK, "ok"),
            ("/ready", _) if self.is_ready() => text(StatusCode::OK, "ready"),
            ("/ready", _) => text(StatusCode::SERVICE_UNAVAILABLE, "not ready: waiting for the engine, or stopping"),
            ("" | "/metrics", Err(denial)) => denied(denial),
            ("/metrics", Ok(())) => off_thread(Arc::clone(&self.scrapes), move || self.metrics()).await,
            ("", Ok(())) => {
                off_thread(Arc::clone(&self.pages), move || self.page(request.uri.query().unwrap_or(""))).await
            }
            _ => text(StatusCode::NOT_FOUND, "this is toktally's admin port: /, /health, /ready and /metrics"),
        }
    }

    fn is_ready(&self) -> bool {
        self.admin.ready.load(Ordering::Acquire)
    }

    fn metrics(&self) -> Response {
        let ledger = self.admin.ledger.as_ref();
        let health = Health {
            ready: self.is_ready(),
            ledger: ledger.map(|ledger| ledger.writer.health()),
            sinks: ledger.map(|ledger| ledger.shippers.health()).unwrap_or_default(),
            budgets: ledger.and_then(|ledger| ledger.budgets.health()),
        };
        respond(StatusCode::OK, metrics::CONTENT_TYPE, self.admin.metrics.render(health))
    }

    fn page(&self, query: &str) -> Response {
        let Some(ledger) = &self.admin.ledger else {
            return text(StatusCode::NOT_FOUND, "the dashboard shows the ledger, which is off (--ledger none)");
        };
        let settings = self.admin.settings.borrow().clone();
        match dashboard::render(&ledger.path, settings.pricing(), query) {
            Ok(page) => respond(StatusCode::OK, "text/html; charset=utf-8", page),
            Err(error) => {
                let message = format!("cannot show the dashboard: {:#}", anyhow::Error::from(error));
                tracing::warn!("{message}");
                text(StatusCode::INTERNAL_SERVER_ERROR, &message)
            }
        }
    }
}

async fn off_thread(permits: Arc<Semaphore>, work: impl FnOnce() -> Response + Send + 'static) -> Response {
    let permit = permits.acquire_owned().await;
    // The task holds the permit, because it carries on even if the client leaves.
    let done = tokio::task::spawn_blocking(move || (work(), permit).0).await;
    done.unwrap_or_else(|_| text(StatusCode::INTERNAL_SERVER_ERROR, "an internal error; see the log"))
}

fn denied(denial: Denial) -> Response {
    match denial {
        Denial::WrongToken => with(
            text(StatusCode::UNAUTHORIZED, "give the admin token as a bearer token, or as the password of any user"),
            header::WWW_AUTHENTICATE,
            r#"Basic realm="toktally: the password is the admin token", charset="UTF-8""#,
        ),
        Denial::ForeignHost => text(
            StatusCode::FORBIDDEN,
            "the Host header must be localhost or a loopback address; for any other name, set --admin-token",
        ),
        Denial::NoTokenSet => {
            text(StatusCode::FORBIDDEN, "the admin port is not on loopback, so usage data needs --admin-token")
        }
    }
}

fn text(status: StatusCode, line: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    headers.into_iter().fold(response, |response, (name, value)| with(response, name, value))
}

fn with(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
