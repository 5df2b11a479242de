//! A blocking client that keeps its connection, and refuses a wrong answer.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use memchr::memmem;
use serde_json::{Value, json};
use toktally_replay::MODEL;
use toktally_testkit::PATIENCE;

pub(super) const CHAT: &str = "/v1/chat/completions";

/// The length of a stream that the engine writes at once.
pub(super) const BURST_TOKENS: u64 = 4096;

/// A long request is written in pieces of this size.
const PIECE_BYTES: usize = 4096;

/// A request, and the reasoning count that its answer must have.
pub(super) struct Call {
    wire: Vec<u8>,
    reasoning_tokens: u64,
}

impl Call {
    pub(super) const PROMPT_TOKENS: u64 = 256;

    /// An answer of which half is reasoning. `plan` has further fields of the replay engine's `Synthetic`.
    pub(super) fn synthetic(stream: bool, tokens: u64, mut plan: Value) -> Self {
        if plan.get("prompt_tokens").is_none() {
            plan["prompt_tokens"] = Self::PROMPT_TOKENS.into();
        }
        (plan["reasoning_tokens"], plan["answer_tokens"]) = ((tokens / 2).into(), (tokens / 2 - 2).into());
        Self::new(stream, 200, &format!("x-replay: {plan}\r\n"), tokens / 2)
    }

    pub(super) fn burst() -> Self {
        Self::new(true, 200, "", BURST_TOKENS / 2)
    }

    pub(super) fn large(request_megabytes: usize, reply_megabytes: usize) -> Self {
        Self::new(false, request_megabytes * 200_000, &format!("x-megabytes: {reply_megabytes}\r\n"), 1)
    }

    fn new(stream: bool, words: usize, header: &str, reasoning_tokens: u64) -> Self {
        let options = if stream { r#","stream":true,"stream_options":{"include_usage":true}"# } else { "" };
        let prompt = "word ".repeat(words);
        let body = format!(r#"{{"model":"{MODEL}","messages":[{{"role":"user","content":"{prompt}"}}]{options}}}"#);
        let head = format!("POST {CHAT} HTTP/1.1\r\nhost: llm\r\ncontent-type: application/json\r\n{header}");
        let wire = format!("{head}content-length: {}\r\n\r\n{body}", body.len()).into();
        Self { wire, reasoning_tokens }
    }

    /// A stream that gives a few tokens and then stays open.
    pub(super) fn unending() -> Self {
        Self::synthetic(true, 128, json!({"stop_after": 8, "end": "hang"}))
    }
}

pub(super) struct Client {
    socket: TcpStream,
    reply: Vec<u8>,
}

impl Client {
    pub(super) fn connect(port: u16) -> Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { socket, reply: Vec::new() })
    }

    /// Sends a request, and reads the answer up to the text `mark`.
    pub(super) fn begin(&mut self, call: &Call, mark: &str) -> Result<()> {
        self.reply.clear();
        call.wire.chunks(PIECE_BYTES).try_for_each(|piece| self.socket.write_all(piece))?;
        while memmem::find(&self.reply, mark.as_bytes()).is_none() {
            self.read()?;
        }
        Ok(())
    }

    /// Sends a request, reads the whole answer, and checks it.
    pub(super) fn ask(&mut self, call: &Call) -> Result<()> {
        self.begin(call, "\r\n\r\n")?;
        let head_end = memmem::find(&self.reply, b"\r\n\r\n").map_or(0, |at| at + 4);
        let head = String::from_utf8_lossy(&self.reply[..head_end]).to_lowercase();
        ensure!(head.starts_with("http/1.1 200"), "a request failed: {head}");
        let length = head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse::<usize>().ok());
        while !length.map_or(self.reply.ends_with(b"\r\n0\r\n\r\n"), |length| self.reply.len() >= head_end + length) {
            self.read()?;
        }
        let tail = String::from_utf8_lossy(&self.reply[self.reply.len().saturating_sub(8192)..]).replace(' ', "");
        let wanted = format!("\"reasoning_tokens\":{}", call.reasoning_tokens);
        ensure!([",", "}"].iter().any(|end| tail.contains(&format!("{wanted}{end}"))), "no {wanted} in: {tail}");
        Ok(())
    }

    fn read(&mut self) -> Result<()> {
        let mut buffer = [0; 1 << 16];
        let count = self.socket.read(&mut buffer)?;
        ensure!(count > 0, "the connection closed within an answer");
        self.reply.extend_from_slice(&buffer[..count]);
        Ok(())
    }
}
