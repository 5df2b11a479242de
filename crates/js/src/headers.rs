//! fetch's `Headers`, as the core reads them.

use std::borrow::Cow;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// The part of fetch's `Headers` that the core reads.
    #[wasm_bindgen(typescript_type = "Pick<Headers, 'get'>")]
    pub type HeaderSource;

    #[wasm_bindgen(method, catch)]
    fn get(this: &HeaderSource, name: &str) -> Result<Option<String>, JsValue>;
}

impl HeaderSource {
    /// `Headers.get` throws for a name that no header can have.
    pub(crate) fn value(&self, name: &str) -> Option<Cow<'static, str>> {
        self.get(name).ok().flatten().map(Cow::Owned)
    }
}
