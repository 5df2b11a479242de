#![no_main]

#[path = "../../crates/ledger/tests/library/fuzzing.rs"]
#[expect(dead_code, reason = "each target uses one of its properties")]
mod properties;

libfuzzer_sys::fuzz_target!(|input: &[u8]| properties::index(input).unwrap());
