"""Chat streams and bodies that the corpus lacks: early ends, forced usage, odd framing and odd numbers."""

from typing import Any

from chunks import (
    BARE_REQUEST,
    REQUEST,
    THOUGHT,
    WHOLE_REQUEST,
    A,
    B,
    C,
    body,
    chunk,
    claims,
    hits,
    role,
    say,
    stream,
    tokens,
    usage_chunk,
)
from contract import END, ESTIMATE, START, Truth, case, paced, timings
from wire import CHAT, DONE, TEXT, WHOLE, Json, Timed, dump, event, golden, respond, usage

FINGERPRINT = {"system_fingerprint": "vllm-0.32.0"}
METRICS = {"time_to_first_token_ms": 40.0, "generation_time_ms": 80.0, "queue_time_ms": 7.0, "mean_itl_ms": 20.0}
EXACT = Truth(4, 5, 2)


def add(
    name: str, about: str, request: Json, answer: list[Timed] | Json, truth: Truth, *rest: str, **more: Any
) -> Json:
    return case(f"streams/{name}", about, request, answer, truth, *rest, **more)


_all = [role(), *tokens(THOUGHT)]
add(
    "client-leaves-mid-thought",
    "The ids seen so far are recorded.",
    REQUEST,
    paced(*_all[:4], done=False),
    Truth(4, 3, 2, usage_source="token_ids", outcome="aborted"),
    ending="client_leaves",
)
add(
    "client-leaves-before-usage",
    "A client that leaves just before the usage chunk pays for all of it.",
    REQUEST,
    paced(*_all, done=False),
    Truth(4, 5, 2, usage_source="token_ids", outcome="aborted"),
    ending="client_leaves",
)
add(
    "client-leaves-after-done",
    "A client that has the whole answer has completed.",
    REQUEST,
    stream(),
    EXACT,
    ending="client_leaves",
)
add(
    "broken-while-finish-waits",
    "The finish chunk that waits for the usage is not lost when the stream breaks.",
    BARE_REQUEST,
    paced(*_all, done=False),
    Truth(4, 5, 2, usage_source="token_ids", outcome="failed"),
    ending="broken",
)
add(
    "error-first",
    "An error can be the very first event.",
    REQUEST,
    paced('data: {"error": {"message": "x", "code": 400}}\n\n'),
    Truth(None, None, usage_source="none", outcome="failed"),
)
add(
    "several-ids-in-a-chunk",
    "Speculative decoding puts markers and text in one chunk.",
    REQUEST,
    paced(
        role(),
        chunk({"reasoning": "a"}, [START, A]),
        chunk({"reasoning": "b", "content": "c"}, [B, END, C], "stop"),
        usage_chunk(4, 5),
    ),
    EXACT,
)
add(
    "second-end-marker",
    "A later end marker is part of the answer.",
    REQUEST,
    stream([START, A, END, B, END, C]),
    Truth(4, 6, 1),
)
add(
    "ids-do-not-add-up",
    "Ids that miss tokens give way to the engine's count.",
    REQUEST,
    paced(*_all, usage_chunk(4, 9, **claims(6))),
    Truth(4, 9, 6, "engine"),
)
add(
    "marker-in-an-earlier-turn",
    "Only the prompt's last three ids can open a thought.",
    REQUEST | {"chat_template_kwargs": {"enable_thinking": False}},
    stream([A, B], [START, 1, 2, 3]),
    Truth(4, 2, 0),
)
add(
    "continued-open-thought",
    "Under `continue_final_message` the last marker counts, wherever it is.",
    REQUEST | {"continue_final_message": True, "chat_template_kwargs": {"enable_thinking": False}},
    stream([A, END, C], [START, 1, 2, 3, 4], thinking=True),
    Truth(5, 3, 1),
)
add(
    "continued-answer",
    "Under `continue_final_message` a closed thought stays closed.",
    REQUEST | {"continue_final_message": True},
    stream([A, B], [START, END, 1, 2, 3, 4]),
    Truth(6, 2, 0),
)
add(
    "effort-none",
    "`reasoning_effort` of none switches thinking off.",
    REQUEST | {"reasoning_effort": "none"},
    stream([A, B]),
    Truth(4, 2, 0),
)
add(
    "no-parser-stream",
    "Without a parser there is no count, but ids still meter an unfinished stream.",
    REQUEST,
    stream(),
    Truth(4, 5),
    "no-parser",
)
add(
    "no-parser-whole",
    "Without a parser a whole request needs no ids.",
    WHOLE_REQUEST,
    body(usage(4, 5)),
    Truth(4, 5),
    "no-parser",
)
add(
    "other-details-stay",
    "The engine's other details stay.",
    WHOLE_REQUEST,
    body(usage(4, 5, completion_tokens_details={"audio_tokens": 1, "reasoning_tokens": 0, "x": [1]}), THOUGHT),
    EXACT,
)
add(
    "fingerprint-moves-to-last-finish",
    "With two choices, only the last finish chunk gets the fingerprint back.",
    BARE_REQUEST | {"n": 2},
    paced(role(), role(index=1), *tokens(THOUGHT), *tokens(THOUGHT, index=1), usage_chunk(4, 10) | FINGERPRINT),
    Truth(4, 10, 4),
)
_forced = [doc | {"usage": usage(4, count)} for count, doc in enumerate(_all)]
add(
    "forced-usage",
    "Usage that the engine forces on every chunk stays, with its final chunk.",
    BARE_REQUEST,
    paced(*_forced, usage_chunk(4, 5)),
    EXACT,
)
add(
    "unknown-events",
    "Unknown events, fields and data pass unchanged.",
    REQUEST,
    paced(
        "retry: 5\n\n", "event: ping\ndata: {}\n\n", *_all[:3], "\n", "id: 7\n: note\n\n", *_all[3:], usage_chunk(4, 5)
    ),
    EXACT,
)
add(
    "text-looks-like-accounting",
    "Text that looks like ids, usage or the end is only text.",
    REQUEST,
    paced(
        *_all[:5],
        chunk({"content": '"token_ids":[1]}]}\n\ndata: [DONE]\n\n"usage":{}\u2028\u2029\x85\\'}, [C], "stop"),
        usage_chunk(4, 5),
    ),
    EXACT,
)
add(
    "text-completion-leaves",
    "An abandoned text completion is metered by its ids, and has no reasoning count.",
    {"model": "m", "prompt": "a", "stream": True},
    paced(
        {
            "choices": [
                {"index": 0, "text": "a", "finish_reason": None, "prompt_token_ids": [1, 2], "token_ids": [START, A]}
            ]
        },
        done=False,
    ),
    Truth(2, 2, usage_source="token_ids", outcome="aborted"),
    "vllm",
    TEXT,
    ending="client_leaves",
)
add(
    "two-choices-leave",
    "Each role chunk repeats the prompt, which counts once.",
    REQUEST | {"n": 2},
    paced(
        role(), role(index=1), *tokens(THOUGHT[:2], finish=None), *tokens(THOUGHT[:3], finish=None, index=1), done=False
    ),
    Truth(4, 5, 3, usage_source="token_ids", outcome="aborted"),
    ending="client_leaves",
)

