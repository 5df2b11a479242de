//! Every golden file through the core, on a virtual clock: at every kind of cut, with and without the fast path.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Context, ensure};
use libtest_mimic::{Arguments, Trial};
use toktally_replay::{Clock, Cuts, Golden, Offline};

/// Faults that exist only on a socket. The hosts' own tests have them, as `fault_38_…` and `fault_39_…`.
const END_TO_END_FAULTS: [u32; 2] = [38, 39];

fn main() -> anyhow::Result<ExitCode> {
    let all = Golden::all()?;
    let covered: BTreeSet<_> = all.iter().filter_map(|golden| golden.fault).chain(END_TO_END_FAULTS).collect();
    let trial = |golden: Golden| {
        Trial::test(golden.name.clone(), move || Ok(replay(&golden).map_err(|error| format!("{error:#}"))?))
    };
    let mut trials: Vec<_> = all.into_iter().map(trial).collect();
    trials.push(Trial::test("every_known_fault_has_a_file", move || {
        assert_eq!(covered, (1..=43).collect());
        Ok(())
    }));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn replay(golden: &Golden) -> anyhow::Result<()> {
    let fast = Offline::for_golden(golden)?;
    let general = fast.clone().without_fast_path();
    let relay = |host: &Offline, cuts| host.relay(&golden.request, &golden.response, golden.ending, cuts);

    let whole = relay(&fast, Cuts::Whole)?;
    ensure!(whole.status == golden.client_status, "the client got status {}", whole.status);
    golden.check_engine_body(whole.engine_gets.as_deref())?;
    golden.check_client_body(&whole.client_gets, Clock::Virtual)?;
    golden.check_record(whole.record.as_ref().map(serde_json::to_value).transpose()?.as_ref(), Clock::Virtual)?;

    // The few files of megabytes would take most of the suite's time in single bytes.
    let smallest = if golden.response.body().len() > 1 << 20 { 61 } else { 1 };
    for (path, host) in [("fast", &fast), ("general", &general)] {
        for cuts in [Cuts::Whole, Cuts::Every(smallest), Cuts::Random(1), Cuts::Random(2), Cuts::Random(3)] {
            relay(host, cuts)?.same_as(&whole).with_context(|| format!("on the {path} path, cut {cuts:?}"))?;
        }
    }
    Ok(())
}
