//! The ledger behind a running sidecar.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use toktally_replay::{Engine, Script};
use toktally_testkit::{Sidecar, free_port, get, tool, wait_until};

use crate::scenario::{BINARY, Folder, SAMPLE, address, chat};

fn on_ledger(sidecar: &Sidecar) -> String {
    format!("--ledger {}", sidecar.ledger_path().display())
}

fn answer(sidecar: &Sidecar, requests: usize) {
    for index in 0..requests {
        let answer = chat("Hi", index % 2 == 0).send(address(sidecar)).unwrap();
        assert!(answer.status == 200 && answer.complete);
    }
}

#[test]
fn no_answered_request_is_missing_or_doubled_after_kills() {
    crate::kill_rounds::run(Path::new(BINARY), 3, Duration::from_millis(1300)).unwrap();
}

#[test]
fn commands_see_each_answer_at_once_while_two_sidecars_and_an_import_write() {
    let (engine, folder) = (Engine::start().unwrap(), Folder::new());
    let ledger = folder.ledger();
    let mut sidecars = [(); 2].map(|()| Sidecar::start(BINARY, &engine.url(), &["--ledger", ledger.to_str().unwrap()]));
    folder.write("in", SAMPLE);
    folder.ok("import in");
    for round in 1..=20 {
        sidecars.iter().for_each(|sidecar| answer(sidecar, 2));
        assert_eq!(folder.report("")["total"]["requests"], 6 + 4 * round);
    }
    sidecars[0].kill();
    sidecars[1].terminate();
    std::fs::remove_dir_all(ledger.with_extension("db.pending")).unwrap();
    assert_eq!(folder.export("").len(), 86);
}

#[test]
fn a_disk_that_takes_no_more_fails_no_request_and_writing_resumes() {
    let engine = Engine::start().unwrap();
    // With the signal ignored, a write past the size limit is cut short and then fails, as on a full disk.
    let builder = Sidecar::builder(BINARY, &engine.url()).wrapper(["sh", "-c", "trap '' XFSZ; exec \"$@\"", "sh"]);
    let mut sidecar = builder.args(["--records", "/dev/null"]).start();
    let limit_files_to = |size: &str| {
        let args = [format!("--pid={}", sidecar.pid()), format!("--fsize={size}:")];
        assert!(Command::new(tool("prlimit")).args(args).status().unwrap().success());
    };
    limit_files_to("4000");
    answer(&sidecar, 40);
    wait_until("the complaint", || sidecar.log().contains("cannot write to the ledger"));
    let metrics = get(&format!("{}/metrics", sidecar.admin_url())).unwrap().1;
    let errors = metrics.lines().find(|line| line.starts_with("toktally_ledger_write_errors_total")).unwrap();
    assert!(!errors.ends_with(" 0"), "{errors}");
    limit_files_to("unlimited");
    wait_until("writing to resume", || sidecar.log().contains("has resumed"));
    sidecar.kill();
    assert_eq!(Folder::new().export(&on_ledger(&sidecar)).len(), 40);
}

#[test]
fn the_sidecar_refuses_a_file_that_is_not_a_ledger() {
    let folder = Folder::new();
    folder.write("notes", SAMPLE);
    let [upstream, listen, admin] = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
    let words = format!("serve --upstream {upstream} --listen {listen} --admin-listen {admin} --ledger notes");
    let mut serve = toktally_testkit::Process::spawn(&mut folder.command(&words));
    assert!(!serve.wait().success() && serve.log().contains("notes is not a toktally ledger"));
    assert_eq!(std::fs::read_to_string(folder.path().join("notes")).unwrap(), SAMPLE);
}

#[test]
fn the_retention_setting_deletes_old_records() {
    let (engine, folder) = (Engine::start().unwrap(), Folder::with_sample());
    let builder = Sidecar::builder(BINARY, &engine.url()).config("retention = '1d'");
    let sidecar = builder.args(["--ledger".as_ref(), folder.ledger().as_os_str()]).start();
    answer(&sidecar, 1);
    // Only the new record stays. The sample's sink was last seen long ago.
    wait_until("retention", || folder.report("")["total"]["requests"] == 1);
    assert_eq!(folder.export("")[0]["model"], toktally_replay::MODEL);
}

fn contents(folder: &Path) -> String {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    paths.map(|path| if path.is_dir() { contents(&path) } else { read(&path) }).collect()
}

#[test]
fn no_key_prompt_or_answer_reaches_the_ledger_the_logs_or_the_metrics() {
    let engine = Engine::start().unwrap();
    let builder = Sidecar::builder(BINARY, &engine.url()).env("TOKTALLY_LOG_LEVEL", "debug");
    let mut sidecar = builder.start();
    let event = r#"data: {"choices":[{"index":0,"delta":{"reasoning":"SECRET thought","content":"SECRET answer"}}]}"#;
    let body =
        r#"{"choices":[{"index":0,"message":{"content":"SECRET"}}],"usage":{"prompt_tokens":1,"completion_tokens":1}}"#;
    let replies = [
        (true, Script::events().write(format!("{event}\n\ndata: [DONE]\n\n"))),
        (true, Script::events().write(format!("{event}\n\ndata: {{\"error\":{{\"message\":\"SECRET\"}}}}\n\n"))),
        (true, Script::events().write(format!("{event}\n\ndata: {{SECRET\n\n"))),
        (false, Script::json(200, body)),
        (false, Script::json(200, "SECRET, and not JSON")),
        (false, Script::json(400, r#"{"error":{"message":"bad prompt: SECRET"}}"#)),
    ];
    let keys = [("authorization", "Bearer sk-SECRET"), ("x-api-key", "sk-SECRET")];
    for ((stream, reply), (header, key)) in replies.into_iter().zip(keys.into_iter().cycle()) {
        engine.enqueue(reply);
        let mut request = chat("SECRET prompt", stream).header(header, key);
        request.path += "?key=SECRET";
        assert!(request.send(address(&sidecar)).unwrap().text().contains("SECRET"));
    }
    sidecar.wait_for_records(6);
    let [metrics, page] = ["/metrics", "/"].map(|path| get(&format!("{}{path}", sidecar.admin_url())).unwrap().1);
    let running = contents(sidecar.folder());
    sidecar.terminate();
    let records = Folder::new().export(&on_ledger(&sidecar));
    let tenant = records[0]["tenant"].as_str().unwrap();
    assert!(tenant.starts_with("key-") && records.len() == 6 && running.contains(tenant) && page.contains(tenant));
    for text in [metrics, page, running, contents(sidecar.folder()), sidecar.log()] {
        assert!(!text.contains("SECRET"), "{text}");
    }
}
