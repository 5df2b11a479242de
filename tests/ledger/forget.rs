use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;
use toktally_replay::Engine;
use toktally_testkit::Sidecar;

use crate::scenario::{BINARY, Folder, PRICES, address, chat, record};

fn holds(path: &Path, text: &str) -> bool {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| entry.unwrap().path()).any(|path| holds(&path, text)),
        Err(_) => memchr::memmem::find(&std::fs::read(path).unwrap_or_default(), text.as_bytes()).is_some(),
    }
}

#[test]
fn the_name_leaves_every_file_of_a_ledger_in_use_and_the_totals_stay() {
    let anna = json!({"user": "Anna.Secret@example.com", "tenant": "anna.secret@example.com", "tags": {"owner": "anna.secret@example.com", "team": "a"}});
    let user = |id: usize| if id.is_multiple_of(1000) { anna.clone() } else { json!({"user": "ben"}) };
    let folder = Folder::with((0..9001).map(|id| record(id, user(id))));
    folder.write("s", PRICES);
    let engine = Engine::start().unwrap();
    let sidecar = Sidecar::start(BINARY, &engine.url(), &["--ledger", folder.ledger().to_str().unwrap()]);
    chat("Hi", true).send(address(&sidecar)).unwrap();
    folder.write("toktally/ledger.db.pending/0-left.jsonl", format!("{}\n", record("pending", anna.clone())));
    let (before, files) = (folder.report("--config s")["total"].take(), folder.path().join("toktally"));
    assert!(holds(&files, "ecret@"));

    assert_eq!(folder.ok("forget --user ANNA.SECRET@example.com"), "records that no longer name the user: 11\n");
    assert!(!holds(&files, "ecret@"));
    assert_eq!(folder.report("--config s")["total"], before);
    assert_eq!(folder.report("--user ben")["total"]["requests"], 8991);
    assert_eq!(folder.report("--user (none) --tag team=a")["total"]["requests"], 11);
    assert_eq!(chat("Hi", true).send(address(&sidecar)).unwrap().status, 200);
}

#[test]
fn a_pseudonym_outlasts_a_restart_and_is_found_by_the_persons_name() {
    let (engine, folder) = (Engine::start().unwrap(), Folder::new());
    folder.write("s", "user.hash = true");
    for _ in 0..2 {
        let builder = Sidecar::builder(BINARY, &engine.url()).config("user.hash = true");
        let mut sidecar = builder.args(["--ledger".as_ref(), folder.ledger().as_os_str()]).start();
        chat("Hi", true).header("x-forwarded-email", "anna@example.com").send(address(&sidecar)).unwrap();
        sidecar.terminate();
    }
    let key = folder.path().join("toktally/ledger.db.key");
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let row = folder.report("--config s --by user --user Anna@example.com")["rows"][0].take();
    assert!(row["requests"] == 2 && row["user"].as_str().unwrap().starts_with("user-"), "{row}");
    assert_eq!(folder.export(&format!("--user {}", row["user"].as_str().unwrap())).len(), 2);
    assert_eq!(folder.ok("forget --config s --user anna@example.com"), "records that no longer name the user: 2\n");
}
