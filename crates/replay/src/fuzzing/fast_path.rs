//! The fast path against the general one. The input is that of `exchange`. Its stream is lengthened with copies of its
//! own events in which some values are changed, so that templates are made, fitted and just missed.

use anyhow::Context;
use fastrand::Rng;
use toktally_core::internal::json_spans;

use super::exchange::{self, Case};
use crate::{Cuts, Ending, Golden, Offline};

/// A seed keeps about this much of a recorded stream.
const SEED_BYTES: usize = 2500;

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "1", "2", "3", "17", "300", "49152", "49153", "123456789", "4294967296", "2.0", "0.25", "-1", "1e3", "NaN", "01", "1.",
];
#[rustfmt::skip]
const STRINGS: &[&str] = &[
    r#""a""#, r#"" a text of more than thirty-two bytes""#, r#""""#, r#""\"""#, r#""\\""#, r#""\u00e9\n""#, r#""<think>""#,
    r#""stop""#, r#""12""#, "\"a\tb\"", "\"a\nb\"", "\"a\\\r\"", r#""a"#,
];
#[rustfmt::skip]
const LISTS: &[&str] = &[
    "[7]", "[49152]", "[49153]", "[1,22,333,49153,4444]", "[5, 6]", "[]", "[ 5]", "[5,]", "[1.0]", "[4294967296]", "[[5]]",
    r#"[{"index":1,"function":{"arguments":"{\"a"}}]"#, "[5,\ndata: 6]",
];
#[rustfmt::skip]
const OTHERS: &[&str] = &[
    "null", "true", "false", "{}", r#"{"a":[{},[],-0.5e-3,"]"]}"#, r#"{"a":}"#, r#"{"a":[}]"#, r#"{"content":"a"}"#,
    r#"{"reasoning":"a","reasoning_content":"a"}"#, r#"{"usage":{"prompt_tokens":1,"completion_tokens":2}}"#,
];

pub(super) fn seed(golden: &Golden) -> Option<Vec<u8>> {
    let input = exchange::seed(golden)?;
    let case = Case::read(&input).filter(|case| case.content_type() != "application/json")?;
    let (set_up, events) = (&input[..input.len() - case.answered.len()], events(&case));
    let (most, last) = events.split_at(events.len().saturating_sub(2));
    let kept = most.iter().step_by(case.answered.len() / SEED_BYTES + 1).chain(last);
    Some(set_up.iter().chain(kept.copied().flatten()).copied().collect())
}

pub(super) fn check(input: &[u8]) -> anyhow::Result<()> {
    let Some(case) = Case::read(input) else { return Ok(()) };
    // From the input alone, so that a finding repeats.
    let mut random = Rng::with_seed(input.iter().fold(0, |seed, &byte| seed.rotate_left(5) ^ u64::from(byte)));
    let (mut stream, mut earlier) = (Vec::new(), Vec::new());
    for event in events(&case) {
        stream.extend(event);
        earlier.push(event.to_vec());
        // Most copies are of the latest event or copy, and so differ from a template in one value.
        for _ in 0..random.usize(2..7) {
            let back = if random.u8(..4) == 0 { random.usize(..earlier.len().min(8)) } else { 0 };
            earlier.push(changed(&earlier[earlier.len() - 1 - back], &mut random));
            stream.extend(&earlier[earlier.len() - 1]);
            if random.bool() {
                earlier.pop();
            }
        }
    }
    let stopped = &stream[..random.usize(..=stream.len())];
    let early_ending = *random.choice(&[Ending::Clean, Ending::ClientLeaves, Ending::Broken]).context("no ending")?;
    for (body, ending, cuts) in
        [(&stream[..], case.ending, Cuts::Whole), (stopped, early_ending, Cuts::Random(random.u64(..)))]
    {
        let response = case.response(body)?;
        let relay = |host: Offline| host.relay(&case.request, &response, ending, cuts);
        let (fast, general) = (relay(case.host()?)?, relay(case.host()?.without_fast_path())?);
        fast.same_as(&general).with_context(|| format!("{ending:?}, cut {cuts:?}, after:\n{}", body.escape_ascii()))?;
    }
    Ok(())
}

fn events<'a>(case: &Case<'a>) -> Vec<&'a [u8]> {
    let is_ndjson = case.content_type() == "application/x-ndjson";
    let (mut events, mut start, mut end) = (Vec::new(), 0, 0);
    for line in case.answered.split_inclusive(|byte| *byte == b'\n') {
        end += line.len();
        if is_ndjson || line.trim_ascii().is_empty() || end == case.answered.len() {
            events.push(&case.answered[std::mem::replace(&mut start, end)..end]);
        }
    }
    events
}

/// The event with another value in place of one, mostly of the same kind.
fn changed(event: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut change = || {
        let (start, end) = (memchr::memchr(b'{', event)?, memchr::memrchr(b'}', event)?);
        let mut spans = json_spans(&[event.get(start..=end)?])?;
        spans.pop();
        let span = random.choice(&spans)?;
        let (from, to) = (start + span.start as usize, start + span.end as usize);
        let values = match event[from] {
            _ if random.u8(..8) == 0 => random.choice([NUMBERS, STRINGS, LISTS, OTHERS])?,
            b'"' => STRINGS,
            b'[' => LISTS,
            b'-' | b'0'..=b'9' => NUMBERS,
            _ => OTHERS,
        };
        Some([&event[..from], random.choice(values)?.as_bytes(), &event[to..]].concat())
    };
    change().unwrap_or_else(|| event.to_vec())
}
