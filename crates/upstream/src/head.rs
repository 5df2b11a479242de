//! Writing a request's head and parsing a response's.

use std::io::{self, Write};

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, SERVER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use crate::url::UpstreamUrl;

const MAX_HEADERS: usize = 256;

/// How the end of a message's body is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Exact(u64),
    Chunked,
    /// No header says: a request has no body, and a response lasts until the connection closes.
    Unstated,
}

impl UpstreamUrl {
    /// `headers` must hold no header that frames the body. A `Host` among them stands in for the URL's.
    pub fn write_head(&self, method: &Method, path: &str, headers: &HeaderMap, body: Length, out: &mut Vec<u8>) {
        let line = [method.as_str(), " ", &self.base_path, path, " HTTP/1.1\r\n"];
        let host = values(headers, HOST).next().is_none().then_some(["host: ", &self.authority, "\r\n"]);
        for part in line.iter().chain(host.iter().flatten()) {
            out.extend_from_slice(part.as_bytes());
        }
        match body {
            Length::Exact(length) => drop(write!(out, "content-length: {length}\r\n")),
            Length::Chunked => out.extend_from_slice(b"transfer-encoding: chunked\r\n"),
            Length::Unstated => {}
        }
        write_headers(headers, out);
    }
}

/// Writes headers or trailers, and the blank line after them.
pub fn write_headers(headers: &HeaderMap, out: &mut Vec<u8>) {
    for (name, value) in headers {
        for part in [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"] {
            out.extend_from_slice(part);
        }
    }
    out.extend_from_slice(b"\r\n");
}

pub struct ResponseHead {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub length: Length,
    pub(crate) keep_alive: bool,
}

impl ResponseHead {
    /// The head at the start of `bytes` and its size, or `None` if it is not all there yet.
    pub(crate) fn parse(bytes: &[u8], method: &Method) -> io::Result<Option<(Self, usize)>> {
        let mut slots = [const { std::mem::MaybeUninit::uninit() }; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut []);
        let progress = httparse::ParserConfig::default()
            .parse_response_with_uninit_headers(&mut parsed, bytes, &mut slots)
            .map_err(invalid)?;
        let httparse::Status::Complete(size) = progress else { return Ok(None) };
        let status = StatusCode::from_u16(parsed.code.unwrap_or(0)).map_err(invalid)?;
        let mut headers = header_map(parsed.headers)?;
        let closes = words(&headers, CONNECTION).any(|word| word.eq_ignore_ascii_case(b"close"));
        let bodiless = method == Method::HEAD || status.is_informational() || matches!(status.as_u16(), 204 | 304);
        let length = if bodiless { Length::Exact(0) } else { stated_length(&headers)? };
        // RFC 9112, 6.3: chunking wins over a length, and a server that sends both is not trusted with more.
        let ambiguous = length == Length::Chunked && headers.remove(CONTENT_LENGTH).is_some();
        // llama.cpp announces keep-alive and then closes after each stream, which would lose a request sent just then.
        // It is known by its header and not by discovery, which `bench` lacks and a first request can precede.
        let closes_unannounced =
            length == Length::Chunked && headers.get(SERVER).is_some_and(|server| server == "llama.cpp");
        let is_trusted = !ambiguous && !closes_unannounced;
        let keep_alive = parsed.version == Some(1) && !closes && is_trusted && length != Length::Unstated;
        Ok(Some((Self { status, headers, length, keep_alive }, size)))
    }
}

/// Parses trailers, up to and including their blank line.
pub(crate) fn parse_trailers(bytes: &[u8]) -> io::Result<HeaderMap> {
    match httparse::parse_headers(bytes, &mut [httparse::EMPTY_HEADER; MAX_HEADERS]).map_err(invalid)? {
        httparse::Status::Complete((_, trailers)) => header_map(trailers),
        httparse::Status::Partial => Err(invalid("unfinished trailers")),
    }
}

