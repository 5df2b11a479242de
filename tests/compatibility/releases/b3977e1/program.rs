//! A program against the release's `toktally-core`, which names each public item with its type. Never edit it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use toktally_core::{
    Api, Counts, Discovery, Ending, Engine, Exchange, Findings, Finished, Meter, Outcome, Probe, Profile, Prompt,
    ReasoningSource, Record, Refusal, ResponsePlan, Settings, SettingsError, Start, TextToCount, Timestamps,
    TimingSource, Timings, TimingsStyle, Usage, UsageOptions, UsageSource, compute_timings, count_reasoning_tokens,
    make_usage, parser_names,
};

const CHAT: &str = "/v1/chat/completions";
const ZERO: Duration = Duration::ZERO;

/// Compiles only if each type has the bounds, and can be moved to and shared between threads.
macro_rules! implements {
    ($($($kind:ty),+ => [$($bounds:tt)+];)+) => {$(
        const _: () = {
            const fn check<T: $($bounds)+ + Debug + Send + Sync + Unpin>() {}
            $(check::<$kind>();)+
        };
    )+};
}

implements! {
    Discovery, Exchange => [Sized];
    Meter => [Clone];
    Start => [Copy];
    Prompt<'static> => [Copy + Default];
    Settings => [Clone + Default + schemars::JsonSchema];
    SettingsError => [Clone + Eq + std::error::Error];
    Probe, Profile, Refusal => [Clone + Eq];
    Findings, TextToCount => [Clone + Default + Eq];
    Finished => [Clone + PartialEq];
    Ending => [Copy + Eq];
    Counts, Engine, ResponsePlan, Timestamps, UsageOptions => [Copy + Default + Eq];
    TimingsStyle => [Copy + Default + Eq + DeserializeOwned + schemars::JsonSchema];
    Engine => [schemars::JsonSchema];
    Timings => [Copy + Default + PartialEq + Serialize];
    Usage => [Copy + Eq + Serialize];
    Record => [Clone + Default + PartialEq + Serialize + DeserializeOwned];
    Api, Outcome, ReasoningSource, TimingSource, UsageSource => [Copy + Default + Ord + Hash + Serialize + DeserializeOwned];
}

fn begin(meter: &Meter, request: &str) -> (Exchange, Vec<u8>) {
    let header = |name: &str| (name == "x-request-id").then_some(Cow::Borrowed("r-1"));
    let begun: Option<Exchange> =
        meter.begin(Start::new(ZERO, Duration::from_secs(86_400), 7_u128), "POST", CHAT, header);
    let (mut exchange, mut to_engine) = (begun.unwrap(), Vec::new());
    let () = exchange.request_bytes(request.as_bytes(), &mut to_engine);
    let () = exchange.request_end(&mut to_engine);
    let () = exchange.request_sent(ZERO);
    (exchange, to_engine)
}

fn head(exchange: &mut Exchange, content_type: &str) -> ResponsePlan {
    exchange.response_head(ZERO, 200_u16, |name: &str| (name == "content-type").then_some(Cow::Borrowed(content_type)))
}

