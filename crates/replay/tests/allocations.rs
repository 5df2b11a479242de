//! A token event allocates nothing.

#[path = "../benches/workload/mod.rs"]
mod workload;

use toktally_core::Meter;
use workload::{CHAT, EVENTS, Host, KINDS, STREAM_REQUEST};

/// Allocations over 800 events of the thought and 800 of the answer. The first few of each size the buffers.
fn allocations(meter: &Meter, piece: usize) -> u64 {
    let events = workload::events(18, 2000);
    let mut host = Host::open(meter, CHAT, STREAM_REQUEST, usize::MAX, EVENTS);
    let mut read = |events: &[String]| {
        events.iter().flat_map(|event| event.as_bytes().chunks(piece)).for_each(|piece| host.read(piece));
    };
    read(&events[..100]);
    let mut counted = allocation_counter::measure(|| read(&events[100..900])).count_total;
    read(&events[900..1100]);
    counted += allocation_counter::measure(|| read(&events[1100..1900])).count_total;
    read(&events[1900..]);
    assert_eq!(host.finish().reasoning_tokens, Some(1000));
    counted
}

#[test]
fn a_token_event_allocates_nothing_on_either_path_whole_or_cut() {
    for (path, meter) in [("fast", workload::meter()), ("general", workload::meter().without_fast_path())] {
        for piece in [usize::MAX, 37] {
            assert_eq!(allocations(&meter, piece), 0, "on the {path} path, in pieces of {piece}");
        }
    }
}

#[test]
fn no_kind_of_event_allocates_once_it_has_repeated() {
    for kind in KINDS {
        let (events, mut host) = (kind.events(300), kind.open(&kind.meter()));
        // The first round sizes the buffers.
        kind.read(&events, &mut host);
        assert_eq!(allocation_counter::measure(|| kind.read(&events, &mut host)).count_total, 0, "{}", kind.name);
    }
}

#[test]
fn the_counter_sees_allocations() {
    let events = workload::events(18, 10);
    assert!(allocation_counter::measure(|| workload::reserialise(&events)).count_total > 10);
}
