//! Finding golden files, and reading their JSON form.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{Ending, Golden, Need, Read, Response};
use crate::Request;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    about: String,
    fault: Option<u32>,
    /// An object, or a name in `settings.json`.
    #[serde(default)]
    settings: Value,
    #[serde(default)]
    needs: Vec<Need>,
    request: RequestFile,
    /// Null if the request must not reach the engine.
    engine_gets: Option<Body>,
    response: Option<ResponseFile>,
    /// `FOLDER/CASE#EXCHANGE` in the corpus, in place of `response`.
    recording: Option<String>,
    #[serde(default)]
    ending: Ending,
    client_status: Option<u16>,
    client_gets: Option<Body>,
    record: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestFile {
    method: Option<String>,
    path: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Body,
}

/// An exchange of the corpus has this form too, among other keys.
#[derive(Deserialize)]
struct ResponseFile {
    status: u16,
    headers: BTreeMap<String, String>,
    /// Microseconds since the request was sent, and what came then.
    #[serde(default)]
    reads: Vec<(u64, Body)>,
    body_base64: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, a list of parts, or an object with base64, repeat and times, or edits")]
enum Body {
    Text(String),
    Parts(Vec<Body>),
    Base64 {
        base64: String,
    },
    Repeat {
        repeat: Box<Body>,
        times: usize,
    },
    /// Replacements in what was sent, each at the first match after the one before.
    Edits {
        edits: Vec<(Body, Body)>,
    },
}

impl Body {
    fn bytes(&self, sent: &[u8]) -> anyhow::Result<Vec<u8>> {
        Ok(match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Parts(parts) => parts.iter().map(|part| part.bytes(sent)).collect::<Result<Vec<_>, _>>()?.concat(),
            Self::Base64 { base64 } => STANDARD.decode(base64).context("bad base64")?,
            Self::Repeat { repeat, times } => repeat.bytes(sent)?.repeat(*times),
            Self::Edits { edits } => {
                let (mut edited, mut rest) = (Vec::new(), sent);
                for (old, new) in edits {
                    let old = old.bytes(sent)?;
                    let Some(at) = memchr::memmem::find(rest, &old) else {
                        bail!("an edit finds no {:?}", String::from_utf8_lossy(&old));
                    };
                    edited.extend_from_slice(&rest[..at]);
                    edited.extend(new.bytes(sent)?);
                    rest = &rest[at + old.len()..];
                }
                [&edited, rest].concat()
            }
        })
    }
}

impl Golden {
    /// The folder of the workspace's golden files.
    pub fn folder() -> PathBuf {
        // Cargo's variable at run time comes first: a build folder can be shared by several checkouts.
        let start = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).unwrap_or_default();
        let found = start.ancestors().map(|folder| folder.join("tests/golden")).find(|folder| folder.is_dir());
        found.unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/golden"))
    }

    /// The tokenizer of [`Need::Tokenizer`].
    pub fn tokenizer_path() -> PathBuf {
        Self::folder().join("tokenizer.json")
    }

    /// Every golden file of the workspace, by name.
    pub fn all() -> anyhow::Result<Vec<Self>> {
        let mut paths = Vec::new();
        let folder = Self::folder();
        for group in fs::read_dir(&folder).with_context(|| format!("cannot list {}", folder.display()))? {
            for entry in fs::read_dir(group?.path()).into_iter().flatten() {
                paths.push(entry?.path());
            }
        }
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        ensure!(!paths.is_empty(), "there are no golden files in {}", folder.display());
        paths.iter().map(|path| Self::load(path)).collect()
    }

    /// One golden file of the workspace, such as `faults/17-empty-choices`.
    pub fn named(name: &str) -> anyhow::Result<Self> {
        Self::load(&Self::folder().join(format!("{name}.json")))
    }

    fn load(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?, path)
    }

    /// Reads a file's text. Named settings and recordings are looked for from the folder of `path`.
    pub fn parse(text: &str, path: &Path) -> anyhow::Result<Self> {
        resolve(text, path).with_context(|| format!("{} is not a usable golden file", path.display()))
    }
}

fn resolve(text: &str, path: &Path) -> anyhow::Result<Golden> {
    let file: File = from_json(text)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let name = |path: Option<&std::ffi::OsStr>| path.unwrap_or_default().to_string_lossy().into_owned();
    let (mut settings_name, settings) = match file.settings {
        Value::String(name) => {
            let mut all: Map<String, Value> = read_json(&folder.join("../settings.json"))?;
            let settings = all.remove(&name).with_context(|| format!("settings.json has no {name:?}"))?;
            (name, settings)
        }
        Value::Null => ("default".into(), Map::new().into()),
        own => (name(path.file_stem()), own),
    };
    for need in &file.needs {
        settings_name += if *need == Need::Tokenizer { "-tokenizer" } else { "-restream" };
    }
    let response = match (file.response, file.recording) {
        (Some(response), None) => response.resolve()?,
        (None, Some(recording)) => {
            let (case, exchange) = recording.split_once('#').context("a recording is FOLDER/CASE#EXCHANGE")?;
            let case: Value = read_json(&folder.join(format!("../../corpus/{case}.json")))?;
            Response::recorded(&case[exchange]).with_context(|| format!("cannot use the recording {recording}"))?
        }
        (None, None) if file.client_status.is_some() => Response::default(),
        (None, None) => bail!("it has no response and no recording"),
        (Some(_), Some(_)) => bail!("give either a response or a recording"),
    };
    let mut headers = lower_case(file.request.headers);
    headers.entry("content-type".into()).or_insert_with(|| "application/json".into());
    let (method, body) = (file.request.method.unwrap_or_else(|| "POST".into()), file.request.body.bytes(&[])?);
    let resolve = |body: Option<Body>, sent: &[u8]| body.map(|body| body.bytes(sent).map(Bytes::from)).transpose();
    Ok(Golden {
        name: format!("{}/{}", name(folder.file_name()), name(path.file_stem())),
        about: file.about,
        fault: file.fault,
        settings_name,
        settings,
        needs: file.needs,
        engine_gets: resolve(file.engine_gets, &body).context("in engine_gets")?,
        request: Request { method, path: file.request.path, headers, body: body.into() },
        ending: file.ending,
        client_status: file.client_status.unwrap_or(response.status),
        client_gets: resolve(file.client_gets, &response.body()).context("in client_gets")?,
        response,
        record: file.record,
    })
}

impl Response {
    /// Reads one exchange of the corpus, such as a case's `with_ids`.
    pub fn recorded(exchange: &Value) -> anyhow::Result<Self> {
        ResponseFile::deserialize(exchange)?.resolve()
    }
}

impl ResponseFile {
    fn resolve(mut self) -> anyhow::Result<Response> {
        self.reads.extend(self.body_base64.map(|base64| (0, Body::Base64 { base64 })));
        let mut reads = Vec::new();
        for (micros, body) in self.reads {
            reads.push(Read { at: Duration::from_micros(micros), bytes: body.bytes(&[])?.into() });
        }
        reads.retain(|read| !read.bytes.is_empty());
        let mut headers = lower_case(self.headers);
        headers.remove("transfer-encoding");
        if let Some(length) = headers.get_mut("content-length") {
            *length = reads.iter().map(|read| read.bytes.len()).sum::<usize>().to_string();
        }
        Ok(Response { status: self.status, headers, reads })
    }
}

fn lower_case(headers: BTreeMap<String, String>) -> BTreeMap<String, String> {
    headers.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect()
}

fn read_json<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    from_json(&fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?)
}

fn from_json<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}
