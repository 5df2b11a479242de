//! Flags, variables and the settings file.

use std::process::Command;

use serde_json::{Value, json};
use toktally_replay::Engine;
use toktally_testkit::{Process, free_port, wait_until};

use crate::rig::*;

/// What a start with this file and these flags fails with.
fn refusal(file: &str, flags: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("t.toml"), file).unwrap();
    let mut command = Command::new(BINARY);
    command.args(["serve", "--config", "t.toml"]).args(flags).current_dir(&folder).env_clear();
    let mut process = Process::spawn(command.env("XDG_DATA_HOME", folder.path()).env("HF_HUB_OFFLINE", "1"));
    assert!(!process.wait().success());
    process.log()
}

#[test]
fn a_bad_setting_stops_the_start_with_its_key_its_value_and_what_is_allowed() {
    let upstream = ["--upstream", "127.0.0.1:1", "--listen", "127.0.0.1:0", "--admin-listen", "none"];
    let cases: &[(&str, &[&str], [&str; 3])] = &[
        ("", &["--engine", "vlm"], ["engine", "vlm", "generic"]),
        ("", &["--reasoning-parser", "qwen"], ["reasoning.parser", "qwen", "qwen3"]),
        ("", &["--workers", "0"], ["--workers", "'0'", "1 or more"]),
        ("", &["--set", "timings.style=fast"], ["timings.style", "fast", "llama.cpp"]),
        ("", &["--set", "workers"], ["--set", "workers", "KEY=VALUE"]),
        ("", &["--tokenizer", "./missing"], ["tokenizer", "./missing", "tokenizer.json"]),
        ("", &["--tokenizer", "t.toml"], ["tokenizer", "t.toml", "Hugging Face id"]),
        ("", &["--records", "no/folder"], ["records", "no/folder", "standard output"]),
        ("", &["--upstream-ca", "t.toml"], ["upstream_ca", "127.0.0.1:1", "https"]),
        ("listen = 'nowhere'", &[], ["listen", "nowhere", "127.0.0.1:8080"]),
        ("upstream = 'ftp://a'", &[], ["upstream", "ftp://a", "https"]),
        ("restream = 'maybe'", &[], ["restream", "maybe", "true or false"]),
        ("drain_timeout = -1", &[], ["drain_timeout", "-1", "30s"]),
        ("max_header_bytes = 10", &[], ["max_header_bytes", "10", "8KiB"]),
        ("retention = '6m'", &[], ["retention", "6m", "90d"]),
        ("user.hash = true", &["--ledger", "none"], ["user.hash", "no ledger", "user.hash_key"]),
        ("prices.m.input = nan", &[], ["prices.m.input", "NaN", "0.15"]),
        ("restrem = true", &[], ["restrem", "restream", "tokenizer"]),
        ("[otlp]\nurl = 'ftp://a'", &[], ["otlp", "url", "http"]),
        ("[otlp]\nurl = '127.0.0.1:1'", &["--ledger", "none"], ["ledger", "none", "otlp"]),
        ("\r\n\r\nlisten = ", &[], ["t.toml", "line 3", "column 10"]),
    ];
    for (file, flags, expected) in cases {
        let message = refusal(file, &[&upstream, *flags].concat());
        assert!(expected.iter().all(|word| message.contains(word)), "{file} {flags:?}: {message}");
    }
    assert!(refusal("", &[]).contains("--upstream"));
}

#[test]
fn an_error_never_repeats_a_secret() {
    for file in [
        "upstream = 'a'\nadmin_token = 's3cret",
        "upstream = 'a'\nadmin_token = \"s3cret\\u0007\"",
        "upstream = 'a'\nupstream_api_key = \"s3cret\\u0007\"",
        "upstream = 'http://me:s3cret@a'",
    ] {
        assert!(!refusal(file, &[]).contains("s3cret"), "{file}");
    }
}

#[test]
fn a_port_in_use_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let message = refusal("upstream = '127.0.0.1:1'\nlisten = '127.0.0.1:0'", &["--admin-listen", &address]);
    assert!(message.contains("--admin-listen") && message.contains(&address), "{message}");
}

#[test]
fn an_upstream_that_is_the_sidecar_itself_is_refused() {
    let port = free_port();
    let file = format!("upstream = 'localhost:{port}'\nlisten = {port}\nadmin_listen = 'none'\nledger = 'none'");
    let message = refusal(&file, &[]);
    assert!(message.contains("own address") && message.contains("--listen"), "{message}");
}

#[test]
fn a_flag_wins_over_a_variable_and_a_variable_over_the_file() {
    let file = "RESTREAM = true\n[Tenant]\nHeader = 'x-file'\n[timings]\nstyle = 'off'\n[reasoning]\nparser = 'none'";
    let mut rig = Rig::build(Engine::start().unwrap(), |sidecar| {
        let sidecar = sidecar.config(file).env("TOKTALLY_RESTREAM", "0").env("TOKTALLY_TENANT_HEADER", "x-variable");
        sidecar.env("TOKTALLY_REASONING_PARSER", "qwen3").args(["--tenant-header", "x-flag"])
    });
    let answer = rig.send(chat().header("x-file", "file").header("x-variable", "variable").header("x-flag", "flag"));
    assert_eq!((reasoning_of(&answer), json_of(&answer).get("timings")), (Some(5), None));
    assert_eq!(rig.engine.requests()[0].json().get("stream"), None);
    assert_has(&rig.only_record(), json!({"tenant": "flag"}));
}

#[test]
fn a_file_alone_is_enough_with_a_bom_crlf_and_any_letter_case() {
    let (engine, folder, port) = (Engine::start().unwrap(), tempfile::tempdir().unwrap(), free_port());
    let file = format!(
        "\u{feff}Upstream = '{}/v1/'\n\nLISTEN = {port}\nadmin_listen = 'None'\nrecords = '-'\nLog_Format = 'JSON'\n",
        engine.addr()
    );
    std::fs::write(folder.path().join("t.toml"), file.replace('\n', "\r\n")).unwrap();
    let mut command = Command::new(BINARY);
    command.arg("serve").env_clear().env("TOKTALLY_CONFIG", folder.path().join("t.toml"));
    let mut process = Process::spawn(command.env("XDG_DATA_HOME", folder.path()));
    process.wait_for_port(port);
    assert_eq!(reasoning_of(&chat().send(([127, 0, 0, 1], port).into()).unwrap()), Some(5));
    wait_until("the record on standard output", || process.log().contains(r#""reasoning_tokens":5"#));
    assert!(process.terminate().success());
    assert!(folder.path().join("toktally/ledger.db").is_file());
    let lines: Vec<Value> = process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["level"] == "INFO" && line["engine"] == "vllm"), "{lines:?}");
}

#[test]
fn every_flag_has_a_variable() {
    let help = String::from_utf8(Command::new(BINARY).args(["serve", "--help"]).output().unwrap().stdout).unwrap();
    let flags: Vec<_> = help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split(' ').next()).collect();
    assert!(flags.len() > 20, "{help}");
    for flag in flags {
        assert!(help.contains(&format!("TOKTALLY_{}", flag.to_uppercase().replace('-', "_"))), "{flag}");
    }
}