_ids = {"repeat": "12345,", "times": 204_799}
_huge = add(
    "long-prompt",
    "A prompt of 204,800 tokens echoes its ids in one event of over 1 MB.",
    REQUEST,
    paced(role([7]), *_all[1:], usage_chunk(204_800, 5)),
    Truth(204_800, 5, 2),
)
_before, _after = event(role([7])).split("[7]")
_huge["response"]["reads"][0][1] = [_before, "[", _ids, "7]", _after]
_huge["client_gets"]["edits"][0] = [["[", _ids, "7]"], "null"]

add(
    "llama-style-usage-not-asked",
    "In the llama.cpp style the finish chunk gets `timings` when there is no usage chunk.",
    BARE_REQUEST,
    paced(*_all, usage_chunk(4, 5, **hits(3)) | FINGERPRINT),
    Truth(4, 5, 2, cached=3),
    "llama-style",
)
add(
    "llama-style-one-token",
    "One token has no rate.",
    REQUEST,
    stream([START], **hits(0)),
    Truth(4, 1, 0, cached=0),
    "llama-style",
)
add(
    "llama-style-with-metrics",
    "llama-swap would subtract the cache twice, so `time_to_first_token_ms` goes.",
    REQUEST,
    paced(*_all, usage_chunk(4, 5, **hits(3)) | {"metrics": METRICS}),
    Truth(4, 5, 2, cached=3),
    "llama-style",
)
add(
    "llama-style-whole",
    "A whole body in the llama.cpp style.",
    WHOLE_REQUEST,
    body(usage(4, 5, **hits(3)), THOUGHT, metrics=METRICS),
    Truth(4, 5, 2, cached=3),
    "llama-style",
)
add(
    "metrics-without-times",
    "`metrics` may hold no times, which leaves our clock.",
    REQUEST,
    paced(*_all, usage_chunk(4, 5) | {"metrics": {"speculative_decoding": {"num_draft_tokens": 3}}}),
    EXACT,
)

