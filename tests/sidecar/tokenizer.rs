//! Counting text with the model's tokenizer, wherever that comes from.

use serde_json::json;
use toktally_replay::{End, Engine, Golden, Identity, Request, Script};
use toktally_testkit::{Sidecar, SidecarBuilder};

use crate::rig::*;
use crate::wire::{BareEngine, Wire};

/// The test tokenizer makes one token of each word, and the synthetic thought has five words.
fn count_with(set_up: impl FnOnce(SidecarBuilder) -> SidecarBuilder) {
    let mut rig = Rig::build(Engine::start_as(Identity::silent()).unwrap(), set_up);
    assert_eq!(reasoning_of(&rig.send(chat())), Some(5));
    assert!(rig.send(stream()).text().contains(r#""reasoning_tokens":5"#));
    for record in rig.final_records() {
        assert_has(&record, json!({"reasoning_tokens": 5, "reasoning_source": "tokenizer"}));
    }
}

#[test]
fn a_file_or_its_folder_will_do() {
    count_with(|sidecar| sidecar.env("TOKTALLY_TOKENIZER", Golden::tokenizer_path()));
    count_with(|sidecar| sidecar.env("TOKTALLY_TOKENIZER", Golden::folder()));
}

#[test]
fn a_hub_id_is_downloaded_once_with_the_token() {
    let (hub, cache) = (Engine::start().unwrap(), tempfile::tempdir().unwrap());
    hub.enqueue(Script::new(307).header("location", "/blobs/1"));
    hub.enqueue(Script::json(200, std::fs::read(Golden::tokenizer_path()).unwrap()));
    for _ in 0..2 {
        count_with(|sidecar| {
            let sidecar = sidecar.env("HF_ENDPOINT", hub.url()).env("HF_TOKEN", "hf_x").env("HF_HUB_OFFLINE", "0");
            sidecar.env("NO_PROXY", "*").env("XDG_CACHE_HOME", cache.path()).args(["--tokenizer", "acme/thinker"])
        });
    }
    let asked = hub.requests();
    assert_eq!((asked.len(), asked[0].path.as_str()), (2, "/acme/thinker/resolve/main/tokenizer.json"));
    assert_eq!(asked[0].header("authorization"), Some("Bearer hf_x"));
}

/// Hugging Face's cache, as its client leaves it after loading `acme/thinker`.
fn hub_cache() -> tempfile::TempDir {
    let cache = tempfile::tempdir().unwrap();
    let model = cache.path().join("models--acme--thinker");
    for folder in ["refs", "snapshots/abc"] {
        std::fs::create_dir_all(model.join(folder)).unwrap();
    }
    std::fs::write(model.join("refs/main"), "abc").unwrap();
    std::fs::copy(Golden::tokenizer_path(), model.join("snapshots/abc/tokenizer.json")).unwrap();
    cache
}

#[test]
fn a_hub_id_is_found_in_hugging_faces_own_cache() {
    let cache = hub_cache();
    count_with(|it| {
        it.env("HF_HUB_CACHE", cache.path()).env("HF_HUB_OFFLINE", "1").args(["--tokenizer", "acme/thinker"])
    });
}

#[test]
fn an_abandoned_stream_with_no_ids_is_estimated_from_its_text() {
    let engine = Engine::start_as(Identity::silent()).unwrap();
    let mut rig = Rig::build(engine, |sidecar| sidecar.env("TOKTALLY_TOKENIZER", Golden::tokenizer_path()));
    let event = |delta| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}));
    let events = event(json!({"reasoning": "one two three"})) + &event(json!({"content": "four five"}));
    rig.engine.enqueue(Script::events().write(events).end(End::Hang));
    Wire::connect(rig.addr()).post_chat(&chat_body(true)).until("five");
    let counts =
        json!({"outcome": "aborted", "usage_source": "estimate", "completion_tokens": 5, "reasoning_tokens": 3});
    assert_has(&rig.only_record(), counts);
}

/// Answers one Messages request as an engine that loaded its model from `root`.
fn thought_of(root: &str, set_up: impl FnOnce(SidecarBuilder) -> SidecarBuilder) -> (Sidecar, serde_json::Value) {
    let (engine, sidecar) = BareEngine::build(set_up);
    let reply = |body: serde_json::Value| {
        let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: application/json";
        format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.to_string().len())
    };
    engine.accept("/v1/models").0.send(reply(json!({"data": [{"id": "m", "owned_by": "vllm", "root": root}]})));
    assert!(!sidecar.log().contains("own tokenizer"));
    let to = sidecar.addr();
    let client = std::thread::spawn(move || Request::json("/v1/messages", r#"{"model":"m"}"#).send(to));
    let content = json!([{"type": "thinking", "thinking": "one two three"}, {"type": "text", "text": "four"}]);
    let message = json!({"type": "message", "content": content, "usage": {"input_tokens": 4, "output_tokens": 6}});
    engine.accept("/v1/messages").0.send(reply(message)).rest();
    assert!(client.join().unwrap().unwrap().complete);
    let record = sidecar.wait_for_records(1).remove(0);
    (sidecar, record)
}

#[test]
fn the_models_own_tokenizer_is_read_when_a_request_first_needs_it() {
    let folder = Golden::folder().canonicalize().unwrap();
    let root = folder.to_str().unwrap();
    let (sidecar, record) = thought_of(root, |sidecar| sidecar);
    assert_has(&record, json!({"reasoning_tokens": 3, "reasoning_source": "tokenizer"}));
    assert!(sidecar.log().contains("own tokenizer"));
    for (setting, count) in [("none", None), ("Auto", Some(3))] {
        let (_, record) = thought_of(root, |sidecar| sidecar.args(["--tokenizer", setting]).env("HF_HUB_OFFLINE", "1"));
        assert_has(&record, json!({"reasoning_tokens": count}));
    }
}

#[test]
fn a_model_that_the_engine_names_by_its_hub_id_is_found_in_the_cache_and_never_downloaded() {
    let (cache, hub) = (hub_cache(), Engine::start().unwrap());
    for (root, count) in [("acme/thinker", Some(3)), ("acme/other", None)] {
        let (_, record) = thought_of(root, |it| it.env("HF_HUB_CACHE", cache.path()).env("HF_ENDPOINT", hub.url()));
        assert_has(&record, json!({"reasoning_tokens": count}));
    }
    assert_eq!(hub.requests().len(), 0);
}
