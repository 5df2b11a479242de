//! Every golden file, through the binary.

use std::collections::BTreeMap;

use toktally_replay::{Clock, Engine, Golden, Identity, Need};

use crate::rig::Rig;

fn rig_for(golden: &Golden) -> Rig {
    // With a list of models, the golden files' names for theirs would count as made up.
    Rig::build(Engine::start_as(Identity { models: Vec::new(), ..Identity::silent() }).unwrap(), |sidecar| {
        let sidecar = sidecar.config(&toml::to_string(&golden.settings).unwrap());
        golden.needs.iter().fold(sidecar, |sidecar, need| match need {
            Need::Restream => sidecar.args(["--restream"]),
            Need::Tokenizer => sidecar.env("TOKTALLY_TOKENIZER", Golden::tokenizer_path()),
        })
    })
}

#[test]
fn every_golden_file_gives_its_bytes_and_its_record() {
    let mut groups = BTreeMap::<String, Vec<Golden>>::new();
    for golden in Golden::all().unwrap() {
        groups.entry(golden.settings_name.clone()).or_default().push(golden);
    }
    let mut failures = Vec::new();
    for files in groups.values() {
        let mut rig = rig_for(&files[0]);
        let played: Vec<_> = files.iter().map(|golden| golden.play(&rig.engine, rig.addr(), &[])).collect();
        // The drain waits for the records of clients that left.
        let records = rig.final_records();
        for (golden, id) in files.iter().zip(played) {
            let checked = id.and_then(|id| {
                let mut own = records.iter().filter(|record| record["request_id"] == id.as_str());
                golden.check_record(own.next(), Clock::Real)?;
                anyhow::ensure!(own.next().is_none(), "it left two records");
                Ok(())
            });
            failures.extend(checked.err().map(|error| format!("{}: {error:#}", golden.name)));
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}
