//! What the test's thread and the engine's thread share, and the choice of a reply from it.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::{Identity, Received, Script, Synthetic, Totals};

/// What the engine does with a request.
#[derive(Clone, Debug)]
pub enum Reply {
    Script(Script),
    Synthetic(Synthetic),
}

impl From<Script> for Reply {
    fn from(script: Script) -> Self {
        Self::Script(script)
    }
}

impl From<Synthetic> for Reply {
    fn from(synthetic: Synthetic) -> Self {
        Self::Synthetic(synthetic)
    }
}

type Responder = Arc<dyn Fn(&Received) -> Reply + Send + Sync>;

pub(super) struct State {
    pub(super) identity: Identity,
    pub(super) by_id: HashMap<String, VecDeque<Reply>>,
    pub(super) queue: VecDeque<Reply>,
    pub(super) responder: Responder,
    pub(super) keeps_requests: bool,
    pub(super) requests: Vec<Received>,
    pub(super) probes: Vec<Received>,
    pub(super) totals: Totals,
    pub(super) idle_timeout: Option<Duration>,
}

#[derive(Clone)]
pub(super) struct SharedState(pub(super) Arc<Mutex<State>>);

impl SharedState {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Takes the first reply that exists, in the order that the crate's documentation lists.
pub(super) fn choose_reply(request: &Received, shared: &SharedState) -> Reply {
    let mut state = shared.lock();
    let claimed = request.header("x-request-id").and_then(|id| {
        let (id, mut replies) = state.by_id.remove_entry(id)?;
        let first = replies.pop_front();
        state.by_id.extend((!replies.is_empty()).then_some((id, replies)));
        first
    });
    if claimed.is_none()
        && let Some(answer) = state.identity.answer(request, state.totals)
    {
        if state.keeps_requests {
            state.probes.push(request.clone());
        }
        return answer.into();
    }
    state.totals.requests += 1;
    if state.keeps_requests {
        state.requests.push(request.clone());
    }
    let claimed = claimed.or_else(|| state.queue.pop_front());
    let responder = state.responder.clone();
    drop(state);
    claimed.unwrap_or_else(|| match request.header("x-replay").map(serde_json::from_str::<Synthetic>) {
        Some(Ok(synthetic)) => synthetic.into(),
        Some(Err(error)) => Script::json(400, serde_json::json!({"error": error.to_string()}).to_string()).into(),
        None => responder(request),
    })
}
