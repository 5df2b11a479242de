#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    toktally_bench::check_trace(file.path()).unwrap();
});
