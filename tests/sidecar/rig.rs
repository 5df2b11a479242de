//! A sidecar in front of a replay engine.

use std::net::SocketAddr;

use serde_json::{Value, json};
use toktally_replay::{Answer, Engine, MODEL, Request};
use toktally_testkit::{Sidecar, SidecarBuilder, get, tool};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_toktally");
pub(crate) const CHAT: &str = "/v1/chat/completions";

/// The kernel refuses the sidecar more heap and stack than this, which would abort it.
const MEMORY_CAP: &str = "--data=50331648";

pub(crate) struct Rig {
    pub(crate) sidecar: Sidecar,
    pub(crate) engine: Engine,
}

impl Rig {
    pub(crate) fn start(args: &[&str]) -> Self {
        Self::build(Engine::start().unwrap(), |sidecar| sidecar.args(args))
    }

    /// With the sidecar's memory capped at 48 MiB.
    pub(crate) fn capped(args: &[&str]) -> Self {
        let cap = [tool("prlimit").into_os_string(), MEMORY_CAP.into()];
        Self::build(Engine::start().unwrap(), |sidecar| sidecar.wrapper(cap).args(["--workers", "2"]).args(args))
    }

    pub(crate) fn build(engine: Engine, set_up: impl FnOnce(SidecarBuilder) -> SidecarBuilder) -> Self {
        Self { sidecar: set_up(Sidecar::builder(BINARY, &engine.url())).start(), engine }
    }

    pub(crate) fn addr(&self) -> SocketAddr {
        self.sidecar.addr()
    }

    pub(crate) fn send(&self, request: Request) -> Answer {
        request.send(self.addr()).unwrap()
    }

    /// Stops the sidecar first, so that a record too many cannot come later.
    pub(crate) fn final_records(&mut self) -> Vec<Value> {
        assert!(self.sidecar.terminate().success());
        self.sidecar.records()
    }

    #[track_caller]
    pub(crate) fn only_record(&mut self) -> Value {
        self.sidecar.wait_for_records(1);
        let mut records = self.final_records();
        assert_eq!(records.len(), 1, "{records:?}");
        records.remove(0)
    }
}

pub(crate) fn admin(sidecar: &Sidecar, path: &str) -> (u16, String) {
    get(&format!("{}{path}", sidecar.admin_url())).unwrap()
}

pub(crate) fn chat_body(stream: bool) -> String {
    let mut body = json!({"model": MODEL, "messages": [{"role": "user", "content": "Why?"}]});
    if stream {
        body["stream"] = true.into();
        body["stream_options"] = json!({"include_usage": true});
    }
    body.to_string()
}

/// The default answer has 18 prompt and 10 completion tokens, of which 5 are reasoning.
pub(crate) fn chat() -> Request {
    Request::json(CHAT, chat_body(false))
}

pub(crate) fn stream() -> Request {
    Request::json(CHAT, chat_body(true))
}

pub(crate) fn json_of(answer: &Answer) -> Value {
    serde_json::from_slice(&answer.body).unwrap_or_else(|error| panic!("{error}: {}", answer.text()))
}

pub(crate) fn reasoning_of(answer: &Answer) -> Option<u64> {
    json_of(answer)["usage"]["completion_tokens_details"]["reasoning_tokens"].as_u64()
}

/// Asserts that `actual` has these members, whatever else it has.
#[track_caller]
pub(crate) fn assert_has(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[key], value, "{key} of {actual}");
    }
}

#[track_caller]
pub(crate) fn assert_error(answer: &Answer, status: u16) {
    assert_eq!((answer.status, answer.complete), (status, true), "{}", answer.text());
    assert_eq!(answer.headers["content-type"], "application/json");
    let error = &json_of(answer)["error"];
    assert!(error["message"].is_string() && error["type"].is_string(), "{error}");
}
