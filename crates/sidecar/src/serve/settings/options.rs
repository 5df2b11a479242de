//! The flags of `toktally serve`. Their doc comments are the help and the JSON Schema's descriptions.

use std::path::PathBuf;

use clap::Args as _;
use clap::FromArgMatches;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toktally_ledger::Retention;

use super::values::{
    Address, AdminAddress, Count, HeaderBytes, LogFormatOption, LogLevel, RecordsOption, Secret, Span, Switch, Timeout,
    Url,
};

#[derive(Clone, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) sidecar: SidecarOptions,
    #[command(flatten)]
    pub(super) accounting: AccountingFlags,
    /// A TOML file of settings. Flags and variables win over it
    #[arg(long, env = "TOKTALLY_CONFIG", value_name = "FILE", help_heading = "Settings file")]
    pub(super) config: Option<PathBuf>,
    /// Any key of the file, such as limits.choices=8192. Repeat the flag, or give one a line
    #[arg(long, env = "TOKTALLY_SET", hide_env_values = true, value_name = "KEY=VALUE", value_delimiter = '\n')]
    #[arg(help_heading = "Settings file")]
    pub(super) set: Vec<String>,
}

impl Args {
    /// From these flags alone, whatever the `TOKTALLY_*` variables say.
    pub(crate) fn parse<'a>(flags: impl IntoIterator<Item = &'a str>) -> anyhow::Result<Self> {
        let command =
            Self::augment_args(clap::Command::new("serve")).no_binary_name(true).mut_args(|arg| arg.env(None));
        Ok(Self::from_arg_matches(&command.try_get_matches_from(flags)?)?)
    }
}

