"""What a bill needs when a request goes wrong: prompts of requests that were left, odd paths, and who sent it."""

import hmac
import json

from chunks import (
    BARE_REQUEST,
    PROMPT,
    REQUEST,
    WHOLE_REQUEST,
    A,
    B,
    C,
    body,
    chunk,
    claims,
    role,
    say,
    stream,
    usage_chunk,
)
from contract import END, ESTIMATE, SETTINGS, START, Truth, case, paced, vllm
from wire import CHAT, WHOLE, Json, Number, dump, golden, named, respond, usage

SETTINGS["auto-parser"] = vllm("auto")
SETTINGS["strict-paths"] = vllm("qwen3") | {"strict": True}
SETTINGS["people"] = {
    "engine": "generic",
    "instance": "gpu-1",
    "tenant": {"from": ["body:metadata.team", "header:x-team"]},
    "user": {"from": ["body:user", "header:x-user"], "hash": True, "hash_key": "key"},
    "session": {"from": []},
    "tags": {"department": ["header:x-department", "body:metadata.department"]},
}

# The parser `auto`
_unmarked = [A, B, END, C]
case(
    "billing/auto-thought-without-start-marker-stream",
    "No marker opens the thought, but the engine delivers its text as reasoning, so `auto` counts it.",
    REQUEST,
    stream(_unmarked, thinking=True, **claims(2)),
    Truth(4, 4, 2),
    "auto-parser",
    record={"cut_in_thought": False, "finish_reason": "stop"},
)
case(
    "billing/auto-thought-without-start-marker-whole",
    "The same in a whole reply, which ends inside the thought.",
    WHOLE_REQUEST,
    body(usage(4, 2, **claims(2)), [A, B], {"content": None, "reasoning": "ab"}),
    Truth(4, 2, 2),
    "auto-parser",
    record={"cut_in_thought": True},
)
case(
    "billing/auto-answer-that-the-engine-counts-as-thought",
    "The prompt closed the thought and the text is delivered as the answer, so the engine's count is wrong.",
    REQUEST,
    stream([A, B], [1, START, END, 13], **claims(2)),
    Truth(4, 2, 0),
    "auto-parser",
)
case(
    "billing/auto-never-says-0-beside-a-thought",
    "The prompt closed the thought, yet the engine delivers one. Then the engine's count stands.",
    REQUEST,
    stream(_unmarked, [1, START, END, 13], thinking=True, **claims(2)),
    Truth(4, 4, 2, "engine"),
    "auto-parser",
)
case(
    "billing/auto-thought-ended-by-another-marker",
    "An answer follows the thought with none of our markers between, so the ids cannot split them.",
    WHOLE_REQUEST,
    body(usage(4, 3), [A, B, C], {"content": "c", "reasoning": "a"}),
    Truth(4, 3),
    "auto-parser",
)

_ask = {"model": "m", "input": "Hi", "stream": True, "store": False}
_ids = {"input_messages": [{"tokens": PROMPT}], "output_messages": [{"tokens": _unmarked}]}
_counts: Json = {"input_tokens": 4, "output_tokens": 4, "output_tokens_details": {"reasoning_tokens": 2}}
SETTINGS["auto-parser-untimed"] = vllm("auto") | {"timings": {"style": "off"}}
golden(
    "billing/auto-thought-without-start-marker-responses",
    "On Responses too, a thought that the engine delivers is counted without its start marker.",
    "auto-parser-untimed",
    "/v1/responses",
    dump(_ask),
    engine_gets=dump(_ask | {"enable_response_messages": True}),
    response=respond(
        [
            (100, named("response.reasoning_text.delta", delta="ab")),
            (110, named("response.output_text.delta", delta="c")),
            (
                120,
                named("response.completed", response={"id": "resp_1", "status": "completed", "usage": _counts} | _ids),
            ),
        ]
    ),
    client_gets={"edits": [[dump(ids), "null"] for ids in _ids.values()]},
    record=Truth(4, 4, 2).record(response_id="resp_1", finish_reason="stop", cut_in_thought=False),
)

_zero = {"input_tokens": 14, "output_tokens": 13, "output_tokens_details": {"reasoning_tokens": 0}}
_summary = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Red will do."}]}
for _name, _response in {
    "whole": respond([(100, dump({"output": [_summary], "usage": _zero}))], WHOLE),
    "stream": respond(
        [
            (100, named("response.reasoning_summary_text.delta", delta="Red will do.")),
            (110, named("response.completed", response={"usage": _zero})),
        ]
    ),
}.items():
    golden(
        f"billing/thought-in-summary-{_name}",
        "Ollama has the thought in the item's summary, so its count of 0 is no count.",
        "untimed",
        "/v1/responses",
        dump(_ask | {"stream": _name == "stream"}),
        response=_response,
        record=Truth(14, 13).record(),
    )

# Leaving
golden(
    "billing/left-responses-stream",
    "A Responses stream has its usage only at the end, so one that is left gets an estimate of its prompt.",
    "generic",
    "/v1/responses",
    dump(_ask),
    response=respond([(100, named("response.output_text.delta", delta="a"))]),
    ending="client_leaves",
    record={"outcome": "aborted", "prompt_tokens": ESTIMATE, "completion_tokens": 1, "usage_source": "estimate"},
)
_left = BARE_REQUEST | {"model": "left"}
case(
    "billing/left-before-the-cached-count",
    "The ids give exact counts, but the cached count was still to come, so the cost is an estimate.",
    _left,
    paced(role(), chunk({"content": "a"}, [A]), done=False),
    Truth(4, 1, 1, usage_source="token_ids", outcome="aborted"),
    ending="client_leaves",
    record={"cached_missing": True, "cached_source": "none", "finish_reason": None},
)

