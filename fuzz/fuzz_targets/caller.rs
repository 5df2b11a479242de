#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| (toktally_replay::fuzzing::CALLER.check)(input).unwrap());
