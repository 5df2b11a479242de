//! Starting the sidecar's parts, and stopping them in order.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use toktally_core::{Meter, Monitor};
use toktally_tokenizer::Tokenizer;
use toktally_upstream::{Pool, Upstream};

use super::admission::Admission;
use super::discovery::{DiscoveryTask, EngineSnapshot, SharedMonitor, status};
use super::listener::{self, Listener, WorkerHandle};
use super::proxy::{Proxy, Shared};
use super::reload;
use super::settings::{Args, Config, SettingsFile, TokenizerSource};
use super::sinks::Sinks;
use super::worker::Worker;
use crate::admin::{self, Admin};
use crate::cache::CacheModel;
use crate::engine_client::EngineClient;

/// A running sidecar, on threads of its own. Call `start`, then `run_until_signal` or `stop`.
/// Dropping it cuts off its requests and records them.
pub(crate) struct Sidecar {
    pub(crate) address: SocketAddr,
    pub(crate) admin_address: Option<SocketAddr>,
    shared: Arc<Shared>,
    admission: Arc<Admission>,
    drain_timeout: Duration,
    signals: Option<Signals>,
    workers: Vec<Worker>,
    /// Runs the admin port, discovery and reloads, so that none of them ever delays a token.
    control: Worker,
}

impl Sidecar {
    pub(crate) fn start(args: Args) -> anyhow::Result<Self> {
        Self::launch(Config::load(args)?.0, None)
    }

    /// With a `file`, it reloads the settings, and catches signals before it accepts a request, so that an early
    /// SIGTERM drains too.
    pub(super) fn launch(config: Config, file: Option<SettingsFile>) -> anyhow::Result<Self> {
        raise_descriptor_limit();
        let upstream = Arc::new(Upstream::new(
            config.upstream.clone(),
            config.upstream_ca.as_deref(),
            config.connect_timeout,
            config.max_response_header_bytes,
        )?);
        let tokenizer = match &config.tokenizer {
            TokenizerSource::Named(source) => Some(Tokenizer::load(source)?),
            TokenizerSource::ModelsOwn | TokenizerSource::None => None,
        };
        let socket = bind("listen", config.listen)?;
        let admin_socket = config.admin_listen.map(|address| bind("admin_listen", address)).transpose()?;
        let meter = Meter::new(config.accounting.clone()).with_restream(config.restream);
        let shared = Arc::new(Shared {
            upstream: upstream.clone(),
            discovery: SharedMonitor::new(EngineSnapshot::new(meter, tokenizer)),
            cache: CacheModel::new(config.accounting.cache_index_bytes()),
            sinks: Sinks::open(&config)?,
            body_budget: Arc::default(),
            request_timeout: config.request_timeout,
            max_header_bytes: config.max_header_bytes,
        });

        let control = Worker::start("control")?;
        let signals = file.is_some().then(|| Signals::catch(&control)).transpose()?;
        if let Some(file) = file {
            let _within = control.handle.enter();
            tokio::spawn(reload::run(file, shared.clone(), signal(SignalKind::hangup())?));
        }
        let look_for_tokenizer = config.tokenizer == TokenizerSource::ModelsOwn;
        let client =
            EngineClient { upstream, authorization: config.upstream_authorization, timeout: Monitor::PROBE_TIMEOUT };
        let discovery = DiscoveryTask::new(shared.discovery.clone(), shared.cache.clone(), client, look_for_tokenizer);
        let workers = (0..config.workers).map(|index| Worker::start(&format!("worker-{index}")));
        let sidecar = Self {
            address: socket.local_addr()?,
            admin_address: admin_socket.as_ref().map(|socket| socket.local_addr()).transpose()?,
            workers: workers.collect::<io::Result<_>>().with_context(|| format!("workers = {}", config.workers))?,
            admission: Admission::new(config.max_connections),
            drain_timeout: config.drain_timeout,
            shared,
            signals,
            control,
        };
        sidecar.control.handle.spawn(discovery.run());
        sidecar.serve_clients(socket, config.pool_idle_timeout)?;
        if let Some(socket) = admin_socket {
            sidecar.serve_admin(socket, config.admin_token)?;
        }
        tracing::info!(
            listen = %sidecar.address,
            admin_listen = sidecar.admin_address.map(tracing::field::display),
            upstream = %config.upstream,
            ledger = config.ledger.as_ref().map(|ledger| tracing::field::display(ledger.path.display())),
            version = env!("CARGO_PKG_VERSION"),
            "toktally is listening"
        );
        Ok(sidecar)
    }

