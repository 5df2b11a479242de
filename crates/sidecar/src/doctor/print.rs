//! Ready settings, with what discovery found filled in.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Map, Value, json};
use toktally_core::{Meter, Profile};
use toktally_upstream::UpstreamUrl;

use super::engine::printable;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    /// An entry for Envoy's http_filters
    Envoy,
    /// A WasmPlugin
    Istio,
    /// A file for toktally serve --config
    Toml,
}

const ENVOY: &str = r#"# For http_filters, last before the router. Set the module's path, and `timeout: 0s` on the route.
- name: envoy.filters.http.wasm
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
    config:
      name: toktally
      failure_policy: FAIL_OPEN
      vm_config:
        runtime: envoy.wasm.runtime.v8
        code: {local: {filename: toktally_filter.wasm}}
      configuration:
        "@type": type.googleapis.com/google.protobuf.StringValue
        value: |
"#;

const ISTIO: &str = "# Set the image, the namespace and the gateway.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: toktally
  namespace: llm
spec:
  targetRefs:
  - {group: gateway.networking.k8s.io, kind: Gateway, name: llm}
  url: oci://registry.example.com/toktally-filter:VERSION
  failStrategy: FAIL_OPEN
  pluginConfig:
";

pub(super) fn write(
    format: Format,
    url: &UpstreamUrl,
    ca_file: Option<&Path>,
    meter: &Meter,
    models: &[String],
) -> Result<ExitCode> {
    // Always by model: one model's marker ids would bill another's whole answer as reasoning.
    let mut by_model = Map::new();
    for model in models {
        let profile = meter.profile(Some(model));
        if !profile.counts_ids {
            let model = printable(model);
            _ = writeln!(std::io::stderr(), "note: the reasoning of {model} cannot be counted from token ids");
        }
        by_model.insert(model.clone(), model_settings(&profile));
    }
    let text = match format {
        Format::Envoy => ENVOY.to_owned() + &json_in_yaml(&json!({"models": by_model}), 10),
        Format::Istio => {
            ISTIO.replace("VERSION", env!("CARGO_PKG_VERSION")) + &json_in_yaml(&json!({"models": by_model}), 4)
        }
        Format::Toml => {
            let mut settings = json!({"upstream": url.to_string(), "models": by_model});
            if let Some(file) = ca_file {
                settings["upstream_ca"] = std::path::absolute(file)?.to_string_lossy().into();
            }
            toml::to_string(&settings)?
        }
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn model_settings(profile: &Profile) -> Value {
    let mut reasoning = json!({"parser": profile.parser});
    for (marker, ids) in &profile.token_ids {
        reasoning["token_ids"][marker] = match ids.as_slice() {
            [id] => json!(id),
            ids => json!(ids),
        };
    }
    json!({"engine": profile.engine.as_str(), "reasoning": reasoning})
}

/// Indented JSON, which is YAML too once the characters that YAML forbids or breaks lines at are escaped.
fn json_in_yaml(value: &Value, indent: usize) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    let json: String = format!("{value:#}").chars().map(escape).collect();
    json.lines().map(|line| format!("{:indent$}{line}\n", "")).collect()
}
