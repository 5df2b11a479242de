//! Filters between ours and the router, where Istio has its endpoint picker and Envoy Gateway its RBAC and rate limits.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;
use toktally_replay::{Engine, Identity, MODEL, Script};
use toktally_testkit::{Envoy, tool};

use crate::rig::{assert_has, chat, counted, filter, lua, spawn, vllm};

/// Reads the whole request, as a picker does, and then refuses it, waits for a service, or lets it pass.
const PICKER: &str = r#"
function envoy_on_request(request)
  request:body()
  local id = request:headers():get("x-request-id")
  if id == "held" then
    request:httpCall("picker", {[":method"] = "GET", [":path"] = "/pick", [":authority"] = "picker"}, "", 600000)
  elseif tonumber(id) then
    request:respond({[":status"] = id}, "refused")
  end
end"#;

/// Sends a whole request, and leaves once `server` has been asked.
fn leave(envoy: &Envoy, id: &str, server: &Engine) {
    server.enqueue(Script::json(200, "{}").delay_head(toktally_testkit::PATIENCE));
    let body = json!({"model": MODEL, "messages": [{"role": "user", "content": "Name a colour."}]}).to_string();
    let mut client = TcpStream::connect(envoy.addr()).unwrap();
    let head = format!("POST /v1/chat/completions HTTP/1.1\r\nhost: llm\r\nx-request-id: {id}\r\n");
    write!(client, "{head}content-length: {}\r\n\r\n{body}", body.len()).unwrap();
    server.wait_for_requests(1);
}

#[test]
fn a_request_that_a_later_filter_refuses_or_holds_has_no_tokens_and_no_cost() {
    let [engine, picker] = [(); 2].map(|()| Engine::start_as(Identity::silent()).unwrap());
    let settings = vllm(json!({"prices": {"*": {"input": 1, "output": 4, "request": 1}}}));
    let chain = vec![filter(&settings.to_string()), lua(PICKER)];
    let clusters = [("engine", engine.port()), ("picker", picker.port())];
    let envoy = spawn(Command::new(tool("envoy")), [chain], &clusters).0.ready();

    let free = json!({"prompt_tokens": null, "completion_tokens": null, "usage_source": "none"});
    for status in [400, 403, 429, 503] {
        assert_eq!(chat(&status.to_string(), json!({})).send(envoy.addr()).unwrap().status, status);
        let record = envoy.record(&status.to_string());
        assert_has(&record, &free);
        assert_has(&record, &json!({"outcome": "failed", "status": status}));
    }
    leave(&envoy, "held", &picker);
    assert_has(&envoy.record("held"), &free);
    assert_has(&envoy.record("held"), &json!({"outcome": "aborted"}));
    assert!(engine.requests().is_empty() && !envoy.metrics().contains("cost_micros"));

    // The same client does pay once the engine has its request, and no refusal was blamed on a field of ours.
    leave(&envoy, "sent", &engine);
    assert_has(&envoy.record("sent"), &json!({"outcome": "aborted", "usage_source": "estimate"}));
    chat("served", json!({})).send(envoy.addr()).unwrap();
    assert_has(&envoy.record("served"), &counted());
}
