//! What each path answers.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::request::Parts;
use http::{Method, StatusCode, header};
use tokio::sync::watch;
use toktally_core::Settings;
use toktally_ledger::Writer;
use toktally_ledger::api::{self, Api, ApiError, Route};
use toktally_ledger::budgets::Tracker;
use toktally_ledger::dashboard::{Dashboard, Page, SidecarStatus};
use toktally_ledger::fleet::Shippers;

use super::access::{Access, Caller};
use super::job_thread::JobThread;
use super::response::{Problem, Response, respond, text};
use super::token::Token;
use super::viewers::Viewers;
use crate::metrics::{self, Health, Metrics};

const PATHS: &str = "this is toktally's admin port: /, /requests, /cache, /budgets, /status, /health, /ready, /metrics, \
                     /api/report, /api/requests, /api/budgets, /api/cache and /api/openapi.json";

/// What the admin port shows.
pub(crate) struct Admin {
    pub(crate) metrics: Metrics,
    pub(crate) ready: Arc<AtomicBool>,
    /// The settings and the viewers in force, which a reload replaces.
    pub(crate) settings: watch::Receiver<Arc<Settings>>,
    pub(crate) viewers: watch::Receiver<Viewers>,
    pub(crate) token: Option<Token>,
    pub(crate) ledger: Option<Ledger>,
    /// Gives the addresses and the state of the engine.
    pub(crate) status: Box<dyn Fn() -> SidecarStatus + Send + Sync>,
}

#[derive(Clone)]
pub(crate) struct Ledger {
    pub(crate) path: PathBuf,
    pub(crate) writer: Arc<Writer>,
    pub(crate) shippers: Arc<Shippers>,
    pub(crate) budgets: Arc<Tracker>,
}

/// What reads the ledger.
#[derive(Clone, Copy)]
enum Target {
    Api(Route),
    Page(Page),
}

/// Shared by all connections, each of which calls `answer` for every request.
pub(super) struct Routes {
    admin: Admin,
    access: Access,
    /// One at a time of each, so that neither takes the proxy's cores, and a slow query delays no scrape.
    scrapes: JobThread,
    queries: JobThread,
}

impl Routes {
    pub(super) fn new(admin: Admin, access: Access) -> io::Result<Self> {
        let (scrapes, queries) = (JobThread::start("scrapes", || {})?, JobThread::start("queries", lower_priority)?);
        Ok(Self { admin, access, scrapes, queries })
    }

    pub(super) async fn answer(self: Arc<Self>, request: Parts) -> Response {
        let is_api = request.uri.path().starts_with("/api/");
        self.route(request).await.unwrap_or_else(|problem| problem.into_response(is_api))
    }

    async fn route(self: Arc<Self>, request: Parts) -> Result<Response, Problem> {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD"));
        }
        let caller = self.access.check(&request, &self.admin.viewers.borrow());
        let (path, query) = (request.uri.path().trim_end_matches('/'), request.uri.query().unwrap_or("").to_owned());
        let routes = Arc::clone(&self);
        let panicked = || Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "an internal error; see the log");
        match path {
            "/health" => Ok(text(StatusCode::OK, "ok")),
            "/ready" if self.is_ready() => Ok(text(StatusCode::OK, "ready")),
            "/ready" => Ok(text(StatusCode::SERVICE_UNAVAILABLE, "not ready: waiting for the engine, or stopping")),
            "/metrics" => match caller? {
                Caller::Admin => self.scrapes.run(move || routes.metrics()).await.ok_or_else(panicked),
                Caller::Viewer(_) => Err(Problem::new(StatusCode::FORBIDDEN, "the metrics need the admin token")),
            },
            "/api/openapi.json" => Ok(caller.map(|_| respond(StatusCode::OK, "application/json", api::openapi()))?),
            _ => {
                let route = Route::ALL.into_iter().find(|route| route.path() == path);
                // Without trimming, since a page's relative links would go astray after a slash.
                let page = Page::ALL.into_iter().find(|page| page.path() == request.uri.path());
                let target = route.map(Target::Api).or(page.map(Target::Page));
                let (target, caller) = (target.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, PATHS))?, caller?);
                self.queries.run(move || routes.query(target, &caller, &query)).await.ok_or_else(panicked)?
            }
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

    fn query(&self, target: Target, caller: &Caller, query: &str) -> Result<Response, Problem> {
        let (ledger, settings) = (self.ledger()?, self.admin.settings.borrow().clone());
        let budgets = ledger.budgets.budgets();
        let api = Api { ledger: &ledger.path, settings: &settings, budgets: &budgets, tenant: caller.tenant() };
        let page = match target {
            Target::Api(route) => return answer(&api, route, caller, query),
            Target::Page(page) => page,
        };
        let sidecar =
            SidecarStatus { ledger: ledger.writer.health(), sinks: ledger.shippers.health(), ..(self.admin.status)() };
        let page = Dashboard::new(api, &sidecar).render(page, query).map_err(|error| unreadable(&error, caller))?;
        Ok(respond(StatusCode::from_u16(page.status).unwrap_or_default(), "text/html; charset=utf-8", page.html))
    }

    fn ledger(&self) -> Result<&Ledger, Problem> {
        let message = "the dashboard and the API show the ledger, which is off (--ledger none)";
        self.admin.ledger.as_ref().ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, message))
    }
}

fn answer(api: &Api<'_>, route: Route, caller: &Caller, query: &str) -> Result<Response, Problem> {
    let reply = api.answer(route, query).map_err(|error| match error {
        ApiError::BadQuery(mistake) => Problem(StatusCode::BAD_REQUEST, mistake),
        ApiError::AdminOnly => Problem::new(StatusCode::FORBIDDEN, "the cache report needs the admin token"),
        ApiError::Ledger(error) => unreadable(&error, caller),
    })?;
    let mut response = respond(StatusCode::OK, reply.content_type, reply.body);
    let link = reply.next_query.and_then(|query| format!("<?{query}>; rel=\"next\"").parse().ok());
    response.headers_mut().extend(link.map(|link| (header::LINK, link)));
    Ok(response)
}

/// Lets traffic go first wherever it shares a core with this thread. Only on Linux has a thread a priority of its own.
fn lower_priority() {
    if cfg!(target_os = "linux") {
        _ = rustix::process::nice(10);
    }
}

/// A viewer is not told the cause, which may name the server's files.
fn unreadable(error: &toktally_ledger::Error, caller: &Caller) -> Problem {
    tracing::warn!(%error, "cannot read the ledger for the admin port");
    let cause = if *caller == Caller::Admin { error.to_string() } else { "the server's log says why".to_owned() };
    Problem(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot read the ledger: {cause}"))
}
