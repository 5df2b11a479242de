//! One request: Envoy's callbacks, as calls to the core's exchange.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use foldhash::fast::FixedState;
use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use toktally_core::{Ending, Exchange, Money};

use crate::headers::Headers;
use crate::host;
use crate::plugin::Plugin;
use crate::state;

/// Envoy's response flags DC, DPE and DR: the client closed its connection, broke it, or cancelled the stream.
const CLIENT_LEFT: u64 = 1 << 14 | 1 << 18 | 1 << 28;

thread_local! {
    /// The metered streams. They live outside the SDK's contexts, so that the body callbacks can reach them.
    static STREAMS: RefCell<Streams> = const { RefCell::new(HashMap::with_hasher(FixedState::with_seed(0))) };
}

/// Envoy chooses the ids, so they need no hash that resists an attacker.
type Streams = HashMap<u32, Box<Stream>, FixedState>;

/// Runs `action` on a stream, if it is metered. No host call that can call back may be made from `action`.
pub(crate) fn with<T>(id: u32, action: impl FnOnce(&mut Stream) -> T) -> Option<T> {
    with_all(|streams| streams.get_mut(&id).map(|stream| action(stream)))
}

fn with_all<T>(action: impl FnOnce(&mut Streams) -> Option<T>) -> Option<T> {
    STREAMS.with(|streams| action(&mut *streams.try_borrow_mut().ok()?))
}

/// What the SDK holds for every request, metered or not.
pub(crate) struct Callbacks {
    pub(crate) id: u32,
    /// `None` if the configuration was refused.
    pub(crate) plugin: Option<Rc<Plugin>>,
}

impl Context for Callbacks {}

impl HttpContext for Callbacks {
    fn on_http_request_headers(&mut self, _: usize, is_last: bool) -> Action {
        if let Some(stream) = self.plugin.as_ref().and_then(|plugin| Stream::begin(plugin, is_last)) {
            with_all(|streams| streams.insert(self.id, stream));
        }
        Action::Continue
    }

    fn on_http_request_trailers(&mut self, _: usize) -> Action {
        with(self.id, |stream| stream.end_without_chunk(Stream::request_chunk));
        Action::Continue
    }

    fn on_http_response_headers(&mut self, _: usize, is_last: bool) -> Action {
        with(self.id, |stream| stream.response_head(is_last));
        Action::Continue
    }

    fn on_http_response_trailers(&mut self, _: usize) -> Action {
        with(self.id, |stream| stream.end_without_chunk(Stream::response_chunk));
        Action::Continue
    }

    /// The last callback from which filter state reaches the access log, and the only one after a disconnect.
    fn on_log(&mut self) {
        if with(self.id, Stream::cut_short).is_none() {
            state::publish_unmetered();
        }
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        with_all(|streams| streams.remove(&self.id));
    }
}

/// One metered request. Envoy drives it: `begin`, each `request_chunk`, `response_head`, each `response_chunk`. The
/// last chunk publishes the record. If none comes, `cut_short` does.
pub(crate) struct Stream {
    plugin: Rc<Plugin>,
    /// `None` once the record is out.
    exchange: Option<Exchange>,
    request: Body,
    /// When the request's end passed. The exchange is told only later, since a filter after this one may hold it back.
    request_ended: Option<Duration>,
    /// How much longer we have made the request.
    added_bytes: isize,
    /// `None` until the response begins.
    response: Option<Body>,
}

impl Stream {
    fn begin(plugin: &Rc<Plugin>, is_last: bool) -> Option<Box<Self>> {
        let headers = Headers::of_request();
        let exchange = plugin.begin(&headers)?;
        if exchange.is_known_route() {
            headers.set("accept-encoding", "identity");
        }
        let request = Body::announced(&headers, exchange.rewrites_request() && !is_last);
        let mut stream = Box::new(Self {
            plugin: plugin.clone(),
            exchange: Some(exchange),
            request,
            request_ended: None,
            added_bytes: 0,
            response: None,
        });
        // With no bytes, this applies `strict` to the head, and ends a request that has no body.
        stream.request_chunk(&[], is_last, &mut Vec::new());
        Some(stream)
    }

    /// True if `out` takes the chunk's place.
    pub(crate) fn request_chunk(&mut self, chunk: &[u8], is_last: bool, out: &mut Vec<u8>) -> bool {
        let Some(exchange) = self.exchange.as_mut().filter(|_| !self.request.ended) else { return false };
        if !chunk.is_empty() {
            exchange.request_bytes(chunk, out);
        }
        if self.request.ends_with(chunk, is_last) {
            exchange.request_end(out);
            match self.response {
                Some(_) => exchange.request_sent(host::now()),
                None => self.request_ended = Some(host::now()),
            }
        }
        self.added_bytes += out.len().cast_signed() - chunk.len().cast_signed();
        if let Some(refusal) = exchange.refusal().filter(|_| self.response.is_none()) {
            // The reply comes back through the response callbacks, which write its record.
            host::reply(refusal.status, &refusal.body);
            self.request.ended = true;
            return false;
        }
        self.request.rewritten
    }

