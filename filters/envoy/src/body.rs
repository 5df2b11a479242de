//! The body callbacks, which bypass the SDK's dispatcher.
//!
//! When a rewrite makes a chunk outgrow a buffer that another filter filled, Envoy ends the stream from within the
//! host call, and calls `proxy_on_log` before that call returns. The SDK holds a `RefCell` during its callbacks, so it
//! panics there, and Envoy dies of it. These two exports replace the SDK's (see `build.rs`), and hold nothing while
//! they write.

#![cfg_attr(not(target_arch = "wasm32"), allow(dead_code, reason = "only Wasm exports the callbacks"))]
#![allow(unsafe_code, reason = "the proxy-wasm ABI finds the callbacks by their names")]

use std::cell::Cell;

use proxy_wasm::types::{Action, BufferType};
use toktally_core::internal::is_same;

use crate::host;
use crate::stream::{self, Stream};

/// An output buffer that grew beyond this is freed, so that the allocator can use its memory again.
const KEPT_OUTPUT_BYTES: usize = 256 * 1024;

thread_local! {
    static OUTPUT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
extern "C" fn proxy_on_request_body(stream_id: u32, size: usize, is_last: bool) -> Action {
    rewrite(BufferType::HttpRequestBody, stream_id, size, is_last, Stream::request_chunk)
}

#[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
extern "C" fn proxy_on_response_body(stream_id: u32, size: usize, is_last: bool) -> Action {
    rewrite(BufferType::HttpResponseBody, stream_id, size, is_last, Stream::response_chunk)
}

/// `step` says whether its output is to take the chunk's place.
fn rewrite(
    body: BufferType,
    stream_id: u32,
    size: usize,
    is_last: bool,
    step: impl FnOnce(&mut Stream, &[u8], bool, &mut Vec<u8>) -> bool,
) -> Action {
    let mut output = OUTPUT.take();
    let changed = stream::with(stream_id, |stream| {
        let chunk = host::buffer(body, size);
        step(stream, &chunk, is_last, &mut output) && !is_same(&output, &chunk)
    });
    if changed == Some(true) {
        host::replace_chunk(body, size, &output);
    }
    if output.capacity() <= KEPT_OUTPUT_BYTES {
        output.clear();
        OUTPUT.set(output);
    }
    Action::Continue
}