/// Declares settings that are each a flag, a variable and a top-level key of the file.
macro_rules! options {
    ($($(#[$meta:meta])* $name:ident: $kind:ident,)+) => {
        #[derive(Clone, clap::Args, Deserialize, JsonSchema)]
        pub(super) struct SidecarOptions {
            $($(#[$meta])* pub(super) $name: Option<$kind>,)+
        }

        impl SidecarOptions {
            pub(super) const KEYS: &[&str] = &[$(stringify!($name)),+];

            pub(super) fn or(self, other: Self) -> Self {
                Self { $($name: self.$name.or(other.$name),)+ }
            }
        }
    };
}

options! {
    /// The engine's http or https URL. A final /v1 is optional, and any other path is put before each request's
    #[arg(long, env = "TOKTALLY_UPSTREAM", value_name = "URL")]
    upstream: Url,
    /// Where clients connect, with HTTP/1.1 or cleartext HTTP/2 [default: 127.0.0.1:8080]
    #[arg(long, env = "TOKTALLY_LISTEN", value_name = "ADDRESS")]
    listen: Address,
    /// Where health, metrics, the dashboard and the API are, or none [default: 127.0.0.1:9464]
    #[arg(long, env = "TOKTALLY_ADMIN_LISTEN", value_name = "ADDRESS")]
    admin_listen: AdminAddress,
    /// The secret that opens the admin port, which needs one off loopback
    #[arg(long, env = "TOKTALLY_ADMIN_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    admin_token: Secret,
    /// A PEM file of the certificates to trust for an https upstream, in place of the system's
    #[arg(long, env = "TOKTALLY_UPSTREAM_CA", value_name = "FILE")]
    upstream_ca: PathBuf,
    /// The engine's API key, for discovery and tokenising. It is never added to a client's request
    #[arg(long, env = "TOKTALLY_UPSTREAM_API_KEY", hide_env_values = true, value_name = "KEY")]
    upstream_api_key: Secret,

    /// A tokenizer.json, a model's folder, a Hugging Face id or none, to count text that comes with no token ids
    /// [default: auto, which is the model's own if its files are on this machine]
    #[arg(long, env = "TOKTALLY_TOKENIZER", value_name = "PATH|HUB_ID", help_heading = "Accounting")]
    tokenizer: String,
    /// Stream from the engine for clients that do not, so that their replies get timings too
    #[arg(long, env = "TOKTALLY_RESTREAM", value_name = "BOOL", help_heading = "Accounting")]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    restream: Switch,

    /// Append each record as a line of JSON to this file, or to standard output with -. To rotate the file, rename it
    #[arg(long, env = "TOKTALLY_RECORDS", value_name = "FILE|-", help_heading = "Records and logs")]
    records: RecordsOption,
    /// The SQLite ledger, or none [default: $XDG_DATA_HOME/toktally/ledger.db]
    #[arg(long, env = "TOKTALLY_LEDGER", value_name = "FILE|none", help_heading = "Records and logs")]
    ledger: PathBuf,
    /// How long the ledger keeps records, at least a day: 90d, 6months [default: forever]
    #[arg(long, env = "TOKTALLY_RETENTION", value_name = "TIME", help_heading = "Records and logs")]
    retention: Retention,
    /// error, warn, info, or debug, which adds a line for each request [default: info]
    #[arg(long, env = "TOKTALLY_LOG_LEVEL", value_name = "LEVEL", help_heading = "Records and logs")]
    log_level: LogLevel,
    /// text, json, or auto, which is text on a terminal [default: auto]
    #[arg(long, env = "TOKTALLY_LOG_FORMAT", value_name = "FORMAT", help_heading = "Records and logs")]
    log_format: LogFormatOption,

    /// Threads that carry traffic [default: one for each core, up to 8]
    #[arg(long, env = "TOKTALLY_WORKERS", value_name = "COUNT", help_heading = "Limits")]
    workers: Count,
    /// Open client connections, each further HTTP/2 stream counting as one [default: 16384]
    #[arg(long, env = "TOKTALLY_MAX_CONNECTIONS", value_name = "COUNT", help_heading = "Limits")]
    max_connections: Count,
    /// The size of a request's head [default: 64KiB]
    #[arg(long, env = "TOKTALLY_MAX_HEADER_BYTES", value_name = "SIZE", help_heading = "Limits")]
    max_header_bytes: HeaderBytes,
    /// The size of a response's head [default: 16MiB]
    #[arg(long, env = "TOKTALLY_MAX_RESPONSE_HEADER_BYTES", value_name = "SIZE", help_heading = "Limits")]
    max_response_header_bytes: HeaderBytes,
    /// Time for a client to send a request's head, and then its body. Responses have no limit [default: 5m]
    #[arg(long, env = "TOKTALLY_REQUEST_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    request_timeout: Timeout,
    /// Time to connect to the engine [default: 10s]
    #[arg(long, env = "TOKTALLY_CONNECT_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    connect_timeout: Timeout,
    /// How long an idle connection to the engine is kept. Keep it below the engine's limit, which is 5s in vLLM [default: 3s]
    #[arg(long, env = "TOKTALLY_POOL_IDLE_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    pool_idle_timeout: Span,
    /// Time for requests in flight to finish after SIGTERM [default: 25s]
    #[arg(long, env = "TOKTALLY_DRAIN_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    drain_timeout: Span,
}

// The core's most used settings. The core checks their values.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Accounting")]
pub(super) struct AccountingFlags {
    /// auto, vllm, sglang, llama.cpp, ollama, dynamo, tensorrt-llm or generic [default: auto]
    #[arg(long, env = "TOKTALLY_ENGINE", value_name = "KIND")]
    engine: Option<String>,
    /// auto, none, or the name given to vLLM's flag of the same name [default: auto]
    #[arg(long, env = "TOKTALLY_REASONING_PARSER", value_name = "NAME")]
    reasoning_parser: Option<String>,
    /// totals, llama.cpp or off [default: totals]
    #[arg(long, env = "TOKTALLY_TIMINGS_STYLE", value_name = "STYLE")]
    timings_style: Option<String>,
    /// The request header that names the tenant [default: a fingerprint of the API key]
    #[arg(long, env = "TOKTALLY_TENANT_HEADER", value_name = "NAME")]
    tenant_header: Option<String>,
    /// Paths under which the APIs are served too, such as /llm
    #[arg(long, env = "TOKTALLY_PATH_PREFIXES", value_name = "PATH,...", value_delimiter = ',')]
    path_prefixes: Option<Vec<String>>,
    /// Refuse requests that cannot be counted, instead of passing them on
    #[arg(long, env = "TOKTALLY_STRICT", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    strict: Option<Switch>,
}

impl AccountingFlags {
    /// The flags that were given, each with its key in the file.
    pub(super) fn into_entries(self) -> impl Iterator<Item = (&'static str, Value)> {
        let entries = [
            ("engine", self.engine.into()),
            ("reasoning.parser", self.reasoning_parser.into()),
            ("timings.style", self.timings_style.into()),
            ("tenant.header", self.tenant_header.into()),
            ("path_prefixes", self.path_prefixes.into()),
            ("strict", self.strict.map(|Switch(on)| on).into()),
        ];
        entries.into_iter().filter(|(_, value): &(_, Value)| !value.is_null())
    }
}
