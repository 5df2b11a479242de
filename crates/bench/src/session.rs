//! The server that a command talks to.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;
use tokio::runtime::Runtime;
use toktally_upstream::UpstreamUrl;

use crate::flags;
use crate::http::{Call, Client, describe_failure};

/// For the calls that prepare a run, none of which generates.
const SETUP_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub(crate) struct ServerArgs {
    /// The server, with or without a scheme or /v1. OPENAI_API_KEY, if set, is sent to it
    #[arg(long, value_name = "URL", conflicts_with_all = ["host", "port"])]
    base_url: Option<UpstreamUrl>,
    /// The server's host, in place of --base-url
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The server's port, in place of --base-url
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// The model to ask for [default: the first that the server lists]
    #[arg(long)]
    model: Option<String>,
    /// The model's name in requests, where it differs from --model
    #[arg(long, value_name = "NAME")]
    served_model_name: Option<String>,
    /// A tokenizer.json, its folder or a Hugging Face id [default: the server's /tokenize]
    #[arg(long, value_name = "PATH|HUB_ID")]
    pub(crate) tokenizer: Option<String>,
    /// Headers for every request
    #[arg(long, value_name = "NAME=VALUE", num_args = 1.., value_parser = flags::header)]
    header: Vec<(HeaderName, HeaderValue)>,
    /// What each x-request-id starts with [default: bench-<random>-]
    #[arg(long, value_name = "PREFIX")]
    request_id_prefix: Option<String>,
    /// How long one request may take before it counts as failed
    #[arg(long, value_name = "SECONDS", default_value = "21600", value_parser = flags::positive)]
    timeout: f64,
}

/// A command opens one before it builds its requests. It owns the connections, and the one thread that uses them.
pub(crate) struct Session {
    pub(crate) runtime: Runtime,
    pub(crate) client: Arc<Client>,
    pub(crate) model: String,
    pub(crate) timeout: Duration,
}

impl Session {
    pub(crate) fn open(args: &ServerArgs) -> Result<Self> {
        allow_many_connections();
        let prefix = args.request_id_prefix.clone().unwrap_or_else(|| format!("bench-{:08x}-", rand::random::<u32>()));
        let mut session = Self {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            client: Arc::new(Client::new(args.address()?, args.headers()?, prefix)?),
            model: String::new(),
            timeout: Duration::try_from_secs_f64(args.timeout).unwrap_or(Duration::MAX),
        };
        session.model = match args.served_model_name.as_ref().or(args.model.as_ref()) {
            Some(model) => model.clone(),
            None => session.first_model()?,
        };
        Ok(session)
    }

    /// Makes one call that is not measured, and waits for its whole response.
    pub(crate) fn fetch(&self, call: &Call) -> Result<(StatusCode, Vec<u8>)> {
        let exchange = async {
            let mut response = self.client.send(call, &format!("setup-{:016x}", rand::random::<u64>())).await?;
            Ok((response.status, response.whole().await?))
        };
        let limit = SETUP_TIMEOUT.min(self.timeout);
        let answer = self.runtime.block_on(async { tokio::time::timeout(limit, exchange).await });
        answer.ok().with_context(|| format!("{}{} gave no answer in {limit:?}", self.client.address(), call.path))?
    }

    fn first_model(&self) -> Result<String> {
        let (status, body) = self.fetch(&Call::get("/v1/models"))?;
        let list: Value = serde_json::from_slice(&body).unwrap_or_default();
        match list["data"][0]["id"].as_str() {
            Some(model) => Ok(model.to_owned()),
            None if status == StatusCode::UNAUTHORIZED => {
                bail!("{} wants a key ({}); set OPENAI_API_KEY", self.client.address(), describe_failure(status, &body))
            }
            None => {
                bail!(
                    "{} lists no model ({}); name one with --model",
                    self.client.address(),
                    describe_failure(status, &body)
                )
            }
        }
    }
}

impl ServerArgs {
    /// The path that `--endpoint` means. vLLM appends it to the base URL, so people write `/v1` in either.
    pub(crate) fn path_of(&self, endpoint: &str) -> String {
        let endpoint = endpoint.trim().trim_matches('/');
        let has_version = endpoint.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let base_had_v1 = self.base_url.as_ref().is_some_and(UpstreamUrl::had_v1);
        if base_had_v1 && !has_version { format!("/v1/{endpoint}") } else { format!("/{endpoint}") }
    }

    fn address(&self) -> Result<UpstreamUrl> {
        if let Some(address) = &self.base_url {
            return Ok(address.clone());
        }
        let text = match self.host.parse::<std::net::Ipv6Addr>() {
            Ok(host) => format!("[{host}]:{}", self.port),
            Err(_) => format!("{}:{}", self.host, self.port),
        };
        text.parse().map_err(|error| anyhow::anyhow!("--host {}: {error}", self.host))
    }

    fn headers(&self) -> Result<HeaderMap> {
        let mut headers: HeaderMap = self.header.iter().cloned().collect();
        let key = std::env::var("OPENAI_API_KEY").unwrap_or_default();
        if !key.trim().is_empty() && !headers.contains_key(header::AUTHORIZATION) {
            let value =
                format!("Bearer {}", key.trim()).parse().context("OPENAI_API_KEY cannot be sent in a header")?;
            headers.insert(header::AUTHORIZATION, value);
        }
        Ok(headers)
    }
}

/// A default run opens a thousand connections, which is about the usual soft limit on open files.
fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    // macOS reports no hard limit, yet refuses a soft one above 10,240.
    let wanted = limit.maximum.unwrap_or(10_240);
    if limit.current.is_some_and(|current| current < wanted) {
        // If this is refused, the requests past the limit fail, each with its reason.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
