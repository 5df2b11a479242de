//! Our HTTP client's reading of a response.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use anyhow::ensure;
use http::{HeaderMap, Method, StatusCode};
use tokio::io::{AsyncRead, ReadBuf};
use toktally_upstream::Connection;

use crate::{Cuts, Golden};

const MAX_HEAD_BYTES: usize = 512;
const CHUNKED: &[u8] = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

/// Any input reads the same however it is cut, and comes out whole when it is sent as a body in chunks.
pub(super) fn check(input: &[u8]) -> anyhow::Result<()> {
    let whole = read(input, Cuts::Whole);
    ensure!(whole.body.len() <= input.len(), "the body is longer than the input");
    for cuts in Cuts::for_fuzzing(input) {
        let cut = read(input, cuts);
        ensure!(cut == whole, "cut {cuts:?}, it reads as {cut:?} and not as {whole:?}");
        let wire = in_chunks(input, cuts);
        let framed = read(&wire, Cuts::Whole);
        ensure!(framed.is_complete && framed.body == input, "it changes when sent in chunks cut {cuts:?}");
        ensure!(!read(&wire[..wire.len() - 1], Cuts::Whole).is_complete, "a body that breaks off passes as whole");
    }
    Ok(())
}

/// The start of a golden file's body, in each of the three framings in turn.
pub(super) fn seed(golden: &Golden) -> Option<Vec<u8>> {
    let whole = golden.response.body();
    let body = &whole[..whole.len().min(40)];
    let interim = "HTTP/1.1 100 Continue\r\n\r\n";
    Some(match whole.len() % 3 {
        0 => in_chunks(body, Cuts::Every(11)),
        1 => [format!("{interim}HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat(),
        _ => [b"HTTP/1.0 400 Bad Request\r\nconnection: close\r\n\r\n", body].concat(),
    })
}

fn in_chunks(body: &[u8], cuts: Cuts) -> Vec<u8> {
    let mut wire = CHUNKED.to_vec();
    for piece in cuts.apply(body) {
        wire.extend([format!("{:x};a=b\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
    }
    wire.extend(b"0\r\nx-sum: 1\r\n\r\n");
    wire
}

#[derive(Debug, Default, PartialEq)]
struct Reading {
    head: Option<(StatusCode, HeaderMap)>,
    body: Vec<u8>,
    trailers: Option<Box<HeaderMap>>,
    is_complete: bool,
}

fn read(wire: &[u8], cuts: Cuts) -> Reading {
    let socket = Pieces(cuts.apply(wire).collect());
    let (mut connection, mut reading) = (Connection::new(socket, MAX_HEAD_BYTES), Reading::default());
    let cx = &mut Context::from_waker(Waker::noop());
    let Poll::Ready(Ok(head)) = connection.poll_head(cx, &Method::POST) else { return reading };
    reading.head = Some((head.status, head.headers));
    while !reading.is_complete
        && let Poll::Ready(Ok(has_ended)) = connection.poll_body(cx, |data| reading.body.extend(data))
    {
        reading.is_complete = has_ended;
    }
    Reading { trailers: connection.take_trailers(), ..reading }
}

/// A socket that gives one piece at each read, and is then closed.
struct Pieces<'a>(VecDeque<&'a [u8]>);

impl AsyncRead for Pieces<'_> {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let piece = self.0.pop_front().unwrap_or_default();
        let (taken, rest) = piece.split_at(piece.len().min(buffer.remaining()));
        buffer.put_slice(taken);
        if !rest.is_empty() {
            self.0.push_front(rest);
        }
        Poll::Ready(Ok(()))
    }
}
