//! The core alone on each kind of event, beside a serde_json parse and re-serialise of the same events.

mod workload;

use workload::{KINDS, best_seconds};

const EVENTS: usize = 10_000;
/// Each round times every kind, since a machine's speed drifts from one second to the next.
const ROUNDS: usize = 15;

fn main() {
    let streams = KINDS.map(|kind| (kind.meter(), kind.events(EVENTS)));
    let mut best = KINDS.map(|_| [f64::INFINITY; 2]);
    for _ in 0..ROUNDS {
        for ((kind, (meter, events)), [core, serde]) in KINDS.iter().zip(&streams).zip(&mut best) {
            *core = core.min(best_seconds(3, || kind.account(meter, events)));
            *serde = serde.min(best_seconds(1, || workload::reserialise(events)));
        }
    }
    println!("{:<36}{:>8}{:>12}{:>14}", "", "GB/s", "ns an event", "x serde_json");
    for ((kind, (_, events)), [core, serde]) in KINDS.iter().zip(&streams).zip(best) {
        let (rate, each) = (events.concat().len() as f64 / core / 1e9, core * 1e9 / EVENTS as f64);
        println!("{:<36}{rate:>8.2}{each:>12.0}{:>14.1}", kind.name, serde / core);
    }
}
