//! Settings that change while the sidecar runs, and the cost metric that shows them.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use toktally_replay::{End, Engine, Gate, MODEL, Script, Synthetic};
use toktally_testkit::{Signal, wait_for, wait_until};

use crate::rig::*;
use crate::wire::Wire;

const RELOADED: &str = "reloaded the settings";

/// Under these, an answer of 18 prompt and 10 completion tokens costs 28 times `price`.
fn settings(price: u32, name: &str) -> String {
    let rates = format!("{{ input = {price}000000, output = {price}000000 }}");
    format!(
        "currency = 'EUR'\nprices.{MODEL} = {rates}\nusage.cost = true\n[tenant]\nheader = 'x-team'\nnames.a = '{name}'\n"
    )
}

fn start() -> Rig {
    Rig::build(Engine::start().unwrap(), |sidecar| sidecar.config(&settings(1, "old")))
}

fn write(rig: &Rig, text: &str) {
    fs::write(rig.sidecar.folder().join("toktally.toml"), text).unwrap();
}

#[track_caller]
fn wait_for_log(rig: &Rig, text: &str, times: usize) {
    wait_until(text, || rig.sidecar.log().matches(text).count() >= times);
}

/// The cost that a new request is told.
fn cost(rig: &Rig) -> Option<f64> {
    json_of(&rig.send(chat().header("x-team", "a").header("x-forwarded-email", "anna@example.com")))["usage"]["cost"]
        .as_f64()
}

fn series(rig: &Rig, name: &str) -> Vec<String> {
    admin(&rig.sidecar, "/metrics").1.lines().filter_map(|line| Some(line.strip_prefix(name)?.to_owned())).collect()
}

