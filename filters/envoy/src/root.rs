//! The root context, through which Envoy configures the filter and runs its timer.

use std::rc::Rc;
use std::time::Duration;

use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{BufferType, ContextType};

use crate::config::Config;
use crate::headers::Headers;
use crate::host;
use crate::plugin::Plugin;
use crate::stream::Callbacks;

/// Not at once: Envoy also configures throwaway VMs, which must have no call outstanding.
const FIRST_TICK: Duration = Duration::from_millis(10);
const TICK: Duration = Duration::from_millis(250);

/// Envoy makes one for each configuration on each worker, calls `on_configure`, and then has it create the streams.
#[derive(Default)]
pub(crate) struct Root {
    /// `None` until a configuration is accepted.
    plugin: Option<Rc<Plugin>>,
}

impl RootContext for Root {
    fn on_configure(&mut self, size: usize) -> bool {
        Config::parse(&host::buffer(BufferType::PluginConfiguration, size))
            .map(|config| self.plugin = Some(Rc::new(Plugin::new(config))))
            .inspect(|()| host::tick_every(FIRST_TICK))
            .inspect_err(|reason| host::error(&format!("toktally refuses its configuration: {reason}")))
            .is_ok()
    }

    fn on_tick(&mut self) {
        host::tick_every(TICK);
        if let Some(plugin) = &self.plugin {
            plugin.tick();
        }
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        // The SDK panics on `None`.
        Some(Box::new(Callbacks { id, plugin: self.plugin.clone() }))
    }
}

impl Context for Root {
    fn on_http_call_response(&mut self, token: u32, headers: usize, size: usize, _: usize) {
        if let Some(mut discovery) = self.plugin.as_ref().and_then(|plugin| plugin.discovery()) {
            let status = if headers > 0 { Headers::of_call_response().status() } else { None };
            discovery.response(token, status, &host::buffer(BufferType::HttpCallResponseBody, size));
        }
    }
}
