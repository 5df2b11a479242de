//! toktally as a proxy-wasm filter for Envoy: a thin host over `toktally-core`.
//!
//! Two rules shape it. It never pauses a stream, because Envoy then buffers, and rejects what outgrows its buffer. It
//! never panics, because a panic ends every stream of the worker.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]

mod body;
mod config;
mod discovery;
mod headers;
mod host;
mod labels;
mod metrics;
mod plugin;
mod root;
mod state;
mod stream;

/// What the host calls first. The SDK's `main!` macro does not compile in edition 2024.
#[allow(unsafe_code, reason = "the proxy-wasm ABI finds this function by its name")]
#[unsafe(no_mangle)]
extern "C" fn _initialize() {
    #[cfg(target_os = "wasi")]
    {
        unsafe extern "C" {
            // The linker writes it. Unless the module calls it, every export runs the constructors again.
            safe fn __wasm_call_ctors();
        }
        __wasm_call_ctors();
    }
    std::panic::set_hook(Box::new(|panic| host::error(&panic.to_string())));
    proxy_wasm::set_root_context(|_| Box::new(root::Root::default()));
}