pub(crate) fn invalid(what: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn header_map(parsed: &[httparse::Header<'_>]) -> io::Result<HeaderMap> {
    let mut headers = HeaderMap::with_capacity(parsed.len() + 1);
    for header in parsed {
        let name = HeaderName::from_bytes(header.name.as_bytes()).map_err(invalid)?;
        headers.append(name, HeaderValue::from_bytes(header.value).map_err(invalid)?);
    }
    Ok(headers)
}

fn stated_length(headers: &HeaderMap) -> io::Result<Length> {
    let mut codings = words(headers, TRANSFER_ENCODING);
    if let Some(first) = codings.next() {
        let only_chunked = first.eq_ignore_ascii_case(b"chunked") && codings.next().is_none();
        return if only_chunked { Ok(Length::Chunked) } else { Err(invalid("unknown transfer-encoding")) };
    }
    let mut lengths = words(headers, CONTENT_LENGTH);
    let Some(first) = lengths.next() else { return Ok(Length::Unstated) };
    str::from_utf8(first)
        .ok()
        .filter(|_| first.iter().all(u8::is_ascii_digit) && lengths.all(|other| other == first))
        .and_then(|digits| digits.parse::<i64>().ok())
        .map(|length| Length::Exact(length.unsigned_abs()))
        .ok_or_else(|| invalid("invalid content-length"))
}

/// A header's lines, in order. A head has few headers, and going through them costs less than hashing one name.
pub fn values(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &HeaderValue> {
    headers.iter().filter(move |(key, _)| **key == name).map(|(_, value)| value)
}

/// The items of a comma-separated header, over all its lines.
pub fn words(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    values(headers, name).flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn framing(method: Method, head: &str) -> io::Result<(Length, bool)> {
        let (head, _) = ResponseHead::parse(format!("{head}\r\n\r\n").as_bytes(), &method)?.unwrap();
        Ok((head.length, head.keep_alive))
    }

    #[test]
    fn the_body_is_framed_as_rfc_9112_says() {
        for (method, head, expected) in [
            (Method::GET, "HTTP/1.1 200 OK\r\nContent-Length: 5, 5", (Length::Exact(5), true)),
            (Method::HEAD, "HTTP/1.1 200 OK\r\ncontent-length: 5", (Length::Exact(0), true)),
            (Method::GET, "HTTP/1.1 304 Not Modified\r\ncontent-length: 5", (Length::Exact(0), true)),
            (Method::GET, "HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked", (Length::Chunked, true)),
            (Method::GET, "HTTP/1.1 200\r\ntransfer-encoding: chunked\r\ncontent-length: 5", (Length::Chunked, false)),
            (Method::GET, "HTTP/1.1 200 OK", (Length::Unstated, false)),
            (Method::GET, "HTTP/1.0 200 OK\r\ncontent-length: 1", (Length::Exact(1), false)),
            (Method::GET, "HTTP/1.1 200 OK\r\ncontent-length: 1\r\nconnection: a, Close", (Length::Exact(1), false)),
        ] {
            assert_eq!(framing(method, head).unwrap(), expected, "{head}");
        }
    }

    #[test]
    fn a_connection_to_llama_cpp_is_not_reused_after_a_stream() {
        let head = |length| format!("HTTP/1.1 200 OK\r\nKeep-Alive: timeout=5\r\nServer: llama.cpp\r\n{length}");
        assert_eq!(framing(Method::POST, &head("Transfer-Encoding: chunked")).unwrap(), (Length::Chunked, false));
        assert_eq!(framing(Method::POST, &head("Content-Length: 2")).unwrap(), (Length::Exact(2), true));
    }

    #[test]
    fn a_length_that_cannot_be_trusted_is_an_error() {
        for header in [
            "content-length: -1",
            "content-length: +1",
            "content-length: ",
            "content-length: 18446744073709551615",
            "content-length: 1\r\ncontent-length: 2",
            "transfer-encoding: gzip, chunked",
        ] {
            assert!(framing(Method::GET, &format!("HTTP/1.1 200 OK\r\n{header}")).is_err(), "{header}");
        }
    }
}
