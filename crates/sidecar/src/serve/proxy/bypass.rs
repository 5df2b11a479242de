//! The fast path to an HTTP/1.1 client: a stream's events are written to its socket past hyper.
//!
//! Tokens come one at a time, and a turn of hyper's loop for each costs more than the accounting. So a response that
//! has to wait for the engine lends its relay here, and gets it back for the ending. hyper still writes the head, the
//! last chunk and any trailers, and still watches for the client's leaving. Its chunked encoder keeps no count, so
//! whole chunks can go between its own.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::relay::Relay;

/// A client's socket, as hyper and the fast path share it. They run on one task, so the lock is never contended.
#[derive(Clone)]
pub(crate) struct Bypass(Arc<Mutex<Shared>>);

struct Shared {
    socket: TcpStream,
    lent: Option<Lent>,
}

struct Lent {
    relay: Relay,
    stage: Stage,
    response: Waker,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// hyper may still hold earlier bytes. It flushes the socket only once it holds none.
    AwaitingFlush,
    Reading,
    /// The relay's `out` is a framed chunk, of which so many bytes are gone. Until the rest is, nothing is read.
    Writing(usize),
    Over,
}

/// A response's claim on the relay that it has lent. Dropping it drops the relay.
pub(super) struct Loan(Bypass);

impl Bypass {
    pub(crate) fn new(socket: TcpStream) -> Self {
        Self(Arc::new(Mutex::new(Shared { socket, lent: None })))
    }

    /// Passes on the events of a lent relay. The connection's task polls this after hyper, each time that it wakes.
    /// Ready when the relay is to be returned, and hyper must then be polled at once: were it to see the client leave
    /// first, a response that the engine has ended would be recorded as aborted.
    pub(crate) fn poll_pass(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Shared { socket, lent: Some(Lent { relay, stage, response }) } = &mut *self.shared() else {
            return Poll::Pending;
        };
        loop {
            match *stage {
                Stage::AwaitingFlush | Stage::Over => return Poll::Pending,
                Stage::Reading if relay.is_ending() => {
                    *stage = Stage::Over;
                    response.wake_by_ref();
                    return Poll::Ready(Ok(()));
                }
                Stage::Reading if relay.out.is_empty() => ready!(relay.poll_step(cx)),
                Stage::Reading => {
                    frame(&mut relay.out);
                    *stage = Stage::Writing(0);
                }
                Stage::Writing(gone) if gone == relay.out.len() => (relay.out, *stage) = (Vec::new(), Stage::Reading),
                Stage::Writing(gone) => match ready!(Pin::new(&mut *socket).poll_write(cx, &relay.out[gone..]))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    count => *stage = Stage::Writing(gone + count),
                },
            }
        }
    }

    /// Only for a response that hyper sends in chunks, and that has not ended.
    pub(super) fn lend(self, relay: Relay, cx: &Context<'_>) -> Loan {
        self.shared().lent = Some(Lent { relay, stage: Stage::AwaitingFlush, response: cx.waker().clone() });
        Loan(self)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Loan {
    /// Ready once the engine's response is over, with its last bytes still in the relay.
    pub(super) fn poll_return(&self, cx: &Context<'_>) -> Poll<Relay> {
        let lent = &mut self.0.shared().lent;
        if let Some(lent) = lent {
            lent.response.clone_from(cx.waker());
        }
        lent.take_if(|lent| lent.stage == Stage::Over).map_or(Poll::Pending, |lent| Poll::Ready(lent.relay))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.shared().lent = None;
    }
}

/// Makes `data`, which is not empty, one chunk.
fn frame(data: &mut Vec<u8>) {
    let size = data.len();
    let digits = size.ilog2() as usize / 4 + 1;
    data.resize(digits + size + 4, 0);
    data.copy_within(..size, digits + 2);
    for (place, digit) in data[..digits].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[size >> (4 * place) & 15];
    }
    for line_end in [digits, digits + 2 + size] {
        data[line_end..][..2].copy_from_slice(b"\r\n");
    }
}

impl AsyncRead for Bypass {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.shared().socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Bypass {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.shared().socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.shared().socket).poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// A socket has nothing to flush.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(Lent { stage: stage @ Stage::AwaitingFlush, .. }) = &mut self.shared().lent {
            *stage = Stage::Reading;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.shared().socket).poll_shutdown(cx)
    }
}
