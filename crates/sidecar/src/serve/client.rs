//! One client's connection: serving it, and closing it when it is idle or we are stopping.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, ready};
use std::time::Duration;

use http::{Request, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::admission::{Admission, Slot};
use super::proxy::{Bypass, Proxy};
use super::seldom::Seldom;

const STREAMS_PER_CONNECTION: u32 = 1024;

/// How long a drain spares a new connection, whose first request is probably on its way.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(1);

/// Lives as long as anything that the connection began: a response, a tunnel, or a record being counted.
pub(super) struct Client {
    admission: Arc<Admission>,
    activity: Mutex<Activity>,
    slot: Slot,
}

struct Activity {
    requests: usize,
    /// When the connection opened, until a request has ended.
    last_ended: Instant,
    is_unused: bool,
}

impl Client {
    pub(super) fn new(admission: Arc<Admission>, slot: Slot) -> Arc<Self> {
        let activity = Mutex::new(Activity { requests: 0, last_ended: Instant::now(), is_unused: true });
        Arc::new(Self { admission, activity, slot })
    }

    /// Whether we, and not the client, are ending its requests.
    pub(super) fn is_cut_off(&self) -> bool {
        self.admission.is_cut_off()
    }

    pub(super) fn serve(self: Arc<Self>, stream: TcpStream, proxy: Arc<Proxy>) -> impl Future<Output = ()> {
        let socket = Bypass::new(stream);
        // Boxed, so that what the task needs for a token lies close together.
        let mut with_hyper = Seldom::new(Box::pin(self.serve_with_hyper(socket.clone(), proxy)));
        poll_fn(move |cx| {
            while Pin::new(&mut with_hyper).poll(cx).is_pending() {
                if let Err(error) = ready!(socket.poll_pass(cx)) {
                    tracing::debug!(%error, "a client's connection broke");
                    break;
                }
            }
            Poll::Ready(())
        })
    }

    async fn serve_with_hyper(self: Arc<Self>, socket: Bypass, proxy: Arc<Proxy>) {
        let (timeout, header_bytes) = (proxy.shared.request_timeout, proxy.shared.max_header_bytes);
        let mut builder = auto::Builder::new(TokioExecutor::new());
        // With writev, hyper keeps our pieces until they are written, which `delivery` relies on.
        builder.http1().writev(true).auto_date_header(false).max_buf_size(header_bytes);
        builder
            .http2()
            .auto_date_header(false)
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .max_header_list_size(u32::try_from(header_bytes).unwrap_or(u32::MAX));
        let (client, bypass) = (self.clone(), socket.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let busy = client.begin(request.version() == Version::HTTP_2);
            let bypass = (request.version() == Version::HTTP_11).then(|| bypass.clone());
            // hyper keeps room for this future for as long as the connection lasts, unless it is boxed.
            Box::pin(proxy.clone().answer(request, busy, bypass))
        });
        let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));
        let (draining, idle) = (pin!(self.draining()), pin!(self.idle_for(timeout)));
        let (mut draining, mut idle) = (Seldom::new(draining), Seldom::new(idle));
        let mut is_draining = false;
        loop {
            tokio::select! {
                biased;
                outcome = &mut connection => {
                    if let Err(error) = outcome {
                        tracing::debug!(%error, "a client's connection broke");
                    }
                    return;
                }
                () = &mut idle => return,
                () = &mut draining, if !is_draining => {
                    is_draining = true;
                    connection.as_mut().graceful_shutdown();
                }
            }
        }
    }

    fn begin(self: &Arc<Self>, multiplexed: bool) -> Busy {
        let mut activity = self.activity();
        activity.requests += 1;
        activity.is_unused = false;
        // Each further HTTP/2 stream needs a connection to the engine, so it counts as a connection.
        let slot = (multiplexed && activity.requests > 1).then(|| self.slot.another());
        Busy { client: self.clone(), multiplexed, slot }
    }

    async fn draining(&self) {
        self.admission.draining().await;
        let opened = Some(self.activity()).filter(|it| it.is_unused).map(|it| it.last_ended);
        if let Some(opened) = opened {
            Box::pin(tokio::time::sleep_until(opened + FIRST_REQUEST_GRACE)).await;
        }
    }

    /// Ready once no request has been under way for `timeout`. A request's head must arrive within that time too.
    async fn idle_for(&self, timeout: Duration) {
        loop {
            let since = Some(self.activity()).filter(|it| it.requests == 0).map(|it| it.last_ended);
            match since {
                Some(since) if since.elapsed() >= timeout => return,
                _ => tokio::time::sleep_until(since.unwrap_or_else(Instant::now) + timeout).await,
            }
        }
    }

    fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A request that is under way, from its head until its response's last byte is written.
pub(super) struct Busy {
    client: Arc<Client>,
    multiplexed: bool,
    /// Set if the request needs a slot of its own.
    slot: Option<Option<Slot>>,
}

impl Busy {
    pub(super) fn client(&self) -> &Arc<Client> {
        &self.client
    }

    pub(super) fn is_multiplexed(&self) -> bool {
        self.multiplexed
    }

    pub(super) fn is_admitted(&self) -> bool {
        !matches!(self.slot, Some(None))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut activity = self.client.activity();
        activity.requests -= 1;
        activity.last_ended = Instant::now();
    }
}
