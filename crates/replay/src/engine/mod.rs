//! The loopback engine's handle: what it answers, and what it has received.

mod connection;
mod identity;
mod observed;
mod playback;
mod script;
mod server;
mod state;
mod synthetic;

use std::{
    collections::{HashMap, VecDeque},
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{Arc, Mutex},
    thread::JoinHandle,
    time::Duration,
};

pub use identity::Identity;
use observed::wait_for;
pub use observed::{Received, Totals};
pub use script::{End, Gate, Script};
pub use state::Reply;
use state::{SharedState, State};
pub use synthetic::Synthetic;
use tokio::sync::oneshot;

/// A running engine. A test starts it, gives it replies, points a host at its port, and then asks what it received.
/// Dropping it closes its port and every connection.
pub struct Engine {
    addr: SocketAddr,
    state: SharedState,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Engine {
    /// Starts [`Identity::vllm`] on a free loopback port.
    pub fn start() -> io::Result<Self> {
        Self::start_as(Identity::vllm())
    }

    /// Starts on a free loopback port.
    pub fn start_as(identity: Identity) -> io::Result<Self> {
        Self::start_on(0, identity)
    }

    /// Starts on a given loopback port, as an engine does that starts late or restarts.
    pub fn start_on(port: u16, identity: Identity) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let addr = listener.local_addr()?;
        let state = SharedState(Arc::new(Mutex::new(State {
            identity,
            by_id: HashMap::new(),
            queue: VecDeque::new(),
            responder: Arc::new(|_| Synthetic::default().into()),
            keeps_requests: true,
            requests: Vec::new(),
            probes: Vec::new(),
            totals: Totals::default(),
            idle_timeout: None,
        })));
        let running = Some(server::spawn(listener, state.clone())?);
        Ok(Self { addr, state, running })
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    pub fn port(&self) -> u16 {
        self.addr.port()
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.addr)
    }

    /// Answers one request with this `x-request-id`, on any route. Call it again for a second such request.
    pub fn on(&self, request_id: &str, reply: impl Into<Reply>) {
        self.state.lock().by_id.entry(request_id.into()).or_default().push_back(reply.into());
    }

    /// Answers the next request that is not discovery.
    pub fn enqueue(&self, reply: impl Into<Reply>) {
        self.state.lock().queue.push_back(reply.into());
    }

    /// Answers every request that nothing else claims.
    pub fn always(&self, reply: impl Into<Reply>) {
        let reply = reply.into();
        self.respond_with(move |_| reply.clone());
    }

    /// Chooses the answer to every request that nothing else claims.
    pub fn respond_with(&self, responder: impl Fn(&Received) -> Reply + Send + Sync + 'static) {
        self.state.lock().responder = Arc::new(responder);
    }

    /// Changes what discovery finds from now on.
    pub fn set_identity(&self, identity: Identity) {
        self.state.lock().identity = identity;
    }

    /// Closes later HTTP/1.1 connections once they have been idle this long, as vLLM does after five seconds.
    pub fn close_idle_after(&self, timeout: Duration) {
        self.state.lock().idle_timeout = Some(timeout);
    }

    /// Keeps only the totals from now on, so that memory stays flat under load.
    pub fn forget_requests(&self) {
        self.state.lock().keeps_requests = false;
    }

    /// The requests so far, discovery excluded.
    pub fn requests(&self) -> Vec<Received> {
        self.state.lock().requests.clone()
    }

    /// The discovery requests so far.
    pub fn probes(&self) -> Vec<Received> {
        self.state.lock().probes.clone()
    }

    /// The latest request with this `x-request-id`.
    pub fn request(&self, request_id: &str) -> Option<Received> {
        self.state.lock().requests.iter().rfind(|seen| seen.header("x-request-id") == Some(request_id)).cloned()
    }

    /// The requests so far, once there are `count` of them or 30 seconds have passed.
    pub fn wait_for_requests(&self, count: usize) -> Vec<Received> {
        wait_for(|| (self.state.lock().requests.len() >= count).then_some(()));
        self.requests()
    }

    pub fn totals(&self) -> Totals {
        self.state.lock().totals
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}
