//! What is settled before a response begins.

use std::sync::Arc;

use crate::Settings;
use crate::dialect::{Delivery, Dialect, Plan};
use crate::policy::ModelPolicy;

/// The terms on which one response is read and edited. The exchange makes it from the request, and nothing changes it.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub(crate) dialect: &'static Dialect,
    pub(crate) plan: Plan,
    pub(crate) policy: Arc<ModelPolicy>,
    pub(crate) settings: Arc<Settings>,
}

impl Context {
    pub(crate) fn restreams(&self) -> bool {
        self.plan.delivery == Delivery::Restream
    }
}
