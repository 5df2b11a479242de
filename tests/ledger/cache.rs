use serde_json::{Value, json};

use crate::scenario::{Folder, record};

fn cache(folder: &Folder, options: &str) -> Value {
    serde_json::from_str(&folder.ok(&format!("cache --format json {options}"))).unwrap()
}

/// Twenty requests of 1,000 tokens that the model gives 400 cached ones.
fn modelled(cached_tokens: u64) -> Folder {
    let fields = json!({
        "prompt_tokens": 1000, "cached_tokens": cached_tokens, "reusable_tokens": 700, "lost_tokens": 200,
        "cache_curve": "100,400,690,700,700,700", "prompt_change": "system", "client": "clock\u{1b}", "session": "s",
    });
    Folder::with((0..20).map(|id| record(id, fields.clone())))
}

/// One prompt twice on one instance, and then on another.
fn fleet() -> Folder {
    let traced = |(second, instance): (u8, &str)| {
        let time = format!("2026-03-01T10:00:0{second}.000Z");
        let fields = json!({
            "time": time, "instance": instance, "prompt_tokens": 1100, "completion_tokens": 7, "reasoning_tokens": 0,
            "cached_tokens": if second == 2 { 1088 } else { 0 }, "prefix": format!("aaaa:a1,b2,c{second}"),
        });
        record(second, fields)
    };
    Folder::with([(3, "two"), (1, "one"), (2, "one")].map(traced))
}

#[test]
fn the_parts_add_up_and_the_advice_names_the_cause() {
    let folder = modelled(400);
    let report = cache(&folder, "--by client,day");
    let parts = ["cached", "missed", "lost", "new"].map(|part| report["rows"][0][format!("{part}_tokens")].clone());
    assert_eq!(parts, [8000, 6000, 4000, 2000]);
    assert_eq!((&report["total"]["hit_rate_2x"], &report["total"]["model_check"]), (&0.69.into(), &"agrees".into()));
    let session = json!({"session": "s", "prompt_change": "system", "requests": 20, "lost_tokens": 4000});
    assert_eq!(report["sessions"], json!([session]));
    let text = folder.ok("cache");
    assert!(text.contains("Move a timestamp") && text.contains("2 times as much adds 29.0 points"), "{text}");
    assert!(!text.contains('\u{1b}'));
    assert_eq!(folder.ok("cache --client nobody"), "No requests client nobody.\n");
}

#[test]
fn a_model_that_is_off_gives_no_curve_and_no_advice() {
    let folder = modelled(500);
    let report = cache(&folder, "");
    assert_eq!((&report["total"]["hit_rate_2x"], &report["advice"]), (&Value::Null, &json!([])));
    assert!(folder.ok("cache").contains("The model is off"));
    assert!(folder.ok("cache --format csv").contains(",off,20,0.5,0.4,0.1,0.1,"));
}

#[test]
fn tokens_that_the_model_did_not_see_are_not_called_new() {
    let total = &cache(&Folder::with([record(1, json!({"prompt_tokens": 50, "cached_tokens": 20}))]), "")["total"];
    assert_eq!([&total["cached_tokens"], &total["new_tokens"], &total["unexplained_tokens"]], [20, 0, 30]);
}

#[test]
fn traces_show_what_routing_loses_even_to_a_part_of_the_fleet() {
    let folder = fleet();
    let total = &cache(&folder, "--instance two")["total"];
    assert_eq!([&total["missed_tokens"], &total["lost_to_routing_tokens"]], [1024, 1024]);
    let total = &cache(&folder, "--cache-tokens 1024")["total"];
    assert_eq!([&total["hit_rate_half"], &total["hit_rate_1x"]], [512.0 / 3300.0, 1024.0 / 3300.0]);
    assert_eq!(total["model_error"], 0.0);
}

#[test]
fn a_mooncake_trace_numbers_the_blocks_and_starts_at_0() {
    let line = |timestamp: u32, last: u8| json!({"timestamp": timestamp, "input_length": 1100, "output_length": 7, "hash_ids": [0, 1, last]});
    assert_eq!(fleet().export("--format mooncake"), [line(0, 2), line(1000, 3), line(2000, 4)]);
    let untraced = Folder::with_sample().run("export --format mooncake");
    assert!(untraced.code == 1 && untraced.err.contains("cache.trace"), "{}", untraced.err);
}
