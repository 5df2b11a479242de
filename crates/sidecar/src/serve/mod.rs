//! `toktally serve`: the reverse proxy.
//!
//! The `listener` hands each connection to a `worker`, where `connection` serves it with hyper. `proxy` takes each
//! request through the core to the engine, by way of `toktally_upstream`, and its record to the `sinks`. Meanwhile
//! `discovery` finds out what the engine is, and `reload` follows the settings file. `sidecar` starts and stops all
//! of these.

mod admission;
mod client;
mod connection;
mod discovery;
mod line_queue;
mod listener;
mod logging;
mod placement;
mod poll_when_woken;
mod proxy;
mod records;
mod reload;
mod settings;
mod sidecar;
mod sinks;
mod worker;

use std::process::ExitCode;

use self::settings::Config;
pub(crate) use self::settings::{Args, command_settings, schema};
pub(crate) use self::sidecar::Sidecar;

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (config, file) = Config::load(args)?;
    let log = logging::start(config.log_level, config.log_format)?;
    let outcome = Sidecar::launch(config, Some(file)).and_then(Sidecar::run_until_signal);
    log.flush();
    outcome.map(|()| ExitCode::SUCCESS)
}
