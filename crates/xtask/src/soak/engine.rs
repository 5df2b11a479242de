//! The soak's engine, which can be restarted under load without losing count of what it sent.

use std::sync::{RwLock, RwLockReadGuard};
use std::time::Duration;

use anyhow::Result;
use toktally_replay::{Engine, Identity, Totals};
use toktally_testkit::wait_until;

const DOWNTIME: Duration = Duration::from_secs(2);

/// A client holds `get` for the length of a request, so it knows whether the engine was there.
pub(super) struct RestartableEngine {
    pub(super) port: u16,
    running: RwLock<Option<Engine>>,
}

/// A vLLM that gives the size of its prefix cache, so that the sidecar models it.
pub(crate) fn start_with_cache(port: u16) -> Result<Engine> {
    let metrics = "vllm:cache_config_info{block_size=\"16\",engine=\"0\",num_gpu_blocks=\"4096\"} 1.0\n".to_owned();
    let engine = Engine::start_on(port, Identity { metrics, ..Identity::vllm() })?;
    engine.forget_requests();
    Ok(engine)
}

impl RestartableEngine {
    pub(super) fn start() -> Result<Self> {
        // A port of the system's choice could be given to a client's connection while the engine is down.
        let port = toktally_testkit::free_port();
        Ok(Self { port, running: Some(start_with_cache(port)?).into() })
    }

    /// `None` while it is down.
    pub(super) fn get(&self) -> RwLockReadGuard<'_, Option<Engine>> {
        self.running.read().expect("a restart does not panic")
    }

    /// Gives what it had sent since its start.
    pub(super) fn stop(&self) -> Totals {
        let mut running = self.running.write().expect("a restart does not panic");
        // If the host had yet to notice that a client has left, its record could as well say that the engine broke off.
        wait_until("the last reply's end", || running.as_ref().is_none_or(|engine| engine.totals().open == 0));
        running.take().map(|engine| engine.totals()).unwrap_or_default()
    }

    /// Likewise.
    pub(super) fn restart(&self) -> Result<Totals> {
        let totals = self.stop();
        std::thread::sleep(DOWNTIME);
        let mut running = self.running.write().expect("a restart does not panic");
        *running = Some(start_with_cache(self.port)?);
        Ok(totals)
    }
}
