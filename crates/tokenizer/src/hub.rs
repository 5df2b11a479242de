//! Fetching a tokenizer from Hugging Face once, and keeping it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use ureq::tls::{RootCerts, TlsConfig};

/// The tokenizer's file in a model's folder.
pub(super) const FILE_NAME: &str = "tokenizer.json";
const MAX_FILE_BYTES: u64 = 256 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);

/// `owner/name`, or `owner/name@revision`.
#[derive(Debug, PartialEq)]
pub(super) struct Model<'a> {
    id: &'a str,
    revision: &'a str,
}

impl<'a> Model<'a> {
    pub(super) fn parse(source: &'a str) -> Option<Self> {
        let (id, revision) = source.split_once('@').unwrap_or((source, "main"));
        let is_name = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        (id.splitn(2, '/').all(is_name) && is_name(revision) && !id.ends_with(".json")).then_some(Self { id, revision })
    }

    /// Reads the tokenizer with `parse`: from our cache, from Hugging Face's, or from a download, which is then kept.
    pub(super) fn load<T>(&self, parse: fn(&[u8]) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let ours = cache_home().map(|home| home.join("toktally/tokenizers").join(self.id).join(self.revision));
        let read = |folder: &PathBuf| parse(&std::fs::read(folder.join(FILE_NAME)).ok()?).ok();
        if let Some(cached) = ours.iter().chain(&self.snapshot()).find_map(read) {
            return Ok(cached);
        }
        let json = self.download()?;
        let tokenizer = parse(&json).context("the download is not a tokenizer")?;
        if let Some(Err(error)) = ours.map(|folder| keep(&folder, &json)) {
            tracing::warn!(%error, "cannot cache the tokenizer, so each start downloads it");
        }
        Ok(tokenizer)
    }

    /// Where Hugging Face's own client, and so vLLM, would have left the model.
    pub(super) fn snapshot(&self) -> Option<PathBuf> {
        let home = || variable("HF_HOME").map(PathBuf::from).or_else(|| Some(cache_home()?.join("huggingface")));
        let hub = variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")))?;
        let model = hub.join(format!("models--{}", self.id.replace('/', "--")));
        let commit = std::fs::read_to_string(model.join("refs").join(self.revision)).ok();
        Some(model.join("snapshots").join(commit.as_deref().map_or(self.revision, str::trim)))
    }

    fn download(&self) -> anyhow::Result<Vec<u8>> {
        if variable("HF_HUB_OFFLINE").is_some_and(|it| ["1", "true", "yes", "on"].contains(&&*it.to_lowercase())) {
            bail!("it is not in the cache, and HF_HUB_OFFLINE is set");
        }
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = format!("{}/{}/resolve/{}/{FILE_NAME}", endpoint.trim_end_matches('/'), self.id, self.revision);
        tracing::info!(model = self.id, "downloading the tokenizer");
        let agent: ureq::Agent = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_global(Some(DOWNLOAD_TIMEOUT))
            .build()
            .into();
        let mut request = agent.get(&url);
        if let Some(token) = variable("HF_TOKEN") {
            request = request.header("authorization", format!("Bearer {}", token.trim()));
        }
        match request.call().and_then(|mut it| it.body_mut().with_config().limit(MAX_FILE_BYTES).read_to_vec()) {
            Err(ureq::Error::StatusCode(status @ (401 | 403 | 404))) => {
                bail!("there is no such path, and the hub gave {status}; a private or gated model needs HF_TOKEN")
            }
            outcome => outcome.context("there is no such path, and the download from the hub failed"),
        }
    }
}

/// Written under another name first, so that no start ever reads half a file.
fn keep(folder: &Path, json: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(json)?;
    file.persist(folder.join(FILE_NAME))?;
    Ok(())
}

fn cache_home() -> Option<PathBuf> {
    variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_never_taken_for_an_id() {
        assert_eq!(Model::parse("Qwen/Qwen3-0.6B@v1"), Some(Model { id: "Qwen/Qwen3-0.6B", revision: "v1" }));
        for path in ["", "/models/a", "./a", "a/../b", "a/b/c", "a/tokenizer.json", "a/b@..", "~/a", "a/"] {
            assert_eq!(Model::parse(path), None, "{path}");
        }
    }
}