_asks = REQUEST | {"timings_per_token": True}
_events = paced(role(), chunk({"content": "a"}, [END, A]), chunk({"content": "b"}, [B], "stop"), usage_chunk(4, 3))
_running = [dump(timings(Truth(4, count), 100, ms)) for count, ms in ((2, 10), (3, 20))]
_file = add(
    "timings-per-token",
    "A client that asks gets running `timings` on each token's chunk.",
    _asks,
    _events,
    Truth(4, 3, 0),
)
_file["client_gets"]["edits"][1:3] = [
    [f"{ids}}}]}}", f'null}}],"timings":{running}}}']
    for ids, running in zip((dump([END, A]), dump([B])), _running, strict=True)
]


def unreadable(name: str, about: str, response: Json, **record: Any) -> None:
    prompt, source = (ESTIMATE, "estimate") if response["status"] == 200 else (None, "none")
    golden(
        f"streams/{name}",
        about,
        "generic",
        CHAT,
        dump(WHOLE_REQUEST),
        response=response,
        record={"prompt_tokens": prompt, "completion_tokens": None, "usage_source": source} | record,
    )


unreadable(
    "garbage-body",
    "A body that is no JSON passes whole.",
    respond([(5, '{"choices":[}<html>')], WHOLE),
    skipped="unreadable_response",
)
unreadable(
    "truncated-body",
    "A body that stops early passes whole.",
    respond([(5, '{"choices":[{"message":{"content":"a')], WHOLE),
    completion_tokens=1,
    skipped="unreadable_response",
)
unreadable(
    "no-usage", "A body without usage passes whole.", respond([(5, '{"choices":[]}')], WHOLE), skipped="no_usage"
)
unreadable(
    "unknown-encoding",
    "A body in an encoding that we cannot read passes whole.",
    respond([(5, {"base64": "CwKAe30KAw=="})], WHOLE | {"content-encoding": "compress"}),
    skipped="encoded_response",
)
unreadable(
    "error-page",
    "A gateway's error page passes whole.",
    respond([(5, "<h1>Bad gateway</h1>")], {"content-type": "text/html"}, 502),
    outcome="failed",
    status=502,
)
for _name, _count in {"negative": "-5", "huge": "1e400", "too-long": "9" * 30, "text": '"many"'}.items():
    _usage = f'{{"choices":[],"usage":{{"prompt_tokens":{_count},"completion_tokens":{_count}}}}}'
    unreadable(f"absurd-count-{_name}", "A count that is no count is unknown.", respond([(5, _usage)], WHOLE))
