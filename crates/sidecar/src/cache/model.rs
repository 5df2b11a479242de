//! What all requests share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use toktally_core::{Engine, Findings};
use toktally_ledger::cache::Index;

use super::digest::hash;
use super::pool::Pool;
use super::turns::Turns;
use crate::engine_client::EngineClient;

/// Discovery calls `refresh` after each check of the engine. Requests lock the state for a few microseconds, and never
/// for a token.
pub(crate) struct CacheModel {
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) index: Index,
    pub(super) turns: Turns,
    /// `None` unless the engine is a vLLM that has given its size.
    pub(super) pool: Option<Pool>,
    /// Each request holds a clone until it has ended, so the clones count the requests in flight.
    pub(super) in_flight: Arc<()>,
    /// For each listed model, the hash of what it was loaded from. Aliases share a cache, and adapters do not.
    pub(super) weights: BTreeMap<String, u64>,
}

impl CacheModel {
    /// `None` for a limit of 0, which turns the model off.
    pub(crate) fn new(max_bytes: usize) -> Option<Arc<Self>> {
        let (index, turns) = (Index::new(max_bytes / 4 * 3), Turns::new(max_bytes / 4));
        let state = State { index, turns, pool: None, in_flight: Arc::default(), weights: BTreeMap::new() }.into();
        (max_bytes > 0).then(|| Arc::new(Self { state }))
    }

    /// Reads the engine's metrics. If they cannot be had, the last reading stands.
    pub(crate) async fn refresh(self: Arc<Self>, client: EngineClient, findings: Findings) {
        let weights = |model: &str| (model.to_owned(), hash(findings.model_root(model).unwrap_or(model)));
        self.state().weights = findings.models().map(weights).collect();
        if findings.engine() != Engine::Vllm {
            self.state().pool = None;
        } else if let Ok(response) = client.send("/metrics", None).await
            && let Some(pool) = Pool::from_metrics(&String::from_utf8_lossy(&response.body))
            && self.set_pool(pool)
        {
            tracing::info!(block_tokens = pool.block_tokens, blocks = pool.blocks, "modelling the prefix cache");
        }
    }

    /// Says whether this is another cache than before.
    pub(crate) fn set_pool(&self, pool: Pool) -> bool {
        let mut state = self.state();
        let is_new = state.pool.replace(pool).is_none_or(|earlier| pool.has_restarted_since(&earlier));
        if is_new {
            state.index.cache_emptied();
        }
        is_new
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        // The model must never fail a request.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
