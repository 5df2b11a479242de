//! The three scanners, each against a plain reading of the same bytes.

use anyhow::{Context, ensure};
use serde::de::IgnoredAny;
use serde_json::json;
use toktally_core::internal::{Events, json_spans};

use crate::{Cuts, Ending, Golden, Offline, Request, Response};

const CLOSE: &str = "\r\n--b--\r\n";
const OUR_FIELD: &str = "\r\n--b\r\nContent-Disposition: form-data; name=\"stream_include_usage\"\r\n\r\ntrue";

pub(super) fn sse(input: &[u8]) -> anyhow::Result<()> {
    let framed = |cuts: Cuts| {
        let (mut events, mut found) = (Events::default(), Vec::new());
        let mut keep = |data: &[u8]| found.push(data.to_vec());
        cuts.apply(input).for_each(|piece| events.feed(piece, &mut keep));
        events.end(&mut keep);
        found
    };
    let whole = framed(Cuts::Whole);
    for cuts in Cuts::for_fuzzing(input) {
        ensure!(framed(cuts) == whole, "the events differ when cut {cuts:?}");
    }
    // The framer skips the bytes of a byte-order mark at the start of any line, which the standard does not.
    if let Some(text) = str::from_utf8(input).ok().filter(|text| !text.bytes().any(|byte| byte == 0xEF)) {
        ensure!(events_of(text).iter().map(String::as_bytes).eq(&whole), "the events are not {:?}", events_of(text));
    }
    Ok(())
}

/// Each event's data. The end of the text ends an event.
pub(super) fn events_of(text: &str) -> Vec<String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let data = |event: &str| {
        let values = event.split('\n').filter_map(|line| line.strip_prefix("data:"));
        let lines: Vec<_> = values.map(|value| value.strip_prefix(' ').unwrap_or(value)).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    };
    text.split("\n\n").filter_map(data).collect()
}

pub(super) fn json(input: &[u8]) -> anyhow::Result<()> {
    let whole = json_spans(&[input]);
    for cuts in Cuts::for_fuzzing(input) {
        ensure!(json_spans(&cuts.apply(input).collect::<Vec<_>>()) == whole, "the spans differ when cut {cuts:?}");
    }
    let Ok(text) = str::from_utf8(input) else { return Ok(()) };
    let is_value = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    let (outline, depth) = outline(text);
    if !is_value(text) {
        // The scanner reads Python's extra numbers. It checks no string's inside, very long number or great depth.
        let is_pythons = outline.contains("NaN") || outline.contains("Infinity");
        let has_long_number = outline.split([',', ':', '[', ']', '{', '}']).any(|scalar| scalar.trim().len() > 190);
        let lenient = is_value(&outline) || is_pythons || has_long_number || depth > 60;
        ensure!(whole.is_none() || lenient, "the scanner accepts what serde_json refuses");
    } else {
        let spans = whole.context("the scanner refuses what serde_json accepts")?;
        let values = spans.iter().map(|span| text.get(span.start as usize..span.end as usize).unwrap_or_default());
        ensure!(values.clone().all(|value| is_value(value) && value.trim_ascii() == value), "a span is no value");
        ensure!(values.clone().any(|value| value == text.trim_ascii()), "the document has no span");
    }
    Ok(())
}

/// The text with its strings emptied, and its deepest nesting.
fn outline(text: &str) -> (String, i32) {
    let (mut outline, mut in_string, mut escaped, mut depth, mut deepest) = (String::new(), false, false, 0, 0);
    for character in text.chars() {
        let is_quote = character == '"' && !escaped;
        escaped = in_string && character == '\\' && !escaped;
        in_string ^= is_quote;
        if is_quote || !in_string {
            outline.push(character);
            depth += i32::from("[{".contains(character)) - i32::from("]}".contains(character));
            deepest = deepest.max(depth);
        }
    }
    (outline, deepest)
}

pub(super) fn json_seed(golden: &Golden) -> Option<Vec<u8>> {
    let body = golden.response.body();
    let last_document = events_of(&String::from_utf8_lossy(&body)).into_iter().rfind(|data| data.starts_with('{'));
    Some(if golden.name.starts_with("spellings/") {
        golden.request.body.to_vec()
    } else {
        last_document.map_or(body, Into::into)
    })
}

/// The input is tried as a whole form, and as the file inside a good one.
pub(super) fn multipart(input: &[u8]) -> anyhow::Result<()> {
    let sent = forwarded(input)?;
    let at = memchr::memmem::find_iter(&sent, OUR_FIELD)
        .find(|&at| [&sent[..at], &sent[at + OUR_FIELD.len()..]].concat() == input);
    ensure!(sent == input || at.is_some(), "the form gained more than our field");

    let head = "--b\r\nContent-Disposition: form-data; name=\"stream\"\r\n\r\ntrue\r\n--b\r\n\
        Content-Disposition: form-data; name=\"file\"; filename=\"a\"\r\n\r\n";
    if memchr::memmem::find(input, b"--b").is_none() {
        let form = |added: &str| [head.as_bytes(), input, added.as_bytes(), CLOSE.as_bytes()].concat();
        ensure!(forwarded(&form(""))? == form(OUR_FIELD), "a good form did not gain our field at its end");
    }
    Ok(())
}

fn forwarded(form: &[u8]) -> anyhow::Result<Vec<u8>> {
    let host = Offline::with_needs(&json!({"engine": "vllm"}), &[])?;
    let request = Request::json("/v1/audio/transcriptions", form.to_vec());
    let request = request.header("content-type", "multipart/form-data; boundary=b");
    let relay = |cuts| host.relay(&request, &Response { status: 200, ..Response::default() }, Ending::Clean, cuts);
    let whole = relay(Cuts::Whole)?;
    for cuts in Cuts::for_fuzzing(form) {
        relay(cuts)?.same_as(&whole).with_context(|| format!("cut {cuts:?}"))?;
    }
    whole.engine_gets.context("the form was refused")
}

pub(super) fn multipart_seed(golden: &Golden) -> Option<Vec<u8>> {
    golden.request.path.contains("/audio/").then(|| golden.request.body.to_vec())
}
