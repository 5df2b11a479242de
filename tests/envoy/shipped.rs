//! The files of `envoy/`. No cluster runs here, so a manifest's plugin configuration goes into plain Envoy.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use toktally_replay::{Engine, Identity, MODEL, Request, Script, Synthetic};
use toktally_testkit::{Envoy, filter_module, json_lines, tool, wait_for, workspace_root};

use crate::rig::{assert_has, chat, counted, filter, spawn};

const SHIPPED_MODEL: &str = "Qwen/Qwen3-8B";

pub(crate) fn documents(file: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(workspace_root().join("envoy").join(file)).unwrap();
    serde_yaml_ng::Deserializer::from_str(&text).map(|document| Value::deserialize(document).unwrap()).collect()
}

#[test]
fn envoy_yaml_counts_and_logs_with_nothing_but_its_ports_changed() {
    let engine = Engine::start_as(Identity { models: vec![SHIPPED_MODEL.into(), MODEL.into()], ..Identity::vllm() });
    let engine = engine.unwrap();
    let envoy = Envoy::shipped(&tool("envoy"), "envoy.yaml", filter_module(), engine.port(), &[]);
    for model in [SHIPPED_MODEL, MODEL] {
        envoy.wait_for_discovery(model);
        chat(model, json!({"model": model, "stream": true})).send(envoy.addr()).unwrap();
        assert_has(&envoy.record(model), &counted());
    }
    Request::get("//v1%2F..//health?key=secret").send(envoy.addr()).unwrap();
    let log = wait_for("three lines", || Some(json_lines(&envoy.access_log_path())).filter(|log| log.len() == 3));
    assert_has(&log[0], &json!({"path": "/v1/chat/completions", "response_code": 200, "total_tokens": "28"}));
    assert_has(&log[2], &json!({"path": "/health", "toktally": null}));
}

