//! Accepting connections and handing each to a worker, or refusing it.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::admission::{Admission, ConnectionCount};
use super::client::Client;
use super::connection;
use super::logging::Throttle;
use super::placement::{self, BusyDetector, WorkerLoad};
use super::proxy::{Failure, Proxy};
use crate::engine_client::is_out_of_descriptors;

/// The kernel lowers this to its own limit.
const BACKLOG: i32 = 8192;

/// Refused connections that may stay open for a moment, so that their clients get to read why.
const MAX_LINGERING: usize = 256;
const LINGER: Duration = Duration::from_secs(1);

/// One worker, as the listener sees it.
pub(super) struct WorkerHandle {
    runtime: Handle,
    proxy: Arc<Proxy>,
    connections: ConnectionCount,
    busy: BusyDetector,
}

impl WorkerHandle {
    pub(super) fn new(runtime: Handle, proxy: Arc<Proxy>) -> Self {
        Self { runtime, proxy, connections: Arc::default(), busy: BusyDetector::new(Instant::now()) }
    }

    fn load(&mut self, now: Instant) -> WorkerLoad {
        let worked = self.runtime.metrics().worker_total_busy_duration(0);
        WorkerLoad { connections: self.connections.load(Relaxed), is_busy: self.busy.is_busy(now, worked) }
    }
}

pub(super) fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted connections inherit these, which saves each of them the calls.
    toktally_upstream::tune(SockRef::from(&socket))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// The sidecar spawns `run` on its first worker.
pub(super) struct Listener {
    socket: TcpListener,
    workers: Vec<WorkerHandle>,
    admission: Arc<Admission>,
    lingering: Arc<Semaphore>,
    /// Closed when descriptors run out, to accept one more connection and refuse it rather than leave it hanging.
    spare: Option<File>,
}

impl Listener {
    /// Must be called within the runtime that will `run` it.
    pub(super) fn new(
        socket: std::net::TcpListener,
        workers: Vec<WorkerHandle>,
        admission: Arc<Admission>,
    ) -> io::Result<Self> {
        let lingering = Arc::new(Semaphore::new(MAX_LINGERING));
        Ok(Self { socket: TcpListener::from_std(socket)?, workers, admission, lingering, spare: spare() })
    }

    /// Accepts until the drain begins.
    pub(super) async fn run(mut self) {
        static LOG: Throttle = Throttle::new();
        loop {
            let accepted = tokio::select! {
                biased;
                () = self.admission.draining() => return,
                accepted = self.socket.accept() => accepted,
            };
            let Err(error) = accepted.and_then(|(stream, _)| self.admit(stream.into_std()?)) else { continue };
            if let Some(suppressed) = LOG.allow() {
                tracing::warn!(%error, suppressed, "cannot accept a connection");
            }
            if !(is_out_of_descriptors(&error) && self.refuse_with_spare().await) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }

    fn admit(&mut self, stream: std::net::TcpStream) -> io::Result<()> {
        self.spare = self.spare.take().or_else(spare);
        let now = Instant::now();
        let loads: Vec<_> = self.workers.iter_mut().map(|worker| worker.load(now)).collect();
        let Some(worker) = placement::choose(&loads).map(|place| &self.workers[place]) else { return Ok(()) };
        let Some(slot) = self.admission.slot(&worker.connections) else { return self.refuse_as_full(stream) };
        let (client, proxy) = (Client::new(self.admission.clone(), slot), worker.proxy.clone());
        worker.runtime.spawn(async move {
            match TcpStream::from_std(stream) {
                Ok(stream) => connection::serve(client, stream, proxy).await,
                Err(error) => tracing::debug!(%error, "cannot serve a connection"),
            }
        });
        Ok(())
    }

    fn refuse_as_full(&self, stream: std::net::TcpStream) -> io::Result<()> {
        static LOG: Throttle = Throttle::new();
        if let Some(suppressed) = LOG.allow() {
            let open = self.admission.open();
            tracing::warn!(open, suppressed, "refusing connections: max_connections is reached");
        }
        match self.lingering.clone().try_acquire_owned() {
            Ok(permit) => {
                let stream = TcpStream::from_std(stream)?;
                tokio::spawn(async move { (refuse(stream, Failure::TooManyConnections, LINGER).await, permit) });
            }
            Err(_) => {
                _ = (&stream).read(&mut [0; 4096]);
                _ = (&stream).write(refusal(Failure::TooManyConnections).as_bytes());
            }
        }
        Ok(())
    }

    /// `false` if even the spare descriptor was not enough.
    async fn refuse_with_spare(&mut self) -> bool {
        self.spare = None;
        let accepted = poll_fn(|cx| Poll::Ready(self.socket.poll_accept(cx))).await;
        let failed = matches!(accepted, Poll::Ready(Err(_)));
        if let Poll::Ready(Ok((stream, _))) = accepted {
            // There is one spare, and others may be waiting for it.
            refuse(stream, Failure::OutOfDescriptors, LINGER / 50).await;
        }
        self.spare = spare();
        !failed
    }
}

fn spare() -> Option<File> {
    File::open("/dev/null").ok()
}

async fn refuse(mut stream: TcpStream, failure: Failure, linger: Duration) {
    _ = stream.writable().await;
    _ = tokio::time::timeout(linger, async {
        stream.write_all(refusal(failure).as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    })
    .await;
}

fn refusal(failure: Failure) -> String {
    let (status, body) = failure.into_answer();
    let headers = "content-type: application/json\r\nretry-after: 1\r\nconnection: close";
    format!("HTTP/1.1 {status}\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}