    /// Serves until SIGTERM or SIGINT, then stops.
    pub(crate) fn run_until_signal(mut self) -> anyhow::Result<()> {
        let mut signals = self.signals.take().map_or_else(|| Signals::catch(&self.control), Ok)?;
        self.control.handle.block_on(signals.next());
        self.signals = Some(signals);
        self.stop();
        Ok(())
    }

    /// Lets requests in flight finish, until `drain_timeout` or a further signal, and flushes the records.
    pub(crate) fn stop(mut self) {
        tracing::info!(connections = self.admission.open(), "draining");
        self.control.handle.block_on(async {
            self.shared.discovery.retire();
            let hurry = async {
                match &mut self.signals {
                    Some(signals) => signals.next().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                _ = tokio::time::timeout(self.drain_timeout, self.admission.drain()) => {}
                () = hurry => {}
            }
        });
        if let connections @ 1.. = self.admission.open() {
            tracing::warn!(connections, "cutting off what has not finished");
        }
    }

    fn serve_clients(&self, socket: std::net::TcpListener, pool_idle_timeout: Duration) -> io::Result<()> {
        let handle = |worker: &Worker| {
            let proxy = Arc::new(Proxy { shared: self.shared.clone(), pool: Pool::new(pool_idle_timeout) });
            let swept = proxy.clone();
            worker.handle.spawn(async move { swept.pool.sweep().await });
            WorkerHandle::new(worker.handle.clone(), proxy)
        };
        // On the first worker, so that a connection to a quiet sidecar wakes one thread and not two.
        let _within = self.workers.first().unwrap_or(&self.control).handle.enter();
        tokio::spawn(Listener::new(socket, self.workers.iter().map(handle).collect(), self.admission.clone())?.run());
        Ok(())
    }

    fn serve_admin(&self, socket: std::net::TcpListener, token: Option<admin::Token>) -> io::Result<()> {
        let Shared { sinks, discovery, upstream, .. } = &*self.shared;
        let (monitor, listen, upstream) = (discovery.clone(), self.address, upstream.url.to_string());
        let admin = Admin {
            metrics: sinks.metrics.clone(),
            ready: discovery.ready.clone(),
            settings: sinks.settings.subscribe(),
            viewers: sinks.viewers.subscribe(),
            token,
            ledger: sinks.ledger.clone(),
            status: Box::new(move || status(&monitor, listen, &upstream)),
        };
        let _within = self.control.handle.enter();
        admin::start(tokio::net::TcpListener::from_std(socket)?, admin)
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.admission.cut_off();
        // Each request that is dropped with its worker leaves its record, so the sinks close last.
        self.workers.clear();
        self.shared.sinks.close();
    }
}

struct Signals([Signal; 2]);

impl Signals {
    fn catch(worker: &Worker) -> io::Result<Self> {
        let _within = worker.handle.enter();
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

fn bind(key: &str, address: SocketAddr) -> anyhow::Result<std::net::TcpListener> {
    listener::bind(address).with_context(|| {
        format!("{key} = \"{address}\": cannot listen there; give --{} a free address", key.replace('_', "-"))
    })
}

/// A stream takes two descriptors, and the usual soft limit is 1,024.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    // macOS reports no hard limit, and refuses anything above this one.
    let wanted = limit.maximum.unwrap_or(10_240);
    if limit.current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