#[test]
fn envoy_yaml_passes_and_counts_embeddings_whose_usage_is_in_a_large_header() {
    let engine = Engine::start().unwrap();
    let envoy = Envoy::shipped(&tool("envoy"), "envoy.yaml", filter_module(), engine.port(), &[]);
    let item = json!({"index": 0, "embed_dtype": "float32", "endianness": "native", "start": 0, "end": 4});
    let metadata = json!({"data": vec![item; 2000], "usage": {"prompt_tokens": 77, "total_tokens": 77}}).to_string();
    let reply = Script::new(200).header("content-type", "application/octet-stream").header("metadata", &metadata);
    engine.enqueue(reply.write("abcd"));
    let request = Request::json("/v1/embeddings", r#"{"input":["a"],"encoding_format":"bytes"}"#);
    let answer = request.header("x-request-id", "large").send(envoy.addr()).unwrap();
    assert_eq!((answer.status, answer.text().as_str()), (200, "abcd"));
    assert_has(&envoy.record("large"), &json!({"prompt_tokens": 77}));
}

#[test]
fn envoy_yaml_limits_the_time_to_send_a_request_and_not_that_of_its_answer() {
    let engine = Engine::start().unwrap();
    let edits = [("request_timeout: 300s", "request_timeout: 1s")];
    let envoy = Envoy::shipped(&tool("envoy"), "envoy.yaml", filter_module(), engine.port(), &edits);
    engine.enqueue(Script::json(200, "{}").delay_head(Duration::from_secs(2)));
    assert_eq!(chat("slow answer", json!({})).send(envoy.addr()).unwrap().status, 200);

    let mut client = TcpStream::connect(envoy.addr()).unwrap();
    let head = "POST /v1/chat/completions HTTP/1.1\r\nhost: llm\r\nx-request-id: slow\r\ncontent-length: 9\r\n\r\n";
    write!(client, "{head}{{").unwrap();
    assert_has(&envoy.record("slow"), &json!({"status": 408, "outcome": "failed"}));
}

#[test]
fn both_envoy_files_put_the_filter_last_and_time_out_no_stream() {
    for file in ["envoy.yaml", "rate-limit.yaml"] {
        let resources = &documents(file)[0]["static_resources"];
        let manager = &resources["listeners"][0]["filter_chains"][0]["filters"][0]["typed_config"];
        let [.., ours, _router] = manager["http_filters"].as_array().unwrap().as_slice() else { panic!("{file}") };
        let settings = ours["typed_config"]["config"]["configuration"]["value"].as_str().unwrap();
        assert!(serde_json::from_str::<Value>(settings).unwrap()["models"].is_object());
        let routes = manager["route_config"]["virtual_hosts"][0]["routes"].as_array().unwrap();
        assert_eq!(routes.last().unwrap()["route"]["timeout"], "0s");
        let options = &resources["clusters"][0]["typed_extension_protocol_options"];
        let options = &options["envoy.extensions.upstreams.http.v3.HttpProtocolOptions"];
        assert_eq!(options["common_http_protocol_options"]["idle_timeout"], "4s");
    }
}

#[test]
fn each_manifests_plugin_configuration_counts_its_model_and_no_other() {
    let manifests = [
        ("istio/wasm-plugin.yaml", "/spec/pluginConfig", "/spec/url"),
        ("istio/waypoint.yaml", "/spec/pluginConfig", "/spec/url"),
        ("istio/traffic-extension.yaml", "/spec/wasm/pluginConfig", "/spec/wasm/url"),
        ("envoy-gateway/toktally.yaml", "/spec/wasm/0/config", "/spec/wasm/0/code/image/url"),
    ];
    let chains = manifests.map(|(file, settings, image)| {
        let manifest = &documents(file)[0];
        assert_eq!(manifest["spec"].get("phase"), None, "{file} moves the filter away from the router");
        let image = manifest.pointer(image).unwrap().as_str().unwrap();
        assert!(image.ends_with(concat!(":", env!("CARGO_PKG_VERSION"))), "{file} names another version");
        vec![filter(&manifest.pointer(settings).unwrap().to_string())]
    });

    let token_ids = [("<think>".into(), 151_667), ("</think>".into(), 151_668)].into();
    let engine =
        Engine::start_as(Identity { models: vec![SHIPPED_MODEL.into()], token_ids, ..Identity::vllm() }).unwrap();
    let events =
        Synthetic::default().chat_events().concat().replace("[49152]", "[151667]").replace("[49153]", "[151668]");
    engine.always(Script::events().write(events));
    let clusters = ["outbound|8000||qwen.llm.svc.cluster.local", "inbound-vip|8000|http|qwen.llm.svc.cluster.local"];
    let clusters = clusters.map(|name| (name, engine.port()));
    let (envoy, listeners) = spawn(Command::new(tool("envoy")), chains, &clusters);
    let envoy = envoy.ready();

    for (listener, (file, ..)) in listeners.into_iter().zip(manifests) {
        let mut attempt = 0;
        let record = wait_for("discovery", || {
            attempt += 1;
            let id = format!("{file}-{attempt}");
            chat(&id, json!({"model": SHIPPED_MODEL, "stream": true})).send(listener).unwrap();
            Some(envoy.record(&id)).filter(|record| record["reasoning_source"] == "token_ids")
        });
        assert_has(&record, &counted());
        chat(file, json!({"model": "unlisted", "stream": true})).send(listener).unwrap();
        assert_has(&envoy.record(file), &json!({"completion_tokens": 10, "reasoning_tokens": null}));
    }
}

#[test]
fn the_pod_lets_no_request_around_the_sidecar() {
    let [pod, service] = documents("kubernetes/pod.yaml").try_into().unwrap();
    let (sidecar, engine) = (&pod["spec"]["initContainers"][0], &pod["spec"]["containers"][0]);
    let flag = |container: &Value, name: &str| {
        container["args"]
            .as_array()
            .unwrap()
            .iter()
            .find_map(|arg| arg.as_str()?.strip_prefix(name))
            .unwrap()
            .to_owned()
    };
    assert_eq!(flag(engine, "--host="), "127.0.0.1");
    assert_eq!(flag(sidecar, "--upstream="), format!("http://127.0.0.1:{}", flag(engine, "--port=")));
    assert_eq!(flag(sidecar, "--listen="), format!("0.0.0.0:{}", service["spec"]["ports"][0]["targetPort"]));
    assert_eq!(sidecar["restartPolicy"], "Always");
}

#[test]
fn envoy_yaml_without_the_engines_key_asks_for_it_and_claims_no_model() {
    let engine = Engine::start_as(Identity { api_key: Some("s3cret".into()), ..Identity::vllm() }).unwrap();
    let envoy = Envoy::shipped(&tool("envoy"), "envoy.yaml", filter_module(), engine.port(), &[]);
    // Both workers and the main thread write this line just before those on the models.
    let warnings = || envoy.process.log().matches("cluster vllm wants a key").count();
    wait_for("the warnings", || (warnings() == 3).then_some(()));
    chat("after", json!({})).send(envoy.addr()).unwrap();
    assert_has(&envoy.record("after"), &json!({"completion_tokens": 10}));
    assert!(!envoy.process.log().contains(" serves "), "{}", envoy.process.log());
}