#[test]
fn a_proxy_discovers_an_engine_and_meters_a_stream() {
    let meter = Meter::new(Settings::default()).with_restream(false);
    let mut discovery: Discovery = meter.discovery(None::<&str>);
    while let Some(Probe { method, path, body, .. }) = discovery.probe() {
        let (_, path, body): (&'static str, &'static str, Option<String>) = (method, path, body);
        let prompt = body.map(|body| serde_json::from_str::<Value>(&body).unwrap()["prompt"].take());
        let (status, answer): (u16, Value) = match (path, prompt.as_ref().and_then(Value::as_str)) {
            ("/version", _) => (200, json!({"version": "0.32.0"})),
            ("/v1/models", _) => (200, json!({"data": [{"id": "m", "owned_by": "vllm", "root": "org/m"}]})),
            ("/tokenize", Some(text @ "<think>")) => (200, json!({"tokens": [8], "token_strs": [text]})),
            ("/tokenize", Some(text @ "</think>")) => (200, json!({"tokens": [9], "token_strs": [text]})),
            ("/tokenize", _) => (200, json!({"tokens": [1, 2, 3], "token_strs": ["a", "b", "c"]})),
            _ => (404, json!({"detail": "Not Found"})),
        };
        let () = discovery.answer(status, answer.to_string().as_bytes());
    }
    let findings: Findings = discovery.finish();
    assert_eq!((findings.engine(), findings.version()), (Engine::Vllm, Some("0.32.0")));
    assert_eq!((findings.models().collect::<Vec<&str>>(), findings.model_root("m")), (vec!["m"], Some("org/m")));
    let meter: Meter = meter.with_findings(&findings);
    let Profile { engine, parser, counts_ids, token_ids, .. } = meter.profile(Some("m"));
    let (parser, token_ids): (String, BTreeMap<String, Vec<u32>>) = (parser, token_ids);
    assert_eq!((engine, &*parser, counts_ids, &token_ids["</think>"]), (Engine::Vllm, "auto", true, &vec![9]));

    let request = r#"{"model":"m","stream":true,"stream_options":{"include_usage":true}}"#;
    let (mut exchange, to_engine) = begin(&meter, request);
    assert!(exchange.rewrites_request() && String::from_utf8(to_engine).unwrap().contains("return_token_ids"));
    assert_eq!((exchange.model(), exchange.api(), exchange.is_stream()), (Some("m"), Api::Chat, true));
    let ResponsePlan { rewrites, decodes, assembles, .. } = head(&mut exchange, "text/event-stream");
    assert_eq!((rewrites, decodes, assembles, exchange.status()), (true, false, false, Some(200_u16)));
    let mut to_client = Vec::new();
    for (ms, data) in [
        (10, r#"{"choices":[{"index":0,"delta":{"reasoning":"a"},"token_ids":[8,5]}],"prompt_token_ids":[1,2,3]}"#),
        (40, r#"{"choices":[{"index":0,"delta":{"content":"b"},"finish_reason":"stop","token_ids":[9,6]}]}"#),
        (40, r#"{"choices":[],"usage":{"prompt_tokens":3,"completion_tokens":4,"total_tokens":7}}"#),
        (40, "[DONE]"),
    ] {
        let () =
            exchange.response_bytes(Duration::from_millis(ms), format!("data: {data}\n\n").as_bytes(), &mut to_client);
    }
    assert_eq!((exchange.token_events(), exchange.is_answered()), (2_u64, true));
    let () = exchange.response_end(Duration::from_millis(50), &mut to_client);
    assert!(String::from_utf8(to_client).unwrap().contains(r#""reasoning_tokens":1"#));
    let _: Option<String> = exchange.server_timing();

    let Finished { record, disagreed, .. } = exchange.finish(Duration::from_millis(50), Ending::Clean).unwrap();
    let _: (bool, &String, &String, &Option<String>) = (disagreed, &record.id, &record.time, &record.tenant);
    assert_eq!((record.v, Record::VERSION, &record.time[..10]), (1_u32, 1_u32, "1970-01-02"));
    let texts: [&Option<String>; 3] = [&record.request_id, &record.model, &record.skipped];
    assert_eq!(texts.map(Option::as_deref), [Some("r-1"), Some("m"), None]);
    assert_eq!((record.api, record.stream, record.status), (Api::Chat, true, Some(200_u16)));
    let counts = [record.prompt_tokens, record.cached_tokens, record.completion_tokens, record.reasoning_tokens];
    assert_eq!((counts, record.total_tokens()), ([Some(3_u64), None, Some(4), Some(1)], Some(7_u64)));
    assert_eq!((record.outcome, record.usage_source), (Outcome::Completed, UsageSource::Engine));
    assert_eq!((record.reasoning_source, record.timing_source), (ReasoningSource::TokenIds, TimingSource::Proxy));
    let times = [record.prompt_ms, record.predicted_ms, record.ttft_ms, record.tpot_ms, record.duration_ms];
    assert_eq!(times, [10.0_f64, 30.0, 10.0, 10.0, 50.0].map(Some));
    assert_eq!([record.queue_ms, record.audio_seconds], [None::<f64>; 2]);
}

#[test]
fn a_proxy_counts_text_with_its_own_tokenizer() {
    let encode: &dyn Fn(&str) -> Vec<u32> = &|text| text.bytes().map(u32::from).collect();
    let meter = Meter::new(Settings::from_json(r#"{"engine": "generic"}"#).unwrap()).with_tokenizer(None, encode);
    let ((mut exchange, _), mut out) = (begin(&meter, "{}"), Vec::new());
    head(&mut exchange, "application/json");
    let body = r#"{"choices":[{"message":{"reasoning":"abc","content":"d"}}],"usage":{"prompt_tokens":1,"completion_tokens":6}}"#;
    exchange.response_bytes(ZERO, body.as_bytes(), &mut out);
    exchange.response_end(ZERO, &mut out);
    let TextToCount { reasoning, answer, .. } = exchange.text_to_count().unwrap();
    let (reasoning, _): (String, String) = (reasoning, answer);
    assert_eq!(reasoning, "abc");
    let () = exchange.counted(ZERO, 3_u64, 1_u64, &mut out);
    let _: Option<TextToCount> = exchange.unfinished_text();
    let early: Option<Finished> = exchange.finish_early(ZERO);
    assert_eq!(early.unwrap().record.reasoning_tokens, Some(3));
    assert!(exchange.finish(ZERO, Ending::Clean).is_none());
}

#[test]
fn a_proxy_refuses_and_gives_up() {
    let meter = Meter::new(Settings::from_json(r#"{"strict": true}"#).unwrap());
    let Refusal { status, body, .. } = begin(&meter, "not JSON").0.refusal().unwrap();
    let (status, body): (u16, String) = (status, body);
    assert!((400..500).contains(&status) && body.contains("error"));
    for (ending, outcome) in [(Ending::ClientLeft, Outcome::Aborted), (Ending::Broken, Outcome::Failed)] {
        assert_eq!(begin(&meter, "{}").0.finish(ZERO, ending).unwrap().record.outcome, outcome);
    }
}

#[test]
fn a_host_reads_its_settings() {
    let document = json!({"models": {"m": {"engine": "generic"}}, "limits": {"label_values": 7}, "own": 1});
    let (settings, own): (Settings, Map<String, Value>) = Settings::split(document, &["own"]).unwrap();
    assert_eq!((settings.label_values(), settings.model_names().collect::<Vec<&str>>()), (7_usize, vec!["m"]));
    assert_eq!((&own["own"], Engine::default()), (&json!(1), Engine::Auto));
    assert_eq!(Meter::new(settings).profile(Some("m")).engine, Engine::Generic);
    let error: SettingsError = Settings::from_json(r#"{"strict": 3}"#).unwrap_err();
    assert_eq!(error.key(), "strict");
}

#[test]
fn the_three_rules_are_plain_functions() {
    let ids = BTreeMap::from([("<think>".to_owned(), vec![8_u32]), ("</think>".to_owned(), vec![9])]);
    let prompt: Prompt<'_> = Prompt::new(&[1_u32, 8]).continue_final_message(false).thinking(Some(true));
    let count: Result<Option<u64>, SettingsError> = count_reasoning_tokens("qwen3", &ids, &prompt, &[5_u32, 6, 9, 7]);
    assert_eq!(count, Ok(Some(2)));

    let counts: Counts = Counts::new(10_u64, 4_u64).cached(Some(8_u64)).reasoning(Some(2_u64));
    let usage: Usage = make_usage(counts, UsageOptions::default().stream(true).prompt_tokens_details(true));
    assert_eq!([usage.prompt_tokens, usage.completion_tokens, usage.total_tokens], [10_u64, 4, 14]);
    assert_eq!([usage.cached_tokens(), usage.reasoning_tokens()], [Some(8_u64), Some(2)]);

    let at = |ms| Some(Duration::from_millis(ms));
    let times = Timestamps { scheduled: at(0), first_token: at(100), last_token: at(300) };
    let timings: Timings = compute_timings(times, counts, TimingsStyle::Totals).unwrap();
    assert_eq!((timings.prompt_n, timings.predicted_n, timings.cache_n), (10_u64, 4_u64, 8_i64));
    assert_eq!([timings.prompt_ms, timings.prompt_per_second], [100.0_f64; 2]);
    assert_eq!([timings.predicted_ms, timings.predicted_per_second], [200.0_f64, 20.0]);
    assert_eq!([timings.prompt_per_token_ms, timings.predicted_per_token_ms], [None::<f64>; 2]);
    assert_eq!([timings.draft_n, timings.draft_n_accepted], [None::<u64>; 2]);
    assert_eq!(compute_timings(times, counts, TimingsStyle::LlamaCpp).unwrap().prompt_n, 2);
    assert_eq!(compute_timings(times, counts, TimingsStyle::Off), None);
}

#[test]
fn words_and_parser_names_keep_their_spelling() {
    macro_rules! words {
        ($kind:ident: $($variant:ident $word:literal),+) => {$(
            let word: &'static str = $kind::$variant.as_str();
            assert_eq!((word, $kind::from_word($word)), ($word, Some($kind::$variant)));
            assert_eq!(json!($kind::$variant), $word);
        )+};
    }
    words!(Api: Chat "chat", Completions "completions", Responses "responses", Messages "messages");
    words!(Api: Transcription "transcription", Translation "translation", Embeddings "embeddings");
    words!(Api: Pooling "pooling", Classify "classify", Score "score", Rerank "rerank");
    words!(Outcome: Completed "completed", Aborted "aborted", Failed "failed");
    words!(UsageSource: Engine "engine", TokenIds "token_ids", Estimate "estimate", None "none");
    words!(ReasoningSource: TokenIds "token_ids", Engine "engine", Tokenizer "tokenizer", None "none");
    words!(TimingSource: Engine "engine", Proxy "proxy", None "none");

    let known: Vec<&'static str> = parser_names().collect();
    let released = "auto beam cohere_command3 cohere_command4 deepseek_r1 deepseek_v3 deepseek_v4 deepseek_v41 ernie45 \
        gemma4 glm45 glm47 granite granite_thinking_parser hf holo2 hunyuan_a13b hy_v3 hy_v4 inkling \
        k2_horizon kimi_k2 kimi_k3 ling3 mimo minicpmv minimax_m2 minimax_m2_append_think minimax_m3 \
        mistral muse muse_glimmer musespark nemotron_v3 olmo3 openai_gptoss plamo3 poolside_v1 qwen3 \
        ripple seed_oss step3 step3p5 step5 zaya";
    for name in released.split(' ') {
        assert!(known.contains(&name), "{name}");
    }
}
