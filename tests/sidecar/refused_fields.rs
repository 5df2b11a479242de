//! Engines that refuse the fields that we add to a request.

use serde_json::json;
use toktally_replay::{Engine, Identity, MODEL, Request, Script, Synthetic};

use crate::rig::*;
use crate::wire::Wire;

/// It refuses `stream_options` in an error that comes in pieces, and `temperature` in any case.
fn strict_engine(status: u16) -> Rig {
    let engine = Engine::start_as(Identity::silent()).unwrap();
    engine.respond_with(move |request| {
        let refused = ["temperature", "stream_options"].into_iter().find(|field| request.json().get(field).is_some());
        let error = Script::new(status).header("content-type", "application/json").write(r#"{"extra_forbidden":"#);
        match refused {
            Some(field) => error.pause(std::time::Duration::from_millis(20)).write(format!("\"{field}\"}}")).into(),
            None => Synthetic::default().into(),
        }
    });
    Rig::build(engine, |sidecar| sidecar)
}

fn body(rest: &str) -> String {
    format!(r#"{{ "model":"{MODEL}", "messages":[], "stream":true{rest} }}"#)
}

#[test]
fn the_request_is_sent_again_as_written_and_the_field_is_not_added_again() {
    for (status, padding) in [(400, 0), (422, 200_000)] {
        let mut rig = strict_engine(status);
        let body = body(&format!(r#","padding":"{}""#, "x".repeat(padding)));
        for _ in 0..2 {
            let answer = rig.send(Request::json(CHAT, body.clone()));
            assert!(answer.status == 200 && answer.text().ends_with("[DONE]\n\n"), "{}", answer.text());
        }
        let as_written: Vec<_> = rig.engine.requests().iter().map(|request| request.text() == body).collect();
        assert_eq!(as_written, [false, true, true]);
        let records = rig.final_records();
        assert_eq!(records.len(), 2);
        assert_has(&records[0], json!({"status": 200, "outcome": "completed"}));
    }
}

#[test]
fn a_body_that_came_in_chunks_is_sent_again_too() {
    let rig = strict_engine(422);
    let (mut client, body) = (Wire::connect(rig.addr()), body(""));
    let (start, end) = body.split_at(16);
    client.send(format!("POST {CHAT} HTTP/1.1\r\nhost: llm\r\ntransfer-encoding: chunked\r\n\r\n10\r\n{start}\r\n"));
    assert!(client.send(format!("{:x}\r\n{end}\r\n0\r\n\r\n", end.len())).until("[DONE]").starts_with("HTTP/1.1 200"));
    assert_eq!(rig.engine.requests()[1].text(), body);
}

#[test]
fn the_clients_own_error_reaches_it_whole_and_our_field_stays() {
    let mut rig = strict_engine(400);
    let answer = rig.send(Request::json(CHAT, body(r#","temperature":9"#)));
    assert_eq!((answer.status, answer.text().as_str()), (400, r#"{"extra_forbidden":"temperature"}"#));
    let earlier = rig.engine.requests().len();
    rig.send(Request::json(CHAT, body("")));
    assert!(rig.engine.requests()[earlier].text().contains("stream_options"));
    assert_eq!(rig.final_records().len(), 2);
}

#[test]
fn no_other_error_leads_to_a_second_try_and_none_does_once_the_fields_were_accepted() {
    let rig = Rig::start(&[]);
    for status in [429, 500, 200, 400] {
        let error = Script::new(status).write("a").write("b");
        if status == 200 {
            rig.engine.enqueue(Synthetic::default())
        } else {
            rig.engine.enqueue(error)
        }
        let answer = rig.send(stream());
        assert!(answer.status == status && answer.complete && (status == 200 || answer.text() == "ab"));
    }
    assert_eq!(rig.engine.requests().len(), 4);
}
