//! What is read from a request about its caller and its prompt. The input is header lines, a zero byte and the body.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use toktally_core::internal::{Piece, PromptFacts, PromptListener};
use toktally_core::{Ending, Meter, Record, Settings, Start};

use crate::{Cuts, Golden};

const PATHS: [&str; 4] = ["/v1/chat/completions", "/v1/messages", "/v1/responses", "/v1/completions"];
const KEY: &str = "sk-not-for-any-record";
const MAX_NAME_BYTES: usize = 256;
const HEADERS: &str = "user-agent: codex/1.0 (x)\nx-openwebui-user-email: A@example.com\nx-team: a\n\
                       traceparent: 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01\n";

static METER: LazyLock<Meter> = LazyLock::new(|| {
    let tags = json!({"team": ["header:x-team", "body:metadata.team"], "key": ["header:authorization"]});
    Meter::new(Settings::from_json(&json!({"engine": "vllm", "tags": tags}).to_string()).expect("valid settings"))
});

pub(super) fn seed(golden: &Golden) -> Option<Vec<u8>> {
    PATHS.contains(&golden.request.path.as_str()).then_some(())?;
    let own = golden.request.headers.iter().map(|(name, value)| format!("{name}: {value}\n"));
    // Headers win over the body, so only some seeds get them.
    let headers: String = own.chain(golden.name.len().is_multiple_of(3).then(|| HEADERS.into())).collect();
    Some([headers.as_bytes(), &[0], &golden.request.body].concat())
}

/// The names and the prompt are the same at any cut, no name is too long, and the API key is in none.
pub(super) fn check(input: &[u8]) -> anyhow::Result<()> {
    let (head, body) = input.split_at(memchr::memchr(0, input).unwrap_or(0));
    let (head, body, bearer) =
        (String::from_utf8_lossy(head), body.get(1..).unwrap_or_default(), format!("Bearer {KEY}"));
    let lines = head.lines().filter_map(|line| line.split_once(": "));
    let headers = lines.chain([("authorization", bearer.as_str())]).collect();
    for path in PATHS {
        let whole = read(path, &headers, body, Cuts::Whole)?;
        for cuts in Cuts::for_fuzzing(input) {
            let cut = read(path, &headers, body, cuts)?;
            ensure!(cut == whole, "on {path}, cut {cuts:?}, it reads as {cut:?} and not as {whole:?}");
        }
        let record = serde_json::to_value(whole.0)?;
        let fields = record.as_object().into_iter().chain(record["tags"].as_object()).flatten();
        for name in fields.map(|(_, value)| value).filter_map(Value::as_str) {
            ensure!(name.len() <= MAX_NAME_BYTES, "the record has a name of {} bytes", name.len());
            ensure!(
                !name.contains(KEY) || memchr::memmem::find(input, KEY.as_bytes()).is_some(),
                "the key is recorded"
            );
        }
    }
    Ok(())
}

/// Each step through the prompt, as the kind of its pieces and their bytes.
type Steps = Vec<(&'static str, Vec<u8>)>;

fn read(path: &str, headers: &BTreeMap<&str, &str>, body: &[u8], cuts: Cuts) -> anyhow::Result<(Record, Steps)> {
    let (now, heard) = (Duration::ZERO, Arc::<Mutex<Steps>>::default());
    let header = |name: &str| headers.get(name).map(|value| (*value).into());
    let mut exchange = METER.begin(Start::new(now, now, 0), "POST", path, header).context("it is not metered")?;
    exchange.listen(Box::new(Listener { steps: Steps::new(), heard: heard.clone() }));
    cuts.apply(body).for_each(|piece| exchange.request_bytes(piece, &mut Vec::new()));
    exchange.request_end(&mut Vec::new());
    let record = exchange.finish(now, Ending::Broken).context("it has no record")?.record;
    let steps = std::mem::take(&mut *heard.lock().expect("the listener does not panic"));
    Ok((record, steps))
}

struct Listener {
    steps: Steps,
    /// Filled only for a request that was read to its end, as the cache model uses no other.
    heard: Arc<Mutex<Steps>>,
}

impl PromptListener for Listener {
    fn piece(&mut self, piece: Piece<'_>) {
        let (kind, bytes) = match piece {
            Piece::SystemBegins => return self.steps.push(("system", Vec::new())),
            Piece::MessageBegins => return self.steps.push(("message", Vec::new())),
            Piece::PartEnds => return self.steps.push(("end", Vec::new())),
            Piece::TextEnds => return self.steps.push(("end of text", Vec::new())),
            Piece::Text(bytes) => ("text", bytes),
            Piece::Role(bytes) => ("role", bytes),
            Piece::Media(bytes) => ("media", bytes),
            Piece::Tools(bytes) => ("tools", bytes),
            Piece::Salt(bytes) => ("salt", bytes),
        };
        match self.steps.last_mut() {
            Some((last, so_far)) if *last == kind => so_far.extend(bytes),
            _ if bytes.is_empty() => {}
            _ => self.steps.push((kind, bytes.to_vec())),
        }
    }

    fn request_read(&mut self, _: &PromptFacts<'_>) {
        *self.heard.lock().expect("the listener does not panic") = std::mem::take(&mut self.steps);
    }

    fn ids(&mut self, _: &[u8]) {}
    fn prompt_ends(&mut self, _: u64) {}
    fn finish(&mut self, _: &mut Record) {}
}
