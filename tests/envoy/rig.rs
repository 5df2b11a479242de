//! Envoy with the filter in front of a replay engine, with the 32 KiB buffers that Envoy Gateway sets.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use serde_json::{Value, json};
use toktally_replay::{Engine, Identity, MODEL, Request, THINK_END, THINK_START};
use toktally_testkit::{Envoy, filter_module, free_port, tool};

const TYPES: &str = "type.googleapis.com/envoy.extensions";
pub(crate) const BUFFER_BYTES: usize = 32 * 1024;
/// A request with this header reaches the engine over HTTP/2.
pub(crate) const VIA_HTTP2: &str = "x-via-http2";

pub(crate) struct Rig {
    pub(crate) envoy: Envoy,
    pub(crate) engine: Engine,
    /// One for each chain of filters.
    pub(crate) listeners: Vec<SocketAddr>,
}

impl Rig {
    /// One listener for each of `settings`.
    pub(crate) fn start(settings: impl IntoIterator<Item = Value>) -> Self {
        Self::with_chains(settings.into_iter().map(|settings| vec![filter(&settings.to_string())]))
    }

    pub(crate) fn with_chains(chains: impl IntoIterator<Item = Vec<Value>>) -> Self {
        let engine = Engine::start_as(Identity::silent()).unwrap();
        let (envoy, listeners) = spawn(Command::new(tool("envoy")), chains, &[("engine", engine.port())]);
        Self { envoy: envoy.ready(), engine, listeners }
    }
}

/// Requests go to the first of `clusters`.
pub(crate) fn spawn(
    envoy: Command,
    chains: impl IntoIterator<Item = Vec<Value>>,
    clusters: &[(&str, u16)],
) -> (Envoy, Vec<SocketAddr>) {
    let (ports, listeners): (Vec<u16>, Vec<Value>) =
        chains.into_iter().map(|chain| (free_port(), chain)).map(|(port, chain)| (port, listener(port, chain))).unzip();
    let routed = [cluster("http1", clusters[0].1, false), cluster("http2", clusters[0].1, true)];
    let clusters: Vec<Value> = clusters.iter().map(|(name, port)| cluster(name, *port, false)).chain(routed).collect();
    let admin_port = free_port();
    let bootstrap = json!({
        "admin": {"address": address(admin_port)},
        "stats_config": crate::shipped::documents("envoy.yaml")[0]["stats_config"],
        "static_resources": {"listeners": listeners, "clusters": clusters},
    });
    let envoy = Envoy::spawn(envoy, &bootstrap.to_string(), ports[0], admin_port);
    (envoy, ports.into_iter().map(|port| (Ipv4Addr::LOCALHOST, port).into()).collect())
}

/// The filter, with Envoy's default of failing closed, so that a panic cannot go unseen.
pub(crate) fn filter(configuration: &str) -> Value {
    let config = json!({
        "name": "toktally",
        "configuration": {"@type": "type.googleapis.com/google.protobuf.StringValue", "value": configuration},
        "vm_config": {
            "runtime": "envoy.wasm.runtime.v8",
            "code": {"local": {"filename": filter_module()}},
            "environment_variables": {"host_env_keys": ["TOKTALLY_UPSTREAM_API_KEY"]},
        },
    });
    json!({"name": "toktally", "typed_config": {"@type": format!("{TYPES}.filters.http.wasm.v3.Wasm"), "config": config}})
}

pub(crate) fn lua(code: &str) -> Value {
    let kind = format!("{TYPES}.filters.http.lua.v3.Lua");
    json!({"name": "lua", "typed_config": {"@type": kind, "default_source_code": {"inline_string": code}}})
}

fn listener(port: u16, mut filters: Vec<Value>) -> Value {
    filters
        .push(json!({"name": "router", "typed_config": {"@type": format!("{TYPES}.filters.http.router.v3.Router")}}));
    let mut fields = json!({"request_id": "%REQ(X-REQUEST-ID)%", "toktally": "%FILTER_STATE(wasm.toktally:PLAIN)%"});
    for count in ["prompt", "cached", "completion", "reasoning", "total"] {
        fields[count] = format!("%FILTER_STATE(wasm.toktally.{count}_tokens:PLAIN)%").into();
    }
    let access_log = json!({
        "@type": format!("{TYPES}.access_loggers.file.v3.FileAccessLog"),
        "path": Envoy::ACCESS_LOG,
        "log_format": {"json_format": fields},
    });
    let route = |cluster: &str, headers: Value| json!({"match": {"prefix": "/", "headers": headers}, "route": {"cluster": cluster, "timeout": "0s"}});
    let routes = [route("http2", json!([{"name": VIA_HTTP2, "present_match": true}])), route("http1", json!([]))];
    let manager = json!({
        "@type": format!("{TYPES}.filters.network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "llm",
        "access_log": [{"name": "file", "typed_config": access_log}],
        "http2_protocol_options": {"initial_stream_window_size": 65536},
        "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
        "http_filters": filters,
    });
    json!({
        "address": address(port),
        "per_connection_buffer_limit_bytes": BUFFER_BYTES,
        "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}],
    })
}

fn cluster(name: &str, port: u16, http2: bool) -> Value {
    let protocol = match http2 {
        true => json!({"http2_protocol_options": {"initial_stream_window_size": 65536}}),
        false => json!({"http_protocol_options": {}}),
    };
    let options =
        json!({"@type": format!("{TYPES}.upstreams.http.v3.HttpProtocolOptions"), "explicit_http_config": protocol});
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": address(port)}}]}]);
    json!({
        "name": name,
        "per_connection_buffer_limit_bytes": BUFFER_BYTES,
        "typed_extension_protocol_options": {"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": options},
        "load_assignment": {"cluster_name": name, "endpoints": endpoints},
    })
}

fn address(port: u16) -> Value {
    json!({"socket_address": {"address": "127.0.0.1", "port_value": port}})
}

/// Settings that match the replay engine's synthetic answers, with `more` on top.
pub(crate) fn vllm(more: Value) -> Value {
    let ids = json!({"<think>": THINK_START, "</think>": THINK_END});
    let mut settings = json!({"engine": "vllm", "reasoning": {"parser": "qwen3", "token_ids": ids}});
    settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    settings
}

/// A chat request, with `more` on top of its fields.
pub(crate) fn chat(request_id: &str, more: Value) -> Request {
    let mut body = json!({"model": MODEL, "messages": [{"role": "user", "content": "Hi"}]});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Request::json("/v1/chat/completions", body.to_string()).header("x-request-id", request_id)
}

/// The counts of the default synthetic answer.
pub(crate) fn counted() -> Value {
    json!({"outcome": "completed", "prompt_tokens": 18, "completion_tokens": 10, "reasoning_tokens": 5, "skipped": null})
}

#[track_caller]
pub(crate) fn assert_has(record: &Value, wanted: &Value) {
    for (key, value) in wanted.as_object().unwrap() {
        assert_eq!(&record[key], value, "{key} in {record}");
    }
}
