//! A loopback engine for the demo, the tests and the benchmarks, and the golden files that it can play.
//!
//! [`Engine`] runs on its own thread, speaks HTTP/1.1 and h2c on one port, and stops when dropped. It answers vLLM's
//! discovery routes as its [`Identity`] says. Every other request gets the first of these that exists:
//!
//! 1. the reply given to [`Engine::on`] for its `x-request-id`;
//! 2. the next reply given to [`Engine::enqueue`];
//! 3. the [`Synthetic`] answer that its `x-replay` header describes, in JSON;
//! 4. what was given to [`Engine::always`] or [`Engine::respond_with`], which starts as [`Synthetic::default`].
//!
//! ```
//! use std::time::Duration;
//! use toktally_replay::{End, Engine, Gate, Request, Script, Synthetic};
//!
//! let engine = Engine::start()?;
//! engine.always(Synthetic { reasoning_tokens: 7, gap_ms: 1.0, ..Synthetic::default() });
//! let answer = Request::json("/v1/chat/completions", r#"{"stream":true}"#).send(engine.addr())?;
//! assert!(answer.text().ends_with("data: [DONE]\n\n"));
//! assert_eq!(engine.totals().reasoning_tokens, 7);
//!
//! let gate = Gate::default();
//! let script = Script::events().write("data: 1\n\n").pause(Duration::from_millis(5)).wait(&gate).write("data: 2\n\n");
//! engine.enqueue(script.end(End::Cut));
//! gate.open();
//! assert!(!Request::json("/v1/completions", "{}").send(engine.addr())?.complete);
//! assert_eq!(engine.requests()[1].path, "/v1/completions");
//! # anyhow::Ok(())
//! ```
//!
//! A host proves itself on every [`Golden`] file like this (`tests/golden/README.md` has the format):
//!
//! ```no_run
//! use toktally_replay::{Clock, Engine, Golden};
//! # fn host_with(_: &serde_json::Value, _: &Engine) -> std::net::SocketAddr { unreachable!() }
//! # fn record_of(_: &str) -> Option<serde_json::Value> { None }
//!
//! let engine = Engine::start_as(toktally_replay::Identity::silent())?;
//! for golden in Golden::all()? {
//!     // One host for each `golden.settings_name`. Only the sidecar can take files whose `needs` is not empty.
//!     let host = host_with(&golden.settings, &engine);
//!     let request_id = golden.play(&engine, host, &[])?;
//!     golden.check_record(record_of(&request_id).as_ref(), Clock::Real)?;
//! }
//! # anyhow::Ok(())
//! ```
//!
//! [`Offline`] drives the core through an exchange with no sockets, and [`fuzzing`] has the properties that it must keep.
//! The `toktally-replay` program offers the engine and the resolved golden files to tests in other languages.

mod client;
mod engine;
pub mod fuzzing;
mod golden;
mod offline;

pub use client::{Answer, Request};
pub use engine::{End, Engine, Gate, Identity, Received, Reply, Script, Synthetic, Totals};
pub use golden::{Clock, Ending, Golden, Need, Read, Response, same_bytes};
pub use offline::{Cuts, Offline, Relayed};

/// The model that the engine serves unless told otherwise.
pub const MODEL: &str = "tiny-thinker";
/// The id of `<think>` in [`MODEL`].
pub const THINK_START: u32 = 49152;
/// The id of `</think>` in [`MODEL`].
pub const THINK_END: u32 = 49153;
