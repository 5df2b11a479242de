//! The values at `/metrics`.

use std::time::Duration;

use toktally_replay::{Gate, MODEL, Script, Synthetic};
use toktally_testkit::wait_until;

use crate::scene::{Scene, chat};

const REQUESTS: &str = "toktally_requests_total";
const GAPS: &str = "gen_ai_client_operation_time_per_output_chunk_seconds";

#[test]
fn tokens_are_counted_by_kind_source_and_tenant() {
    let scene = Scene::start("tenant.header = 'x-tenant'");
    scene.engine.always(Synthetic { cached_tokens: Some(16), claimed_reasoning_tokens: Some(0), ..Default::default() });
    for (tenant, stream) in [("acme", true), ("acme", false), ("zeta", true)] {
        scene.send(&chat(MODEL, stream).header("x-tenant", tenant));
    }
    scene.wait_for_sum(REQUESTS, &[r#"outcome="completed""#], 3.0);
    for (kind, gen_ai_type, source, each) in [
        ("prompt", "input", "engine", 18.0),
        ("cached", "cached_input", "engine", 16.0),
        ("completion", "output", "engine", 10.0),
        ("reasoning", "reasoning", "token_ids", 5.0),
    ] {
        let labels = format!(r#"{{model="{MODEL}",tenant="acme",kind="{kind}",source="{source}"}}"#);
        assert_eq!(scene.sum("toktally_tokens_total", &[&labels]), 2.0 * each, "{labels}");
        let labels = [r#"gen_ai_operation_name="chat""#, &format!(r#"gen_ai_token_type="{gen_ai_type}""#)];
        assert_eq!(scene.sum("gen_ai_client_token_usage_sum", &labels), 3.0 * each, "{labels:?}");
    }
    assert_eq!(scene.sum("gen_ai_server_request_duration_seconds_count", &[]), 3.0);
    assert_eq!(scene.sum("gen_ai_server_time_to_first_token_seconds_count", &[]), 2.0);
    assert_eq!(scene.sum("toktally_reasoning_disagreements_total", &[]), 3.0);
}

#[test]
fn a_stall_is_one_long_gap_of_a_stream_that_is_in_flight_until_it_ends() {
    let scene = Scene::start("");
    let (events, gate) = (Synthetic::default().chat_events(), Gate::default());
    scene.engine.enqueue(Script::events().write(events[..3].concat()).wait(&gate).write(events[3..].concat()));
    let (address, (first_bytes, began)) = (scene.sidecar.addr(), std::sync::mpsc::channel());
    let client = std::thread::spawn(move || {
        let tell = |body: &[u8]| !body.is_empty() && first_bytes.send(()).is_err();
        chat(MODEL, true).send_until(address, tell).unwrap()
    });
    began.recv().unwrap();
    assert_eq!(scene.sum("toktally_streams_in_flight", &[]), 1.0);
    std::thread::sleep(Duration::from_millis(700));
    gate.open();
    assert!(client.join().unwrap().complete);

    scene.wait_for_sum(REQUESTS, &[], 1.0);
    wait_until("the stream to end", || scene.sum("toktally_streams_in_flight", &[]) == 0.0);
    // Eight token events follow the first read, and only the first of them was waited for.
    assert_eq!(scene.sum(&format!("{GAPS}_count"), &[]), 8.0);
    assert_eq!(scene.sum(&format!("{GAPS}_bucket"), &[r#"le="0.64""#]), 7.0);
}

#[test]
fn each_ending_has_its_outcome_and_error_type() {
    let scene = Scene::start("");
    scene.engine.enqueue(Script::json(429, r#"{"error":{"message":"slow down"}}"#));
    scene.send(&chat(MODEL, false));
    scene.engine.enqueue(Synthetic { stop_after: Some(3), error_event: true, ..Default::default() });
    scene.send(&chat(MODEL, true));
    scene.engine.enqueue(Synthetic { stop_after: Some(3), end: toktally_replay::End::Hang, ..Default::default() });
    chat(MODEL, true).send_until(scene.sidecar.addr(), |body| !body.is_empty()).unwrap();
    scene.engine.enqueue(Script::json(200, "not JSON"));
    scene.send(&chat(MODEL, false));

    scene.wait_for_sum(REQUESTS, &[], 4.0);
    assert_eq!(scene.sum(REQUESTS, &[r#"outcome="failed""#]), 2.0);
    assert_eq!(scene.sum(REQUESTS, &[r#"outcome="aborted""#]), 1.0);
    for error in ["429", "broken", "aborted"] {
        let label = format!(r#"error_type="{error}""#);
        assert_eq!(scene.sum("gen_ai_server_request_duration_seconds_count", &[&label]), 1.0, "{error}");
    }
    assert_eq!(scene.sum("toktally_skipped_requests_total", &[r#"reason="unreadable_response""#]), 1.0);
    wait_until("the streams to end", || scene.sum("toktally_streams_in_flight", &[]) == 0.0);
}

#[test]
fn refused_models_and_keys_do_not_use_up_the_cap() {
    let scene = Scene::start("limits.label_values = 2");
    for junk in 0..5 {
        scene.engine.enqueue(Script::json(404, r#"{"error":{"message":"no such model"}}"#));
        scene.send(&chat(&format!("junk-{junk}"), false).header("authorization", &format!("Bearer {junk}")));
    }
    for (sent, model) in (6..).zip(["a", "b", "c"]) {
        scene.send(&chat(model, false).header("authorization", "Bearer good"));
        scene.wait_for_sum(REQUESTS, &[], sent.into());
    }
    let of = |model: &str| scene.sum(REQUESTS, &[&format!(r#"model="{model}""#)]);
    assert_eq!(["a", "b", "c", "(other)"].map(of), [1.0, 1.0, 0.0, 6.0]);
    assert_eq!(scene.sum(REQUESTS, &[r#"tenant="key-"#]), 3.0);
    assert_eq!(scene.sum("toktally_label_overflows_total", &[]), 1.0);
    assert!(!scene.metrics().contains("junk"));
}
