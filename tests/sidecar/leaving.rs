//! Clients that leave before the end of their response.

use toktally_replay::{End, Script};

use crate::rig::*;
use crate::wire::{Wire, head};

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