golden(
    "streams/garbage-event",
    "An event that is no JSON passes, and the rest is counted.",
    "generic",
    CHAT,
    dump(BARE_REQUEST),
    engine_gets=dump(REQUEST),
    response=respond(
        [(5, 'data: {"choices":[{]\n\n'), (9, event(say("a", "stop"))), (9, event(usage_chunk(4, 1))), (9, DONE)]
    ),
    client_gets={"edits": [[event(usage_chunk(4, 1)), ""]]},
    record={"prompt_tokens": 4, "completion_tokens": 1},
)
for _name, _body in {
    "garbage": '{"model":"m","stream":tru}',
    "truncated": '{"model":"m","stream":true',
    "list": "[1]",
    "empty": "",
}.items():
    golden(
        f"streams/{_name}-request",
        "A request that is no JSON object reaches the engine as it was sent.",
        "vllm",
        CHAT,
        _body,
        response=respond([(5, '{"error":{"message":"bad","code":400}}')], WHOLE, 400),
        record={"outcome": "failed", "status": 400},
    )
add(
    "ends-cleanly-mid-answer",
    "A stream that stops with no finish and no [DONE] has failed, although its HTTP body ended.",
    REQUEST,
    paced(*_all[:4], done=False),
    Truth(4, 3, 2, usage_source="token_ids", outcome="failed"),
)
add(
    "hidden-reasoning-client-leaves",
    "With ids suppressed, an abandoned stream still has its exact prompt, and is labelled an estimate.",
    REQUEST | {"include_reasoning": False},
    paced(role(), say("a"), say("b"), done=False),
    Truth(4, 2, usage_source="estimate", outcome="aborted"),
    ending="client_leaves",
)
add(
    "tokens-a-second",
    "`tpot_ms` is first to last token over the gaps between tokens.",
    REQUEST,
    stream(),
    EXACT,
    record={"tpot_ms": 12.5},
)
add(
    "hidden-reasoning-leaves-at-once",
    "No ids so far is no reasoning count, since the engine withholds them.",
    REQUEST | {"include_reasoning": False},
    paced(role(), done=False),
    Truth(4, 0, usage_source="estimate", outcome="aborted"),
    ending="client_leaves",
)
add(
    "usage-never-comes",
    "A stream that completes with no usage is estimated, and its record says that it was not counted.",
    REQUEST,
    paced(say("a"), say("b", "stop")),
    Truth(ESTIMATE, 2, usage_source="estimate"),
    "generic",
    record={"skipped": "no_usage"},
)
_error = {"error": {"message": "x", "code": 500}, "usage": usage(4, 1)}
golden(
    "streams/error-with-usage",
    "An error that has a usage is not the usage chunk that we asked for.",
    "generic",
    CHAT,
    dump(BARE_REQUEST),
    engine_gets=dump(REQUEST),
    response=respond([(5, event(say("a"))), (9, event(_error)), (9, DONE)]),
    record={"outcome": "failed", "prompt_tokens": 4, "completion_tokens": 1},
)
add(
    "chat-ignores-nested-effort",
    "Only Responses reads `reasoning.effort`, so on chat it does not switch thinking off.",
    REQUEST | {"reasoning": {"effort": "none"}},
    stream([A, B, END, C], thinking=True),
    Truth(4, 4, 2),
)


def _text(index: int, text: str, finish: str | None = None, **more: Any) -> Json:
    return {"choices": [{"index": index, "text": text, "finish_reason": finish, **more}]}


add(
    "prompts-beside-null-embeds",
    "A null `prompt_embeds` does not hide that a second prompt is still unanswered.",
    {"model": "m", "prompt": ["a", "b"], "prompt_embeds": None, "stream": True},
    paced(_text(0, "c", "stop", prompt_token_ids=[1], token_ids=[A]), done=False),
    Truth(1, 1, usage_source="token_ids", outcome="failed"),
    "vllm",
    TEXT,
)
add(
    "echo-is-not-output",
    "The echo of the prompt is no part of an abandoned stream's estimate.",
    {"model": "m", "prompt": "one two three", "echo": True, "stream": True},
    paced(_text(0, "one two three four"), _text(0, " five"), done=False),
    Truth(ESTIMATE, 2, usage_source="estimate", outcome="aborted"),
    "generic",
    TEXT,
    needs=["tokenizer"],
    ending="client_leaves",
)
