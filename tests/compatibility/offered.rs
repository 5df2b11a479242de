//! Every name that a release offered is still offered. New names pass.

use toktally_replay::Engine;
use toktally_testkit::{Sidecar, filter_module};

use crate::each_release;
use crate::hosts::{Subject, broken_sink};
use crate::names::{self, Names};

#[track_caller]
fn assert_still_offered(file: &str, list: impl Fn(&Subject) -> Names) {
    for subject in each_release() {
        let (frozen, today) = (subject.read(file), list(&subject));
        assert!(frozen.lines().count() > 20, "{file} is nearly empty");
        let gone: Vec<_> = frozen.lines().filter(|name| !today.contains(*name)).collect();
        assert!(gone.is_empty(), "{} offered these, and they are gone: {gone:#?}", subject.release.display());
    }
}

#[test]
fn commands_flags_and_variables_remain() {
    assert_still_offered("command-line.names", |subject| {
        // The help of a flag that takes more than fixed words does not list them, so each frozen word is tried.
        let is_taken = |words: &str| subject.run(&subject.release, &format!("{words} --help")).status.success();
        assert!(!is_taken("export --format no-such-word"));
        let frozen = subject.read("command-line.names");
        let words = frozen.lines().filter(|name| name.strip_prefix("word ").is_some_and(is_taken));
        names::command_line(subject).into_iter().chain(words.map(str::to_owned)).collect()
    });
}

#[test]
fn settings_keys_remain() {
    assert_still_offered("settings.names", names::settings);
}

#[test]
fn a_settings_file_with_every_key_starts_the_sidecar() {
    let authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&authority, rcgen::generate_simple_self_signed(["localhost".into()]).unwrap().cert.pem()).unwrap();
    let (engine, sink) = (Engine::start().unwrap(), broken_sink());
    for subject in each_release() {
        let sidecar = Sidecar::builder(&subject.binary, &format!("https://{}", engine.addr()))
            .config(&subject.read("settings.toml"))
            .args(["--upstream-ca".as_ref(), authority.path().as_os_str()])
            .args(["--set", &format!("clickhouse.url={}", sink.url()), "--set", &format!("otlp.url={}", sink.url())]);
        assert!(sidecar.unready().start().terminate().success());
    }
}

#[test]
fn the_sidecars_routes_metrics_and_record_fields_remain() {
    assert_still_offered("sidecar.names", names::sidecar);
}

#[test]
fn envoys_filter_state_metrics_and_record_fields_remain() {
    assert_still_offered("filter.names", |subject| names::filter(subject, filter_module()));
}

#[test]
fn columns_keep_their_places_and_json_keeps_its_keys() {
    assert_still_offered("outputs.names", names::outputs);
}
