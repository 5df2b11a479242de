//! Clients that leave before the end of their response.

use std::time::Duration;

use serde_json::json;
use toktally_replay::{End, Gate, Script, Synthetic};

use crate::rig::*;
use crate::wire::{Wire, head};

fn engines_counts() -> serde_json::Value {
    json!({"prompt_tokens": 18, "completion_tokens": 10, "usage_source": "engine"})
}

#[test]
fn the_usage_that_follows_a_finished_answer_is_read_without_the_client() {
    let mut rig = Rig::start(&[]);
    let (gate, events) = (Gate::default(), Synthetic::default().chat_events());
    let (answer, usage) = events.split_at(events.len() - 2);
    let script = Script::events().write(answer.concat()).wait(&gate).pause(Duration::from_millis(200));
    rig.engine.enqueue(script.write(usage.concat()));
    Wire::connect(rig.addr()).post_chat(&chat_body(true)).until(r#""stop""#);
    gate.open();
    assert_has(&rig.only_record(), engines_counts());
}

#[test]
fn a_usage_that_never_comes_is_given_up() {
    let mut rig = Rig::start(&[]);
    let events = Synthetic::default().chat_events();
    rig.engine.enqueue(Script::events().write(events[..events.len() - 2].concat()).end(End::Hang));
    Wire::connect(rig.addr()).post_chat(&chat_body(true)).until(r#""stop""#);
    assert_has(&rig.only_record(), json!({"outcome": "aborted", "completion_tokens": 10, "usage_source": "token_ids"}));
    assert!(rig.engine.requests()[0].was_abandoned());
}

#[test]
fn a_long_reply_is_counted_though_the_client_reads_only_its_start() {
    let mut rig = Rig::start(&[]);
    let long = format!(r#"{{"padding":"{}","#, "x".repeat(20 << 20));
    rig.engine.enqueue(Script::json(200, Synthetic::default().chat_body().replacen('{', &long, 1)));
    Wire::connect(rig.addr()).post_chat(&chat_body(false)).until("padding");
    assert_has(&rig.only_record(), engines_counts());
}

#[test]
fn bytes_after_a_request_do_not_hide_that_its_client_has_left() {
    let mut rig = Rig::start(&[]);
    let tails = ["\r\n".to_owned(), head(CHAT, 9), "x".repeat(20_000)];
    let mut sent = 0;
    for (tail, is_stream) in tails.iter().flat_map(|tail| [(tail, false), (tail, true)]) {
        let silence = if is_stream { Script::events().write(": seen\n\n") } else { Script::raw("") };
        rig.engine.enqueue(silence.end(End::Hang));
        let (mut client, body) = (Wire::connect(rig.addr()), chat_body(is_stream));
        client.send(head(CHAT, body.len()) + &body + if is_stream { "" } else { tail });
        sent += 1;
        let received = rig.engine.wait_for_requests(sent);
        if is_stream {
            client.until(": seen\n\n\r\n");
            client.send(tail);
        }
        drop(client);
        assert!(received[sent - 1].was_abandoned(), "{tail:.20} {is_stream}");
    }
    let outcomes: Vec<_> = rig.final_records().iter().map(|record| record["outcome"].clone()).collect();
    assert_eq!(outcomes, ["aborted"; 6]);
}
