//! The headers that belong to one connection and are not passed on (RFC 9110, 7.6.1).

use std::borrow::Cow;

use http::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, EXPECT, HOST, LOCATION, PROXY_AUTHENTICATE,
    PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue};
use toktally_upstream::{UpstreamUrl, values, words};

/// What the headers that [`strip_request`] removed had said.
pub(super) struct HopByHop {
    pub(super) stated_length: bool,
    upgrade: Option<HeaderValue>,
    takes_trailers: bool,
}

pub(super) fn strip_request(headers: &mut HeaderMap) -> HopByHop {
    let says = |name, word: &str| words(headers, name).any(|item| item.eq_ignore_ascii_case(word.as_bytes()));
    // A tunnel to HTTP/2 would carry requests that nothing meters. Clients that offer it go on without.
    let upgrades = says(CONNECTION, "upgrade") && words(headers, UPGRADE).all(|word| !is_http(word));
    let hop = HopByHop {
        stated_length: headers.keys().any(|name| name == CONTENT_LENGTH),
        upgrade: upgrades.then(|| headers.get(UPGRADE).cloned()).flatten(),
        takes_trailers: says(TE, "trailers"),
    };
    strip(headers, &[HOST, CONTENT_LENGTH, EXPECT]);
    join_cookies(headers);
    hop
}

/// Adds the headers of our own connection to the engine.
pub(super) fn add_own(headers: &mut HeaderMap, hop: &HopByHop, metered: bool) {
    if metered {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    } else if let Some(protocol) = &hop.upgrade {
        headers.append(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, protocol.clone());
    }
    if hop.takes_trailers {
        headers.append(CONNECTION, HeaderValue::from_static("te"));
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
}

pub(super) fn strip_response(headers: &mut HeaderMap, engine: &UpstreamUrl) {
    strip(headers, &[]);
    // vLLM redirects a path with a trailing slash to its own address, where a client would go unmetered.
    let location = values(headers, LOCATION).next().and_then(|url| engine.relative(url.to_str().ok()?));
    if let Some(path) = location.and_then(|path| HeaderValue::from_str(path).ok()) {
        headers.insert(LOCATION, path);
    }
}

/// A header's value as the engine reads it: of repeated headers, the first. `name` is in lower case.
pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<Cow<'a, str>> {
    headers.iter().find(|(key, _)| key.as_str() == name).map(|(_, value)| String::from_utf8_lossy(value.as_bytes()))
}

pub(super) fn has_content_type(headers: &HeaderMap, prefix: &str) -> bool {
    let start = values(headers, CONTENT_TYPE).next().and_then(|value| value.as_bytes().get(..prefix.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

pub(super) fn is_event_stream(headers: &HeaderMap) -> bool {
    has_content_type(headers, "text/event-stream")
}

fn strip(headers: &mut HeaderMap, also: &[HeaderName]) {
    let mut names: Vec<_> = words(headers, CONNECTION).filter_map(|word| HeaderName::from_bytes(word).ok()).collect();
    names.extend(headers.keys().filter(|name| is_hop_by_hop(name) || also.contains(name)).cloned());
    for name in names {
        headers.remove(name);
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    [CONNECTION, TRANSFER_ENCODING, TE, UPGRADE, PROXY_AUTHORIZATION, PROXY_AUTHENTICATE].contains(name)
        || matches!(name.as_str(), "keep-alive" | "proxy-connection")
}

fn is_http(protocol: &[u8]) -> bool {
    [&b"h2"[..], b"http/"].iter().any(|name| protocol.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name)))
}

/// HTTP/2 may split the cookie header, and HTTP/1.1 may not (RFC 9113, 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    if values(headers, COOKIE).nth(1).is_some() {
        let crumbs: Vec<_> = values(headers, COOKIE).map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..])) {
            headers.insert(COOKIE, joined);
        }
    }
}
