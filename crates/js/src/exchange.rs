//! One request and its response.

use std::cell::RefCell;
use std::rc::Rc;

use toktally_core::{Ending, Finished, Hint, Monitor};
use wasm_bindgen::prelude::*;

use crate::clock::duration;
use crate::headers::HeaderSource;

/// See [`toktally_core::Exchange`]. Methods that take bytes return the bytes to pass on.
#[wasm_bindgen]
pub struct Exchange(toktally_core::Exchange, Rc<RefCell<Monitor>>);

impl Exchange {
    pub(crate) fn new(exchange: toktally_core::Exchange, monitor: Rc<RefCell<Monitor>>) -> Self {
        Self(exchange, monitor)
    }
}

#[wasm_bindgen]
impl Exchange {
    /// Whether the request's body may change length.
    #[wasm_bindgen(js_name = rewritesRequest)]
    pub fn rewrites_request(&self) -> bool {
        self.0.rewrites_request()
    }

    /// Takes a piece of the request's body.
    #[wasm_bindgen(js_name = requestBytes)]
    pub fn request_bytes(&mut self, bytes: &[u8]) -> Vec<u8> {
        written(bytes.len(), |out| self.0.request_bytes(bytes, out))
    }

    /// Ends the request's body.
    #[wasm_bindgen(js_name = requestEnd)]
    pub fn request_end(&mut self) -> Vec<u8> {
        written(0, |out| self.0.request_end(out))
    }

    /// The reply that strict mode gives in the engine's place, as JSON with `status` and `body`.
    pub fn refusal(&self) -> Option<String> {
        let refusal = self.0.refusal()?;
        Some(serde_json::json!({ "status": refusal.status, "body": refusal.body }).to_string())
    }

    /// Notes that the whole request is on its way.
    #[wasm_bindgen(js_name = requestSent)]
    pub fn request_sent(&mut self, now_ms: f64) {
        self.0.request_sent(duration(now_ms));
    }

    /// Takes the response's head, and tells whether its body may change length.
    #[wasm_bindgen(js_name = responseHead)]
    pub fn response_head(&mut self, now_ms: f64, status: u16, headers: &HeaderSource) -> bool {
        // fetch decodes a body but leaves the headers of the encoded one.
        let encoded = headers.value("content-encoding").is_some();
        let head = self.0.response_head(duration(now_ms), status, |name| match name {
            "content-encoding" | "content-length" if encoded => None,
            _ => headers.value(name),
        });
        head.rewrites
    }

    /// Takes a piece of the response's body.
    #[wasm_bindgen(js_name = responseBytes)]
    pub fn response_bytes(&mut self, now_ms: f64, bytes: &[u8]) -> Vec<u8> {
        written(bytes.len(), |out| self.0.response_bytes(duration(now_ms), bytes, out))
    }

    /// Ends the response's body, whole or not.
    #[wasm_bindgen(js_name = responseEnd)]
    pub fn response_end(&mut self, now_ms: f64) -> Vec<u8> {
        written(0, |out| self.0.response_end(duration(now_ms), out))
    }

    /// Whether the engine has finished generating, and its usage is still to come.
    #[wasm_bindgen(js_name = awaitsUsage)]
    pub fn awaits_usage(&self) -> bool {
        self.0.awaits_usage()
    }

    /// The record, once, as soon as the answer is complete.
    #[wasm_bindgen(js_name = finishEarly)]
    pub fn finish_early(&mut self, now_ms: f64) -> Option<String> {
        report(self.0.finish_early(duration(now_ms)), &self.1, now_ms)
    }

    /// Frees the exchange and gives its record, unless `finishEarly` did.
    pub fn finish(
        self,
        now_ms: f64,
        #[wasm_bindgen(unchecked_param_type = "'clean' | 'left' | 'broken'")] ending: &str,
    ) -> Option<String> {
        let ending = match ending {
            "clean" => Ending::Clean,
            "left" => Ending::ClientLeft,
            _ => Ending::Broken,
        };
        report(self.0.finish(duration(now_ms), ending), &self.1, now_ms)
    }
}

fn written(capacity: usize, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(capacity);
    write(&mut out);
    out
}

/// Gives the monitor what the record tells about the engine, and the record as JSON.
fn report(finished: Option<Finished>, monitor: &RefCell<Monitor>, now_ms: f64) -> Option<String> {
    let (record, mut monitor) = (finished?.record, monitor.borrow_mut());
    if let Some(hint) = Hint::of(&record, monitor.findings()) {
        monitor.hint(duration(now_ms), hint);
    }
    serde_json::to_string(&record).ok()
}