# Paths and options that would pass unmetered
for _number, _path in enumerate(
    ("/" + CHAT, "/x/.." + CHAT, "/x/%2e%2e" + CHAT, CHAT + "/", "/v1/./chat//completions")
):
    case(
        f"billing/odd-path-{_number}",
        "A hop behind us may resolve this path to chat, so it is metered as chat.",
        BARE_REQUEST,
        stream(),
        Truth(4, 5, 2),
        "strict-paths",
        route=_path,
    )
golden(
    "billing/strict-options-that-are-no-object",
    "Usage cannot be asked for inside `stream_options` that are no object, so `strict` refuses the stream.",
    "strict-paths",
    CHAT,
    dump(BARE_REQUEST | {"stream_options": False}),
    engine_gets=None,
    response=respond([]),
    client_status=400,
    client_gets=None,
    record={"outcome": "failed", "skipped": "unreadable_request", "prompt_tokens": None},
)


# Who
def who(name: str, about: str, headers: Json, fields: Json, record: Json, settings: str = "generic") -> None:
    request, reply = WHOLE_REQUEST | fields, body(usage(4, 1))
    case(f"billing/{name}", about, request, reply, Truth(4, 1), settings, headers=headers, record=record)


_claude = json.dumps({"device_id": "d1", "account_uuid": "", "session_id": "s1"})
who(
    "claude-code",
    "Claude Code packs its device, account and session into one string.",
    {"user-agent": "claude-cli/2.1.358 (external, sdk-cli)"},
    {"metadata": {"user_id": _claude}},
    {"user": "d1", "session": "s1", "client": "claude-cli", "tags": {}},
)
who(
    "claude-code-older",
    "So did its older versions, in another way. The account comes before the device.",
    {"x-claude-code-session-id": "s2"},
    {"metadata": {"user_id": "user_d1_account_a1_session_s1"}},
    {"user": "a1", "session": "s2"},
)
who(
    "codex",
    "Codex names its session in a header, and no user.",
    {"session-id": "s1", "user-agent": "codex_exec/0.177.3 (Debian 12.0.0; x86_64)"},
    {"prompt_cache_key": "other"},
    {"user": None, "session": "s1", "client": "codex_exec"},
)
who(
    "open-webui",
    "Open WebUI's header comes before the body, and an e-mail address is recorded in lower case.",
    {"x-openwebui-user-email": "Juergen@Acme.example", "x-openwebui-user-id": "u1", "x-openwebui-chat-id": "c1"},
    {"user": "someone"},
    {"user": "juergen@acme.example", "session": "c1"},
)
_trace, _span = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
who(
    "openai-sdk",
    "OpenAI's own fields name the user and the session, and `traceparent` the trace.",
    {"user-agent": "OpenAI/Python 3.76.1", "traceparent": f"00-{_trace}-{_span}-01"},
    {"safety_identifier": "anna", "user": "anna@acme.example", "prompt_cache_key": "s1"},
    {"user": "anna@acme.example", "session": "s1", "client": "OpenAI", "trace_id": _trace, "response_id": "c"},
)
who(
    "odd-names",
    "A long name is cut between characters, a number is text, and a trace id of zeros is none.",
    {"traceparent": f"00-{'0' * 32}-{_span}-01"},
    {"user": "x" + "é" * 5000, "prompt_cache_key": 7},
    {"user": "x" + "é" * 127, "session": "7", "trace_id": None},
)
who(
    "configured-sources",
    "Each name comes from its first source that is there, and the user is a keyed pseudonym.",
    {"x-team": "later", "x-department": "sales", "x-session-id": "s1", "x-user": "later"},
    {"metadata": {"team": "search", "department": "later", "other": "x"}, "user": "Anna@acme.example"},
    {
        "tenant": "search",
        "user": "user-" + hmac.digest(b"key", b"anna@acme.example", "sha256").hex()[:16],
        "session": None,
        "tags": {"department": "sales"},
        "instance": "gpu-1",
    },
    "people",
)
case(
    "billing/least-complete-choice",
    "Of several choices, the record has the finish reason of the least complete.",
    REQUEST | {"n": 2},
    paced(say("a", "length", model="base"), chunk({"content": "b"}, finish="stop", index=1), usage_chunk(4, 2)),
    Truth(4, 2),
    "generic",
    record={"finish_reason": "length", "model": "m", "served_model": "base"},
)

# Money
_prices = {"prices": {"m": {"input": 100, "output": 250}}, "usage": {"cost": True}}
SETTINGS["priced"] = SETTINGS["untimed"] | _prices
for _name, _route, _request, _counts, _cost in (
    ("chat", CHAT, WHOLE_REQUEST, usage(4000, 2), "0.4005"),
    ("embeddings", "/v1/embeddings", {"model": "m", "input": "Hi"}, {"prompt_tokens": 30, "total_tokens": 30}, "0.003"),
    ("unpriced", CHAT, WHOLE_REQUEST | {"model": "other"}, usage(4, 2), None),
):
    golden(
        f"billing/cost-{_name}",
        "With `usage.cost`, a usage has its cost in exact decimals, if its model has a price.",
        "priced",
        _route,
        dump(_request),
        response=respond([(100, dump({"usage": _counts}))], WHOLE),
        client_gets=dump({"usage": _counts | ({"cost": Number(_cost)} if _cost else {})}),
        record={"outcome": "completed"},
    )
