//! Posting a batch over HTTP.

use std::io::{BufWriter, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use ureq::http::HeaderMap;
use ureq::tls::{RootCerts, TlsConfig};

use super::sink::Failure;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 1 << 20;
/// How much of a reply an error message quotes.
const QUOTED_CHARS: usize = 300;
/// A wrong clock or header must not stop shipping until a restart.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Bad Request, Content Too Large and Unprocessable Content.
const BAD_CONTENT_STATUSES: [u16; 3] = [400, 413, 422];

pub(super) struct Endpoint {
    agent: ureq::Agent,
    /// What messages call it: a URL's other parts can hold a secret.
    host: String,
    headers: HeaderMap,
}

/// A request's body. It is compressed as it is written, so that a batch is never held as text.
pub(super) struct Gzipped(Vec<u8>);

impl Gzipped {
    pub(super) fn new(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let mut text = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        write(&mut text)?;
        Ok(Self(text.into_inner().map_err(|error| error.into_error())?.finish()?))
    }

    pub(super) fn of(bytes: &[u8]) -> Result<Self> {
        Self::new(|body| Ok(body.write_all(bytes)?))
    }
}

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) content_type: Option<String>,
    pub(super) retry_after: Option<Duration>,
    pub(super) body: Vec<u8>,
}

impl Endpoint {
    pub(super) fn new(host: String, headers: HeaderMap) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // Following one would turn the POST into a GET, whose 200 would pass for an acknowledgement.
            .max_redirects(0)
            .proxy(None)
            .timeout_global(Some(TIMEOUT))
            // ClickHouse closes an idle connection after as little as 3 s.
            .max_idle_age(Duration::from_secs(2))
            .user_agent(concat!("toktally/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        Self { agent: config.build().into(), host, headers }
    }

    pub(super) fn post(&self, url: &str, content_type: &str, body: &Gzipped) -> Result<Reply> {
        let mut request = self.agent.post(url).content_type(content_type).header("content-encoding", "gzip");
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let failed = || format!("no answer from {}", self.host);
        let mut response = request.send(body.0.as_slice()).with_context(failed)?;
        let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
        let retry_after = retry_after.filter(|_| !response.status().is_success());
        Ok(Reply {
            retry_after: retry_after.and_then(|value| parse_retry_after(value, Timestamp::now())),
            status: response.status().as_u16(),
            content_type: response.body().mime_type().map(str::to_ascii_lowercase),
            body: response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec().with_context(failed)?,
        })
    }

    /// The error for a reply that is no acknowledgement.
    pub(super) fn refusal(&self, reply: &Reply) -> Failure {
        let text: String = String::from_utf8_lossy(&reply.body).trim().chars().take(QUOTED_CHARS).collect();
        Failure {
            error: anyhow!("{} did not acknowledge the batch: status {}, {text:?}", self.host, reply.status),
            blames_batch: BAD_CONTENT_STATUSES.contains(&reply.status),
            retry_after: reply.retry_after,
        }
    }
}

/// The header holds seconds or an HTTP date.
fn parse_retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    let until_date = || now.duration_until(jiff::fmt::rfc2822::parse(value).ok()?.timestamp()).try_into().ok();
    let pause = value.parse().ok().map(Duration::from_secs).or_else(until_date)?;
    Some(pause.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
        let now = "2026-03-01T10:00:00Z".parse().unwrap();
        for (value, seconds) in [
            ("120", Some(120)),
            ("Sun, 01 Mar 2026 10:01:30 GMT", Some(90)),
            ("Sun, 01 Mar 2026 09:00:00 GMT", None),
            ("99999999999", Some(3600)),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(parse_retry_after(value, now), seconds.map(Duration::from_secs), "{value}");
        }
    }
}
