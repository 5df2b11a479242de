//! Golden files: one exchange each, with what the engine, the client and the record must show.

mod compare;
mod file;

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
pub use compare::{Clock, same_bytes};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{End, Request, Script};

/// A golden file, with its recordings, repeats and edits resolved to bytes.
///
/// A host's test loads it with [`Golden::all`], sends it with [`Golden::play`], and ends with [`Golden::check_record`].
#[derive(Clone, Debug)]
pub struct Golden {
    /// The file's folder and stem, such as `faults/17-empty-choices`.
    pub name: String,
    pub about: String,
    /// The fault's number, which also starts its file's name.
    pub fault: Option<u32>,
    /// Files with the same name here have the same settings and needs, and can share a host.
    pub settings_name: String,
    /// The core's settings.
    pub settings: Value,
    pub needs: Vec<Need>,
    pub request: Request,
    /// The body that the engine must get; none if the request must not reach it whole.
    pub engine_gets: Option<Bytes>,
    pub response: Response,
    pub ending: Ending,
    pub client_status: u16,
    /// The body that the client must get; none if only the status is fixed, as for a refusal.
    pub client_gets: Option<Bytes>,
    /// The fields that the record must have; none if the request must leave no record.
    pub record: Option<Map<String, Value>>,
}

/// What only the sidecar has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// `--tokenizer` with [`Golden::tokenizer_path`], which makes one token of each word.
    Tokenizer,
    /// `--restream`.
    Restream,
}

/// What the engine sends.
#[derive(Clone, Debug, Default)]
pub struct Response {
    pub status: u16,
    /// By lower-case name. A `content-length` is right for the body.
    pub headers: BTreeMap<String, String>,
    pub reads: Vec<Read>,
}

/// Bytes that arrive together.
#[derive(Clone, Debug)]
pub struct Read {
    /// Since the request was sent.
    pub at: Duration,
    pub bytes: Bytes,
}

/// What happens after the last read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Clean,
    /// The engine stalls, and the client leaves once it has `client_gets`.
    ClientLeaves,
    /// The engine's connection breaks.
    Broken,
}

impl Golden {
    /// The engine's part, with waits shortened to a few milliseconds each.
    pub fn script(&self) -> Script {
        let end = match self.ending {
            Ending::Clean => End::Clean,
            Ending::ClientLeaves => End::Hang,
            Ending::Broken => End::Cut,
        };
        self.response.script(Duration::from_millis(2)).end(end)
    }
}

impl Response {
    /// The whole body.
    pub fn body(&self) -> Vec<u8> {
        self.reads.iter().flat_map(|read| &read.bytes).copied().collect()
    }

    /// Plays the reads at their times, but waits no longer than `longest_pause` for any.
    pub fn script(&self, longest_pause: Duration) -> Script {
        let mut script = Script::new(self.status);
        for (name, value) in &self.headers {
            script = script.header(name, value);
        }
        let mut now = Duration::ZERO;
        for read in &self.reads {
            script = script.pause(read.at.saturating_sub(now).min(longest_pause)).write(read.bytes.clone());
            now = read.at;
        }
        script
    }
}
