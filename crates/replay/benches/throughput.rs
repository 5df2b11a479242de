//! The core alone on each kind of event, beside a serde_json parse and re-serialise of the same events.

mod workload;

use workload::{KINDS, best_seconds};

const EVENTS: usize = 10_000;
const RUNS: u32 = 30;

fn main() {
    println!("{:<36}{:>8}{:>12}{:>14}", "", "GB/s", "ns an event", "x serde_json");
    for kind in KINDS {
        let (meter, events) = (kind.meter(), kind.events(EVENTS));
        let seconds = best_seconds(RUNS, || kind.account(&meter, &events));
        let baseline = best_seconds(RUNS, || workload::reserialise(&events));
        let (rate, each) = (events.concat().len() as f64 / seconds / 1e9, seconds * 1e9 / EVENTS as f64);
        println!("{:<36}{rate:>8.2}{each:>12.0}{:>14.1}", kind.name, baseline / seconds);
    }
}
