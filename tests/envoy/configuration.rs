//! What the filter accepts as its configuration.

use std::process::Command;

use serde_json::json;
use toktally_testkit::{free_port, tool};

use crate::rig::{Rig, assert_has, chat, counted, filter, spawn, vllm};

#[test]
fn a_bad_configuration_is_refused_with_a_line_that_names_the_key() {
    for (configuration, named) in [
        (r#"{"reasoning": {"parsr": "qwen3"}}"#, "parsr"),
        (r#"{"discovery": {"models": {"m": {"cluster": 7}}}}"#, "`discovery.models.m.cluster`"),
        (r#"{"discovery": {"cluster": "a", "intervall": 1}}"#, "`discovery.intervall`"),
        (r#"{"user": {"hash": true}}"#, "`user.hash_key`"),
        ("engine = 'vllm'", "not JSON: expected value at line 1"),
    ] {
        let (mut envoy, _) = spawn(Command::new(tool("envoy")), [vec![filter(configuration)]], &[("a", free_port())]);
        assert_eq!(envoy.process.wait().code(), Some(1));
        let log = envoy.process.log();
        assert!(log.lines().any(|line| line.contains("toktally refuses") && line.contains(named)), "{named}");
    }
}

#[test]
fn no_configuration_is_generic_and_spelling_does_not_matter() {
    let plain = serde_json::to_string_pretty(&vllm(json!({"discovery": {"cluster": "absent"}}))).unwrap();
    let spelled = ["engine", "vllm", "discovery", "cluster", "parser"]
        .iter()
        .fold(format!("\u{feff}{plain}\n\n").replace('\n', "\r\n"), |text, word| {
            text.replace(word, &word.to_uppercase())
        });
    let rig = Rig::with_chains(["", "null", "{}", &spelled].map(|text| vec![filter(text)]));
    for (place, listener) in rig.listeners.iter().enumerate() {
        let id = format!("listener-{place}");
        chat(&id, json!({"stream": true})).send(*listener).unwrap();
        let asked_for_ids = rig.engine.request(&id).unwrap().json()["return_token_ids"] == true;
        assert_eq!(asked_for_ids, place == 3);
        let generic = json!({"completion_tokens": 10, "reasoning_tokens": null});
        assert_has(&rig.envoy.record(&id), &if asked_for_ids { counted() } else { generic });
    }
}