#[test]
fn sighup_applies_prices_and_names_and_a_stream_goes_on() {
    let mut rig = start();
    assert_eq!(cost(&rig), Some(28.0));
    let (gate, events) = (Gate::default(), Synthetic::default().chat_events());
    rig.engine.enqueue(Script::events().write(events[..3].concat()).wait(&gate).write(events[3..].concat()));
    let mut flowing = Wire::connect(rig.addr());
    flowing.post_chat(&chat_body(true)).until("data:");

    // The file is as it was, so only the signal can cause this reload.
    rig.sidecar.process().signal(Signal::HUP);
    wait_for_log(&rig, RELOADED, 1);
    write(&rig, &settings(2, "new"));
    rig.sidecar.process().signal(Signal::HUP);
    wait_for_log(&rig, RELOADED, 2);

    assert_eq!(cost(&rig), Some(56.0));
    let labels = |tenant| format!(r#"{{model="{MODEL}",tenant="{tenant}",kind="exact",currency="EUR"}}"#);
    assert_eq!(series(&rig, "toktally_cost_total"), [labels("old") + " 28.0", labels("new") + " 56.0"]);
    assert!(!admin(&rig.sidecar, "/metrics").1.contains("anna"));
    assert!(admin(&rig.sidecar, "/").1.contains("112"), "the dashboard prices both requests anew");
    gate.open();
    assert!(flowing.until("[DONE]").contains(r#""reasoning_tokens":5"#));
    assert!(!rig.sidecar.log().contains("need a restart"));
    let records = rig.final_records();
    assert_has(&records[1], json!({"tenant": "new", "reasoning_source": "token_ids", "user": "anna@example.com"}));
}

#[test]
fn a_config_maps_swap_of_a_link_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let publish = |price: u32| {
        let at = |name: &str| folder.path().join(name);
        fs::create_dir(at(&price.to_string())).unwrap();
        fs::write(at(&format!("{price}/toktally.toml")), settings(price, "old")).unwrap();
        symlink(price.to_string(), at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    let file = folder.path().join("toktally.toml");
    publish(1);
    symlink("..data/toktally.toml", &file).unwrap();
    let rig = Rig::start(&["--config", file.to_str().unwrap()]);
    publish(3);
    wait_for_log(&rig, RELOADED, 1);
    assert_eq!(cost(&rig), Some(84.0));
}

#[test]
fn a_bad_or_missing_file_is_reported_and_the_old_settings_stay() {
    let mut rig = start();
    let bad = [
        ("prices = [".to_owned(), "line 1"),
        (settings(2, "new").replace("prices.", "price."), "price"),
        (settings(2, "new").replace("input = 2", "input = -2"), "input"),
    ];
    let errors = |rig: &Rig, cause: &str| {
        rig.sidecar.log().lines().filter(|line| line.contains("the old ones stay") && line.contains(cause)).count()
    };
    for (text, cause) in bad {
        write(&rig, &text);
        rig.sidecar.process().signal(Signal::HUP);
        wait_until(cause, || errors(&rig, cause) > 0);
        assert_eq!(cost(&rig), Some(28.0));
    }
    fs::remove_file(rig.sidecar.folder().join("toktally.toml")).unwrap();
    wait_until("the report", || errors(&rig, "is gone") > 0);
    assert_eq!((cost(&rig), series(&rig, "toktally_settings_reload_failed")), (Some(28.0), vec![" 1.0".into()]));

    write(&rig, &settings(2, "new"));
    wait_for_log(&rig, RELOADED, 1);
    assert_eq!((cost(&rig), series(&rig, "toktally_settings_reload_failed")), (Some(56.0), vec![" 0.0".into()]));
}

#[test]
fn other_settings_wait_for_a_restart_and_flags_still_win() {
    let rig = Rig::build(Engine::start().unwrap(), |sidecar| {
        sidecar.config(&settings(1, "old")).args(["--set", &format!("prices.{MODEL}.output=0")])
    });
    write(&rig, &format!("reasoning.parser = 'none'\n{}", settings(2, "new").replace("prices.", "Prices.")));
    wait_for_log(&rig, RELOADED, 1);
    assert!(rig.sidecar.log().contains(r#"need a restart","keys":"reasoning""#), "{}", rig.sidecar.log());
    assert_eq!((cost(&rig), reasoning_of(&rig.send(chat()))), (Some(36.0), Some(5)));
}

#[test]
fn shipped_records_get_the_new_prices() {
    let sink = Engine::start().unwrap();
    sink.always(Script::json(200, ""));
    let shipping = format!("[clickhouse]\nurl = '{}'\ninterval = '100ms'\ncreate_table = false\n", sink.url());
    let rig = Rig::build(Engine::start().unwrap(), |sidecar| sidecar.config(&(settings(1, "old") + &shipping)));
    write(&rig, &(settings(2, "old") + &shipping));
    wait_for_log(&rig, RELOADED, 1);
    rig.send(chat());
    let unzipped = |body: &[u8]| std::io::read_to_string(flate2::read::GzDecoder::new(body)).ok();
    let row = wait_for("a row", || {
        sink.requests().iter().find_map(|it| unzipped(&it.body).filter(|row| row.contains(MODEL)))
    });
    assert!(row.replace('"', "").contains("cost:56"), "{row}");
}

#[test]
fn the_cost_of_an_abandoned_request_is_counted_as_an_estimate() {
    let rig = start();
    let events = Synthetic::default().chat_events();
    rig.engine.enqueue(Script::events().write(events[..3].concat() + ": seen\n\n").end(End::Hang));
    Wire::connect(rig.addr()).post_chat(&chat_body(true)).until(": seen");
    rig.sidecar.wait_for_records(1);
    assert_eq!(
        series(&rig, "toktally_cost_total"),
        [format!(r#"{{model="{MODEL}",kind="estimate",currency="EUR"}} 20.0"#)]
    );
}

#[test]
fn the_first_viewer_brings_a_warning_that_scrapes_need_a_token() {
    const WARNING: &str = "there are viewers, so /metrics";
    let rig = start();
    assert!(!rig.sidecar.log().contains(WARNING));
    write(&rig, &format!("viewers = [{{ token = 'of-search', tenant = 'search' }}]\n{}", settings(1, "old")));
    wait_for_log(&rig, WARNING, 1);
}
