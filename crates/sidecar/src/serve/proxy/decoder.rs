//! Decoding a response that comes in brotli or zstd although we asked for no compression.
//!
//! The core decodes gzip and deflate itself. These two are left to the sidecar, because they would make the
//! WebAssembly hosts much larger.

use std::io;

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use toktally_upstream::words;
use zstd::stream::raw::{self, Operation};

/// The most that one step decodes. A few bytes of either format can stand for gigabytes.
const STEP_BYTES: usize = 64 << 10;

/// The `Download` calls `push` with each read from the engine, then `step` for as long as it `has_more`.
pub(super) struct Decoder {
    format: Format,
    input: Vec<u8>,
    progress: Progress,
    /// Whether the client gets the engine's compressed bytes, because the accounting changes nothing in them.
    pub(super) only_reads: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Untouched,
    NeedsInput,
    /// The last step filled its buffer, so the library may hold more output even if it has taken all the input.
    HasOutput,
    Complete,
    Failed,
}

enum Format {
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    Zstd(raw::Decoder<'static>),
}

impl Decoder {
    pub(super) fn for_response(headers: &HeaderMap) -> Option<Box<Self>> {
        let mut codings = words(headers, CONTENT_ENCODING);
        let format = match (codings.next()?.to_ascii_lowercase().as_slice(), codings.next()) {
            (b"br", None) => {
                let heap = StandardAlloc::default();
                Format::Brotli(Box::new(BrotliState::new_strict(heap, heap, heap)))
            }
            (b"zstd", None) => Format::Zstd(raw::Decoder::new().ok()?),
            _ => return None,
        };
        Some(Box::new(Self { format, input: Vec::new(), progress: Progress::Untouched, only_reads: false }))
    }

    pub(super) fn push(&mut self, compressed: &[u8]) {
        if self.progress != Progress::Failed {
            self.input.extend_from_slice(compressed);
        }
    }

    pub(super) fn has_more(&self) -> bool {
        self.progress == Progress::HasOutput || !self.input.is_empty()
    }

    /// Whether a body that ended here would stop short.
    pub(super) fn is_unfinished(&self) -> bool {
        self.progress == Progress::NeedsInput
    }

    /// After an error, all further input is ignored.
    pub(super) fn step(&mut self) -> io::Result<Vec<u8>> {
        self.decode().inspect_err(|_| (self.progress, self.input) = (Progress::Failed, Vec::new()))
    }

    fn decode(&mut self) -> io::Result<Vec<u8>> {
        let mut output = vec![0; STEP_BYTES];
        let (mut read, mut written) = (0, 0);
        let is_complete = match &mut self.format {
            Format::Brotli(_) if self.progress == Progress::Complete => {
                return Err(io::Error::other("bytes follow its brotli body"));
            }
            Format::Brotli(state) => {
                let (input, unread, room) = (&self.input, &mut self.input.len(), &mut output.len());
                match BrotliDecompressStream(unread, &mut read, input, room, &mut written, &mut output, &mut 0, state) {
                    BrotliResult::ResultFailure => return Err(io::Error::other("its body is not valid brotli")),
                    result => matches!(result, BrotliResult::ResultSuccess),
                }
            }
            Format::Zstd(decoder) => {
                let status = decoder.run_on_buffers(&self.input, &mut output)?;
                (read, written) = (status.bytes_read, status.bytes_written);
                status.remaining == 0
            }
        };
        self.input.drain(..read);
        self.progress = match written {
            _ if is_complete => Progress::Complete,
            STEP_BYTES => Progress::HasOutput,
            _ => Progress::NeedsInput,
        };
        output.truncate(written);
        Ok(output)
    }
}
