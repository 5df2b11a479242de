//! The fuzz targets' properties, on seeded mutations of the golden files.

use std::time::Duration;

use fastrand::Rng;
use toktally_replay::{
    Cuts, Ending, Golden, Offline, Read, Request, Response, Synthetic,
    fuzzing::{self, Target, WORDS},
};

fn holds(target: Target, mutations: u64) {
    let seeds = target.seeds(&Golden::all().unwrap());
    assert!(seeds.len() >= 8, "{} has too few seeds", target.name);
    let mutated = (0..mutations).map(|number| mutate(&seeds, &mut Rng::with_seed(number)));
    let breach = |input: Vec<u8>| Some(format!("{:#}\ninput: {}", (target.check)(&input).err()?, input.escape_ascii()));
    let mut breaches: Vec<_> = seeds.iter().cloned().chain(mutated).filter_map(breach).collect();
    breaches.sort_by_key(String::len);
    assert!(
        breaches.is_empty(),
        "{} breaches; the shortest:\n\n{}",
        breaches.len(),
        breaches[..breaches.len().min(12)].join("\n\n")
    );
}

fn mutate(seeds: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut input = random.choice(seeds).unwrap().clone();
    for _ in 0..random.usize(1..4) {
        let mut start = random.usize(0..=input.len());
        // Most changes go just after punctuation, where they have a chance to leave the JSON valid.
        if random.u8(0..4) > 0 {
            start += input[start..].iter().position(|byte| b"{[,:\n".contains(byte)).map_or(0, |at| at + 1);
        }
        let end = input.len().min(start + random.usize(0..12));
        let other = random.choice(seeds).unwrap();
        let from = random.usize(0..=other.len());
        match random.u8(0..8) {
            0 => drop(input.drain(start..end)),
            1 => drop(input.splice(start..end, [random.u8(..)])),
            2 => drop(input.splice(start.., other[from..].iter().copied())),
            _ => drop(input.splice(start..start, random.choice(WORDS).unwrap().bytes())),
        }
    }
    input
}

#[test]
fn the_sse_framer_agrees_with_a_plain_reading_at_any_cut() {
    holds(fuzzing::SSE, 2000);
}

#[test]
fn the_json_scanner_agrees_with_serde_json_at_any_cut() {
    holds(fuzzing::JSON, 5000);
}

#[test]
fn a_form_gains_only_our_field_at_any_cut() {
    holds(fuzzing::MULTIPART, 1000);
}

#[test]
fn an_exchange_changes_only_our_fields_and_hides_our_ids_on_both_paths_at_any_cut() {
    holds(fuzzing::EXCHANGE, 3000);
}

#[test]
fn the_fast_path_gives_what_the_general_path_does_when_events_repeat_with_other_values() {
    holds(fuzzing::FAST_PATH, 1000);
}

#[test]
fn the_http_client_reads_a_response_the_same_at_any_cut() {
    holds(fuzzing::HTTP_CLIENT, 3000);
}

#[test]
fn a_callers_names_and_prompt_are_the_same_at_any_cut() {
    holds(fuzzing::CALLER, 500);
}

#[test]
fn settings_are_refused_or_can_price_any_record() {
    holds(fuzzing::SETTINGS, 1000);
}

#[test]
fn ids_stay_hidden_wherever_a_stale_content_length_ends() {
    let host = Offline::for_golden(&Golden::named("vllm-0.32-qwen3-metrics/basic-stream").unwrap()).unwrap();
    let answer = Synthetic { reasoning_tokens: 1, answer_tokens: 1, ..Synthetic::default() };
    for (request, content_type, body) in [
        (r#"{"messages":[],"stream":true}"#, "text/event-stream", answer.chat_events().concat()),
        (r#"{"messages":[]}"#, "application/json", answer.chat_body()),
    ] {
        let request = Request::json("/v1/chat/completions", request);
        for stated in 0..body.len() {
            let headers = [("content-type".into(), content_type.into()), ("content-length".into(), stated.to_string())];
            let read = |text: &str| Read { at: Duration::ZERO, bytes: text.to_owned().into() };
            let reads = vec![read(&body[..stated]), read(&body[stated..])];
            let response = Response { status: 200, headers: headers.into(), reads };
            let relayed = host.relay(&request, &response, Ending::Clean, Cuts::Whole).unwrap();
            let text = String::from_utf8(relayed.client_gets).unwrap();
            let is_hidden = text.contains(r#"token_ids":null"#) && !text.contains(r#"token_ids":["#);
            assert!(is_hidden && text.contains(r#""content":" fox""#), "content-length: {stated}\n{text}");
        }
    }
}
