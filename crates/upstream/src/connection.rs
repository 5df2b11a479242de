//! One connection to the engine, carrying one exchange at a time.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use http::{HeaderMap, Method, StatusCode};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::body::BodyDecoder;
use crate::head::{Length, ResponseHead, invalid};

const READ_BYTES: usize = 64 * 1024;

thread_local! {
    /// Every read on a thread lands here and is used up at once, so an open stream needs no buffer of its own.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_BYTES].into());
}

/// TCP, or TLS over it.
pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Call order: write the request to `socket`, `poll_head`, then `poll_body` until it gives `true` or an error.
pub struct Connection<S = Socket> {
    pub socket: S,
    /// An unfinished head, or what was read beyond a head.
    unread: Vec<u8>,
    max_head_bytes: usize,
    body: BodyDecoder,
    keep_alive: bool,
}

impl<S: AsyncRead + Unpin> Connection<S> {
    pub fn new(socket: S, max_head_bytes: usize) -> Self {
        Self { socket, unread: Vec::new(), max_head_bytes, body: BodyDecoder::new(Length::Exact(0)), keep_alive: false }
    }

    /// Reads the final head of the response to a request with this method. Interim responses are passed over.
    pub fn poll_head(&mut self, cx: &mut Context<'_>, method: &Method) -> Poll<io::Result<ResponseHead>> {
        loop {
            let before = self.unread.len();
            let unread = &mut self.unread;
            ready!(read(&mut self.socket, cx, |bytes| unread.extend_from_slice(bytes)))?;
            if self.unread.len() == before {
                let closed = io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed before a response");
                return Poll::Ready(Err(closed));
            }
            // A head ends with a line, so a long header that comes in small pieces is not parsed again for each.
            let mut may_be_whole = before == 0 || memchr::memchr(b'\n', &self.unread[before..]).is_some();
            while may_be_whole {
                match ResponseHead::parse(&self.unread, method)? {
                    Some((_, size)) if size > self.max_head_bytes => break,
                    Some((head, size)) => {
                        self.unread.drain(..size);
                        if !head.status.is_informational() || head.status == StatusCode::SWITCHING_PROTOCOLS {
                            (self.body, self.keep_alive) = (BodyDecoder::new(head.length), head.keep_alive);
                            return Poll::Ready(Ok(head));
                        }
                    }
                    None => may_be_whole = false,
                }
            }
            if self.unread.len() > self.max_head_bytes {
                let limit = self.max_head_bytes;
                let reason = format!("its headers are over {limit} bytes (the sidecar's max_response_header_bytes)");
                return Poll::Ready(Err(invalid(reason)));
            }
        }
    }

    /// Gives `take` the data of one read, even if an error follows it. `true` means that the body has ended.
    pub fn poll_body(&mut self, cx: &mut Context<'_>, take: impl FnOnce(&[u8])) -> Poll<io::Result<bool>> {
        let body = &mut self.body;
        let mut unread = std::mem::take(&mut self.unread);
        let must_read = unread.is_empty() && !body.is_done();
        let decode = |bytes: &mut [u8]| {
            if bytes.is_empty() {
                return body.closed();
            }
            let (size, outcome) = body.decode(bytes);
            take(&bytes[..size]);
            outcome
        };
        if must_read { ready!(read(&mut self.socket, cx, decode))? } else { decode(&mut unread) }?;
        Poll::Ready(Ok(self.body.is_done()))
    }

    /// The body of a short response, or as much as one read's worth of it, which `poll_body` then still gives.
    pub fn poll_peek_body(&mut self, cx: &mut Context<'_>, length: Length) -> Poll<Vec<u8>> {
        loop {
            let (mut decoder, mut data) = (BodyDecoder::new(length), self.unread.clone());
            let (size, outcome) = decoder.decode(&mut data);
            data.truncate(size);
            let (before, unread) = (self.unread.len(), &mut self.unread);
            if outcome.is_ok() && !decoder.is_done() && before < READ_BYTES {
                // After an error the socket reads as closed, which is how `poll_body` learns of it.
                _ = ready!(read(&mut self.socket, cx, |bytes| unread.extend_from_slice(bytes)));
            }
            if self.unread.len() == before {
                return Poll::Ready(data);
            }
        }
    }

    pub fn take_trailers(&mut self) -> Option<Box<HeaderMap>> {
        self.body.trailers.take()
    }

    /// The socket and the bytes already read from it, after a `101 Switching Protocols`.
    pub fn into_tunnel(self) -> (S, Vec<u8>) {
        (self.socket, self.unread)
    }

    /// Whether the response ended in a way that lets another request follow.
    pub fn is_reusable(&self) -> bool {
        self.keep_alive && self.body.is_done() && !self.body.overran && self.unread.is_empty()
    }

    /// Ready once an idle connection is of no more use: the engine has closed it, or spoken out of turn.
    pub fn poll_lost(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        read(&mut self.socket, cx, |_| ()).map(drop)
    }

    /// Costs no system call, since the runtime already knows whether the socket has anything to read.
    pub(crate) fn is_lost(&mut self) -> bool {
        self.poll_lost(&mut Context::from_waker(Waker::noop())).is_ready()
    }
}

/// Gives `take` the bytes of one read, which are none at the end of the stream.
fn read<T>(
    socket: &mut (impl AsyncRead + Unpin),
    cx: &mut Context<'_>,
    take: impl FnOnce(&mut [u8]) -> T,
) -> Poll<io::Result<T>> {
    SCRATCH.with_borrow_mut(|scratch| {
        let mut buffer = ReadBuf::new(scratch);
        match ready!(Pin::new(socket).poll_read(cx, &mut buffer)) {
            // Many servers end TLS without close_notify. HTTP's own framing shows whether anything was lost.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Poll::Ready(Err(error)),
            _ => Poll::Ready(Ok(take(buffer.filled_mut()))),
        }
    })
}
