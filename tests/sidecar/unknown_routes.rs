//! POSTs to routes that we do not know.

use serde_json::json;
use toktally_replay::{Request, Script};
use toktally_testkit::wait_until;

use crate::rig::*;

const USAGE: &str = r#"{"usage": {"prompt_tokens": 7, "completion_tokens": 2}}"#;

#[track_caller]
fn wait_for_unrecorded(rig: &Rig, expected: &[&str]) {
    wait_until(&format!("{expected:?}"), || {
        let metrics = admin(&rig.sidecar, "/metrics").1;
        let series = metrics.lines().filter_map(|line| line.strip_prefix("toktally_unmetered_posts_total"));
        series.eq(expected.iter().copied())
    });
}

#[test]
fn a_reply_with_a_usage_is_recorded_and_other_posts_are_counted() {
    let mut rig = Rig::start(&[]);
    let cases = [
        ("/v9/dream", 200, USAGE),
        ("/no-such-route", 404, "{}"),
        ("/sleep?level=1", 200, "{}"),
        ("/v1/responses/resp_123/cancel", 200, USAGE),
        ("/v1/responses/resp_456/cancel", 200, USAGE),
    ];
    for (path, status, reply) in cases {
        rig.engine.enqueue(Script::json(status, reply));
        assert_eq!(rig.send(Request::json(path, r#"{"stream": true}"#).header("accept-encoding", "br")).text(), reply);
    }
    for received in rig.engine.requests() {
        assert_eq!((received.text().as_str(), received.header("accept-encoding")), (r#"{"stream": true}"#, Some("br")));
    }
    rig.send(Request::get("/health"));
    rig.send(chat());
    let counted = [r#"{path="(other)"} 1.0"#, r#"{path="/sleep"} 1.0"#, r#"{path="/v1/responses/*/cancel"} 2.0"#];
    wait_for_unrecorded(&rig, &counted);
    let records = rig.final_records();
    assert_eq!(records.len(), 2);
    assert_has(&records[0], json!({"api": "other", "prompt_tokens": 7, "completion_tokens": 2}));
}

#[test]
fn they_can_be_refused_with_exceptions() {
    let mut rig = Rig::start(&["--set", "unknown_routes.refuse=true", "--set", "unknown_routes.allow=['/sleep']"]);
    rig.engine.always(Script::json(200, "{}"));
    for path in ["/v9/dream", "/sleep/../v9/dream"] {
        assert_error(&rig.send(Request::json(path, "{}")), 403);
    }
    assert_eq!(rig.send(Request::json("/sleep", "{}")).status, 200);
    assert_eq!(rig.engine.requests().len(), 1);
    wait_for_unrecorded(&rig, &[r#"{path="/sleep"} 1.0"#]);
    let outcomes: Vec<_> = rig.final_records().iter().map(|record| record["outcome"].clone()).collect();
    assert_eq!(outcomes, ["failed"; 2]);
}
