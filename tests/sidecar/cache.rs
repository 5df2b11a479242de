//! The model of the prefix cache, as records show it. `tests/live/test_cache.py` holds it against real vLLM.

use serde_json::{Value, json};
use toktally_replay::{Engine, Identity, MODEL, Request, Script};
use toktally_testkit::wait_until;

use crate::rig::{CHAT, Rig, admin, assert_has};

/// A vLLM with blocks of 16 tokens, of which 10 stay cached.
fn vllm() -> Identity {
    let metrics = "vllm:cache_config_info{block_size=\"16\",engine=\"0\",num_gpu_blocks=\"12\"} 1.0\n".to_owned();
    Identity { metrics, ..Identity::vllm() }
}

fn start(config: &str) -> Rig {
    let rig = Rig::build(Engine::start_as(vllm()).unwrap(), |sidecar| sidecar.config(config));
    wait_until("the cache's size", || rig.sidecar.log().contains("modelling the prefix cache"));
    rig
}

fn ids(first: u32, count: u32) -> Vec<u32> {
    (first..first + count).collect()
}

/// Sends a request in one session, and gives its record.
fn exchange(rig: &Rig, path: &str, body: &Value, reply: Script) -> Value {
    let before = rig.sidecar.records().len();
    rig.engine.enqueue(reply);
    let mut body = body.clone();
    body["model"] = MODEL.into();
    let answer = rig.send(Request::json(path, body.to_string()).header("x-session-id", "one"));
    assert!(answer.status == 200 && !answer.text().contains("cached_tokens"), "{}", answer.text());
    rig.sidecar.wait_for_records(before + 1).remove(before)
}

/// The engine gives these ids and no cached count.
fn chat(rig: &Rig, body: &Value, prompt: &[u32], output: &[u32]) -> Value {
    let usage = json!({"prompt_tokens": prompt.len(), "completion_tokens": output.len()});
    let choice = json!({"index": 0, "token_ids": output, "finish_reason": "stop"});
    let reply = if body["stream"] == true {
        let first = json!({"choices": [{"index": 0, "delta": {}}], "prompt_token_ids": prompt});
        let (last, usage) = (json!({"choices": [choice]}), json!({"choices": [], "usage": usage}));
        Script::events().write(format!("data: {first}\n\ndata: {last}\n\ndata: {usage}\n\ndata: [DONE]\n\n"))
    } else {
        Script::json(200, json!({"choices": [choice], "prompt_token_ids": prompt, "usage": usage}).to_string())
    };
    exchange(rig, CHAT, body, reply)
}

fn messages(rig: &Rig, body: &Value, prompt_tokens: u64) -> Value {
    let reply = json!({"type": "message", "usage": {"input_tokens": prompt_tokens, "output_tokens": 1}});
    exchange(rig, "/v1/messages", body, Script::json(200, reply.to_string()))
}

fn conversation(texts: &[&str]) -> Value {
    let role = |place: usize| if place == 0 { "system" } else { ["assistant", "user"][place % 2] };
    let message = |(place, text): (usize, &&str)| json!({"role": role(place), "content": text});
    json!({"messages": Vec::from_iter(texts.iter().enumerate().map(message))})
}