    fn response_head(&mut self, is_last: bool) {
        let Some(exchange) = &mut self.exchange else { return };
        if let Some(sent) = self.request_ended.take() {
            exchange.request_sent(sent);
        }
        let headers = Headers::of_response();
        // A later filter may have lengthened the body, and to end at its stale length would let the ids in the rest show.
        let trusts_length = self.added_bytes == 0;
        let header = |name: &str| headers.get(name).filter(|_| trusts_length || name != "content-length");
        let plan = exchange.response_head(host::now(), headers.status().unwrap_or(502), header);
        if plan.decodes {
            headers.remove("content-encoding");
        }
        let body = Body::announced(&headers, plan.rewrites && !is_last);
        self.response = Some(Body { bytes_left: body.bytes_left.filter(|_| trusts_length), ..body });
        if is_last {
            self.end_without_chunk(Self::response_chunk);
        }
    }

    /// True if `out` takes the chunk's place.
    pub(crate) fn response_chunk(&mut self, chunk: &[u8], is_last: bool, out: &mut Vec<u8>) -> bool {
        let (Some(exchange), Some(response)) = (&mut self.exchange, &mut self.response) else { return false };
        let (now, rewritten) = (host::now(), response.rewritten);
        if !chunk.is_empty() {
            exchange.response_bytes(now, chunk, out);
        }
        if response.ends_with(chunk, is_last) {
            exchange.response_end(now, out);
            // Here and not in `on_log`, so that the filters nearer the client can read the counts.
            self.finish(now, Ending::Clean);
        }
        rewritten
    }

    /// Envoy takes no bytes from a headers or trailers callback. The core holds none after a complete document or event.
    fn end_without_chunk(&mut self, step: fn(&mut Self, &[u8], bool, &mut Vec<u8>) -> bool) {
        let mut held = Vec::new();
        if step(self, &[], true, &mut held) && !held.is_empty() {
            host::warn(&format!("trailers ended an unfinished body: its last {} bytes cannot be sent", held.len()));
        }
    }

    /// Ends an exchange whose response did not.
    fn cut_short(&mut self) {
        let Some(exchange) = &mut self.exchange else { return };
        let now = host::now();
        // A client that leaves while an endpoint picker or a rate limit holds its request has cost the engine nothing.
        if let Some(sent) = self.request_ended.take().filter(|_| host::has_upstream()) {
            exchange.request_sent(sent);
        }
        if host::response_flags() & CLIENT_LEFT != 0 {
            return self.finish(now, Ending::ClientLeft);
        }
        if self.response.is_some() {
            exchange.response_end(now, &mut Vec::new());
        }
        self.finish(now, Ending::Broken);
    }

    fn finish(&mut self, now: Duration, ending: Ending) {
        let Some(exchange) = self.exchange.take() else { return };
        // Only a route that we do not know can end without a record.
        let Some(finished) = exchange.finish(now, ending) else {
            state::publish_unmetered();
            return self.plugin.count_unmetered_post();
        };
        let cost_micros = self.plugin.pricing.cost(&finished.record).map(Money::micros);
        state::publish(&finished.record, cost_micros);
        self.plugin.observe(&finished, cost_micros);
    }
}

/// How far one direction's body has come.
struct Body {
    rewritten: bool,
    /// By `content-length`. With trailers no chunk is marked as the last, so this is the only warning of the end.
    bytes_left: Option<u64>,
    ended: bool,
}

impl Body {
    /// Envoy does not correct `content-length`, and it cannot be changed once the body begins.
    fn announced(headers: &Headers, rewritten: bool) -> Self {
        let length = headers.get("content-length");
        if rewritten && length.is_some() {
            headers.remove("content-length");
        }
        Self { rewritten, bytes_left: length.and_then(|length| length.parse().ok()), ended: false }
    }

    fn ends_with(&mut self, chunk: &[u8], is_last: bool) -> bool {
        // A length that the body overruns is another filter's stale one, and says nothing.
        self.bytes_left = self.bytes_left.and_then(|left| left.checked_sub(chunk.len() as u64));
        self.ended = is_last || (self.bytes_left == Some(0) && !chunk.is_empty());
        self.ended
    }
}
