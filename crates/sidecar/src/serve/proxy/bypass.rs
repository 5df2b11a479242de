//! The hyper bypass: a stream's events are written directly to an HTTP/1.1 client's socket.
//!
//! Tokens come one at a time, and a turn of hyper's loop for each costs more than the accounting. So a `Reply` that
//! has to wait for the engine lends its `Download` here, and gets it back for the ending. hyper still writes the head
//! and the last chunk, and watches for the client's leaving. It keeps no count of chunks, so ours can go between.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use super::download::Download;

const LEAVING_CHECK: Duration = Duration::from_millis(100);

/// A client's socket, which hyper and the direct writes share. They run on one task, so the lock is never contended.
#[derive(Clone)]
pub(crate) struct SharedSocket(Arc<Mutex<Inner>>);

struct Inner {
    socket: TcpStream,
    lent: Option<Lent>,
    /// Whether hyper's last read found nothing. It is then woken by the client's leaving.
    hyper_awaits_input: bool,
}

struct Lent {
    download: Download,
    stage: Stage,
    response: Waker,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// hyper may still hold earlier bytes. It flushes the socket only once it holds none.
    AwaitingFlush,
    Reading,
    /// The download's `out` is a framed chunk, of which so many bytes are gone. Until the rest is, nothing is read.
    Writing(usize),
    Over,
}

/// A response's claim on the download that it has lent. Dropping it drops the download.
pub(super) struct Loan(SharedSocket);

impl SharedSocket {
    pub(crate) fn new(socket: TcpStream) -> Self {
        Self(Arc::new(Mutex::new(Inner { socket, lent: None, hyper_awaits_input: false })))
    }

    /// Passes on the events of a lent download. The connection's task polls this after hyper, each time that it wakes.
    /// Ready when the download is to be returned. hyper must then be polled at once: if it saw the client leave first,
    /// a response that the engine has ended would be recorded as aborted.
    pub(crate) fn poll_events(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Inner { socket, lent: Some(Lent { download, stage, response }), .. } = &mut *self.inner() else {
            return Poll::Pending;
        };
        loop {
            match *stage {
                Stage::AwaitingFlush | Stage::Over => return Poll::Pending,
                Stage::Reading if download.is_finishing() => {
                    *stage = Stage::Over;
                    response.wake_by_ref();
                    return Poll::Ready(Ok(()));
                }
                Stage::Reading if download.out.is_empty() => ready!(download.poll_step(cx)),
                Stage::Reading => {
                    frame(&mut download.out);
                    *stage = Stage::Writing(0);
                }
                Stage::Writing(gone) if gone == download.out.len() => {
                    (download.out, *stage) = (Vec::new(), Stage::Reading)
                }
                Stage::Writing(gone) => match ready!(Pin::new(&mut *socket).poll_write(cx, &download.out[gone..]))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    count => *stage = Stage::Writing(gone + count),
                },
            }
        }
    }

    /// Ready once the client has left without hyper's noticing. hyper stops reading while it holds bytes that came
    /// after a request, such as a stray CRLF or the next request. Poll this after each poll of hyper.
    pub(crate) async fn left_unnoticed(&self) {
        loop {
            poll_fn(|_| if self.inner().hyper_awaits_input { Poll::Pending } else { Poll::Ready(()) }).await;
            // A socket with unread bytes is always readable, so its closing cannot be waited for, only looked up.
            Box::pin(tokio::time::sleep(LEAVING_CHECK)).await;
            let inner = self.inner();
            let readiness = pin!(inner.socket.ready(Interest::READABLE)).poll(&mut Context::from_waker(Waker::noop()));
            if matches!(readiness, Poll::Ready(Ok(ready)) if ready.is_read_closed()) {
                return;
            }
        }
    }

    /// Only for a response that hyper sends in chunks, and that has not ended.
    pub(super) fn lend(self, download: Download, cx: &Context<'_>) -> Loan {
        self.inner().lent = Some(Lent { download, stage: Stage::AwaitingFlush, response: cx.waker().clone() });
        Loan(self)
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Loan {
    /// Ready once the engine's response is over, with its last bytes still in the download.
    pub(super) fn poll_return(&self, cx: &Context<'_>) -> Poll<Download> {
        let lent = &mut self.0.inner().lent;
        if let Some(lent) = lent {
            lent.response.clone_from(cx.waker());
        }
        lent.take_if(|lent| lent.stage == Stage::Over).map_or(Poll::Pending, |lent| Poll::Ready(lent.download))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.inner().lent = None;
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

impl AsyncRead for SharedSocket {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let inner = &mut *self.inner();
        let read = Pin::new(&mut inner.socket).poll_read(cx, buffer);
        inner.hyper_awaits_input = read.is_pending();
        read
    }
}

impl AsyncWrite for SharedSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner().socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner().socket).poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes once it has written all that it held, so direct writes can begin here.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(Lent { stage: stage @ Stage::AwaitingFlush, .. }) = &mut self.inner().lent {
            *stage = Stage::Reading;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner().socket).poll_shutdown(cx)
    }
}