#[test]
fn a_prompt_reuses_earlier_prompts_and_outputs_until_they_are_evicted() {
    for stream in [false, true] {
        let (rig, body) = (start(""), json!({"messages": [], "stream": stream}));
        assert_has(&chat(&rig, &body, &ids(5, 70), &ids(75, 31)), json!({"reusable_tokens": 0, "cached_tokens": 0}));
        // 70 + 31 - 1 tokens were computed, which is 6 blocks.
        let hit = json!({"reusable_tokens": 96, "cached_tokens": 96, "cached_source": "model"});
        assert_has(&chat(&rig, &body, &ids(5, 110), &[2]), hit);
        // These 7 blocks leave room for 3 of the 6.
        chat(&rig, &body, &ids(90_000, 113), &[2]);
        let evicted = json!({"reusable_tokens": 96, "cached_tokens": 48, "cache_curve": "0,48,96,96,96,96"});
        assert_has(&chat(&rig, &body, &ids(5, 110), &[2]), evicted);
        // A prompt's last token is always computed.
        assert_has(&chat(&rig, &body, &ids(5, 96), &[2]), json!({"reusable_tokens": 80}));
        let missed = format!(r#"toktally_cache_prompt_tokens_total{{api="chat",model="{MODEL}",part="missed"}} 48"#);
        assert!(admin(&rig.sidecar, "/metrics").1.contains(&missed));
    }
}

#[test]
fn salt_and_media_keep_the_same_ids_apart() {
    let image = |url: &str| json!({"messages": [{"role": "user", "content": [{"image_url": {"url": url}}]}]});
    let salted = |salt: Value| json!({"messages": [{"role": "user", "images": null}], "cache_salt": salt});
    let rig = start("");
    let bodies = [conversation(&[]), salted("a".into()), salted("b".into()), image("a"), image("b")];
    let reusable = |body: &Value| chat(&rig, body, &ids(5, 20), &[2])["reusable_tokens"].clone();
    assert_eq!(bodies.each_ref().map(reusable), [0; 5]);
    assert_eq!(bodies.each_ref().map(reusable), [16; 5]);
    assert_eq!(reusable(&salted(Value::Null)), 16);
}

#[test]
fn the_first_part_that_changed_is_named() {
    let rig = start("");
    let with_tools = |names: [&str; 2], texts: &[&str]| {
        let mut body = conversation(texts);
        body["tools"] = json!(names.map(|name| json!({"type": "function", "function": {"name": name}})));
        body
    };
    let turns = [
        (with_tools(["a", "b"], &["at 9", "q"]), ids(5, 40), Value::Null, Value::Null),
        (with_tools(["a", "b"], &["at 9", "q", "r", "s"]), ids(5, 70), "none".into(), 0.into()),
        (
            with_tools(["a", "b"], &["at 9", "q", "R", "s"]),
            [ids(5, 40), ids(500, 30)].concat(),
            "message 2".into(),
            32.into(),
        ),
        (with_tools(["a", "b"], &["at 10", "q", "R", "s"]), ids(1000, 70), "system".into(), 64.into()),
        (with_tools(["b", "a"], &["at 10", "q", "R", "s"]), ids(2000, 70), "tools".into(), 64.into()),
        (
            with_tools(["b", "a"], &["at 10", "q", "R", "s"]),
            [ids(2000, 50), ids(9, 20)].concat(),
            "template".into(),
            16.into(),
        ),
        (with_tools(["b", "a"], &["at 10", "Q", "R", "s"]), ids(3000, 70), "message 1".into(), 64.into()),
    ];
    for (body, prompt, change, lost) in turns {
        assert_has(&chat(&rig, &body, &prompt, &[2]), json!({"prompt_change": change, "lost_tokens": lost}));
    }
}

#[test]
fn moving_markers_and_side_requests_are_no_change_and_messages_gets_an_estimate() {
    let rig = start("");
    let marked = |text: &str| json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
    let system = |header: &str| json!([{"text": format!("x-anthropic-billing-header: {header}")}, {"text": "Code."}]);
    let long = "word ".repeat(700);
    let first = json!({
        "system": system("1"), "tools": [{"name": "a", "cache_control": {}}],
        "messages": [{"role": "user", "content": marked(&long)}],
    });
    let second = json!({
        "system": system("2"), "tools": [{"name": "a"}],
        "messages": [{"role": "user", "content": long}, {"role": "assistant", "content": marked("b")}],
    });
    let title = json!({"system": "Give a title.", "messages": [{"role": "user", "content": "c"}]});
    assert_has(&messages(&rig, &first, 100), json!({"prompt_change": null}));
    assert_has(&messages(&rig, &title, 20), json!({"prompt_change": null}));
    let estimate =
        json!({"prompt_change": "none", "cached_tokens": 96, "cached_source": "model", "reusable_tokens": null});
    assert_has(&messages(&rig, &second, 130), estimate);
}

#[test]
fn a_text_added_to_the_last_message_is_no_change_and_one_added_to_an_earlier_message_is() {
    let rig = start("");
    let user = |texts: &[&str]| json!({"role": "user", "content": Vec::from_iter(texts.iter().map(|text| json!({"text": text})))});
    let (opening, answer) = (user(&["a"]), json!({"role": "assistant", "content": "b"}));
    let turns = [
        (json!([opening, answer, user(&["c"])]), ids(5, 64), Value::Null),
        // The prompt's end moves, so its last block differs.
        (json!([opening, answer, user(&["c\n", "reminder"])]), [ids(5, 60), ids(900, 20)].concat(), "none".into()),
        (json!([opening, answer, user(&["c\n", "another"])]), ids(5, 80), "message 2".into()),
        (json!([user(&["a\n", "reminder"]), answer, user(&["c\n", "another"])]), ids(500, 80), "message 0".into()),
    ];
    for (messages, prompt, change) in turns {
        assert_has(&chat(&rig, &json!({"messages": messages}), &prompt, &[2]), json!({"prompt_change": change}));
    }
}

#[test]
fn another_engine_gets_changes_named_and_no_estimate_for_a_finished_request() {
    let rig = Rig::build(Engine::start_as(Identity::silent()).unwrap(), |sidecar| sidecar);
    messages(&rig, &json!({"system": "at 9", "messages": [{"content": "q"}]}), 100);
    let record = messages(&rig, &json!({"system": "at 10", "messages": [{"content": "q"}]}), 120);
    assert_has(&record, json!({"prompt_change": "system", "lost_tokens": 100, "cached_tokens": null}));
}

#[test]
fn a_limit_of_0_turns_the_model_off() {
    let rig = Rig::build(Engine::start_as(vllm()).unwrap(), |sidecar| sidecar.config("cache.index_bytes = 0"));
    let records = [(); 2].map(|()| chat(&rig, &conversation(&["a", "b"]), &ids(5, 40), &[2]));
    assert_has(&records[1], json!({"reusable_tokens": null, "prompt_change": null, "prefix": null}));
}

#[test]
fn a_trace_has_a_chained_hash_for_each_512_tokens_and_depends_on_the_key() {
    let prefix = |rig: &Rig, prompt: &[u32]| {
        let record = chat(rig, &conversation(&[]), prompt, &[2]);
        Vec::from_iter(record["prefix"].as_str().unwrap().split([':', ',']).map(str::to_owned))
    };
    let [one, same, other] = ["a", "a", "b"].map(|key| start(&format!("[cache]\ntrace = true\nkey = '{key}'")));
    let whole = prefix(&one, &ids(5, 1100));
    assert_eq!((whole.len(), &whole), (1 + 3, &prefix(&same, &ids(5, 1100))));
    assert_eq!(prefix(&one, &ids(5, 1024)), whole[..3]);
    assert_ne!(prefix(&one, &[ids(4, 512), ids(517, 512)].concat())[2], whole[2]);
    assert!(prefix(&other, &ids(5, 1100)).iter().all(|hash| !whole.contains(hash)));
}
