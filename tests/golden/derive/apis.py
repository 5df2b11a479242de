"""Responses and Messages."""

import copy
import json
from pathlib import Path
from typing import Any

from contract import END, ESTIMATE, START, Truth, times, timings, with_timings
from recorded import SETTINGS_OF, text_of, timed_texts
from wire import CORPUS, WHOLE, Json, dump, edits, golden, named, parse, respond

RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
ASK = {"model": "m", "input": "Hi", "stream": True, "store": False}


def thought_length(response: Json) -> int | None:
    """In every recording, the thought is whatever precedes the first end marker."""
    entries = [
        json.loads(entry) if isinstance(entry, str) else entry for entry in response.get("output_messages") or []
    ]
    ids = [token for entry in entries for token in entry["tokens"]]
    thought = ids[: ids.index(END)] if END in ids else ids
    return len(thought) - thought.count(START) if ids else None


def relay_response(texts: list[tuple[float, str]], truth: Truth, hides: bool = True) -> Json:
    """What the client and the record show. The last text is the whole body, or the event with the response."""
    head, _, data = texts[-1][1].rpartition("\ndata: ")
    last = parse(data)
    response = last.get("response", last)
    generated = [ms for ms, text in texts[:-1] if text.startswith("event: response.") and '"response":' not in text]
    clock = times([response], generated)
    if hides:
        response.update({key: None for key in ("input_messages", "output_messages") if key in response})
    if truth.source == "token_ids" and truth.reasoning is not None:
        response["usage"]["output_tokens_details"]["reasoning_tokens"] = truth.reasoning
    last["timings"] = timings(truth, clock["prompt_ms"] or 0, clock["predicted_ms"] or 0)
    got = f"{head}\ndata: {dump(last)}\n\n" if head else dump(last)
    pairs = [(text, text) for _, text in texts[:-1]] + [(texts[-1][1], got)]
    return {"client_gets": edits(pairs), "record": truth.record(api="responses", stream=bool(head), **clock)}


def asks_for_ids(request: Json) -> Json:
    return edits([(dump(request), dump(request | {"enable_response_messages": True}))])


def recorded_response(path: Path, settings: str) -> None:
    recording, name = parse(path.read_text()), f"{path.parent.name}/{path.stem}"
    request, which = recording["plain"]["request"], "with_ids" if "with_ids" in recording else "plain"
    texts = timed_texts(recording[which]) if request["stream"] else [(0.0, text_of(recording[which]))]
    last = parse(texts[-1][1].rpartition("\ndata: ")[2])
    response = last.get("response", last)
    counts, counted = response["usage"], thought_length(response)
    truth = Truth(
        counts["input_tokens"], counts["output_tokens"], counted, cached=counts["input_tokens_details"]["cached_tokens"]
    )
    if counted is None:
        # The engine's 0 beside a thought is no count.
        truth.reasoning, truth.source = (
            counts.get("output_tokens_details", {}).get("reasoning_tokens") or None,
            "engine",
        )
    members = relay_response(texts, truth)
    if settings != "generic":
        # A response that will be stored is not asked for ids.
        request = request if which == "with_ids" else request | {"store": True}
        members |= {"engine_gets": asks_for_ids(request)} if which == "with_ids" else {}
    golden(
        name,
        f"The recorded case {path.stem}.",
        settings,
        RESPONSES,
        dump(request),
        recording=f"{name}#{which}",
        **members,
    )


def message_times(texts: list[tuple[float, str]]) -> Json:
    return times([], [ms for ms, text in texts if text.startswith(("event: message_start", "event: content_block"))])


def recorded_message(path: Path, settings: str) -> None:
    exchange, name = parse(path.read_text())["plain"], f"{path.parent.name}/{path.stem}"
    streams = exchange["request"]["stream"]
    texts = timed_texts(exchange) if streams else [(0.0, text_of(exchange))]
    counts: Json = {}
    for _, text in texts:
        document = parse(text.rpartition("\ndata: ")[2]) if "[DONE]" not in text else {}
        counts |= document.get("message", document).get("usage", {})
    cached = counts.get("cache_read_input_tokens")
    truth = Truth(
        counts["input_tokens"] + (cached or 0) + counts.get("cache_creation_input_tokens", 0),
        counts["output_tokens"],
        cached=cached,
    )
    clock = message_times(texts)
    golden(
        name,
        f"The recorded case {path.stem}.",
        settings,
        MESSAGES,
        dump(exchange["request"]),
        recording=f"{name}#plain",
        client_gets=with_timings(texts, truth, clock),
        record=truth.record(api="messages", stream=streams, **clock),
    )


for _folder, _settings in SETTINGS_OF.items():
    for _path in sorted((CORPUS / _folder).glob("responses-*.json")):
        recorded_response(_path, _settings)
    for _path in sorted((CORPUS / _folder).glob("messages-*.json")):
        recorded_message(_path, _settings)


def every_10_ms(*texts: str) -> list[tuple[float, Any]]:
    return [(100.0 + 10 * at, text) for at, text in enumerate(texts)]


CREATED = named("response.created", response={"usage": None})
DELTA = named("response.output_text.delta", delta="a\u2028b\u2029c\x85d")
USED = {"input_tokens": 4, "output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": 9}
WITH_IDS = {
    "usage": USED,
    "input_messages": [{"message": "Hi", "tokens": [1, 2, 3, 4]}],
    "output_messages": [{"message": "a secret", "tokens": [START, 7, 8, END, 9]}],
}


def responds(name: str, about: str, last: str, truth: Truth, request: Json = ASK, **members: Any) -> Json:
    texts = every_10_ms(CREATED, DELTA, DELTA, last)
    own = bool(request.get("enable_response_messages"))
    members = {"engine_gets": asks_for_ids(request)} | relay_response(texts, truth, hides=not own) | members
    return golden(f"apis/responses-{name}", about, "vllm", RESPONSES, dump(request), response=respond(texts), **members)


responds(
    "incomplete",
    "vLLM 0.35 ends a truncated run with `response.incomplete`. Unicode's line separators are text.",
    named("response.incomplete", response=WITH_IDS),
    Truth(4, 5, 2),
)
responds(
    "failed",
    "`response.failed` carries the usage of a failed request, and its ids are hidden.",
    named("response.failed", response=WITH_IDS | {"error": {"code": "server_error"}}),
    Truth(4, 5, 2, outcome="failed"),
)
responds(
    "client-wants-messages",
    "A client that asks for the messages gets them.",
    named("response.completed", response=WITH_IDS),
    Truth(4, 5, 2),
    ASK | {"enable_response_messages": True},
)
_file = responds(
    "multi-line-data", "An event's data may span lines.", named("response.completed", response=WITH_IDS), Truth(4, 5, 2)
)
_file["response"]["reads"][-1][1] = _file["response"]["reads"][-1][1].replace('"response":{', '"response":\ndata: {')
_claimed = copy.deepcopy(USED) | {"output_tokens_details": {"reasoning_tokens": 3}}
responds(
    "background-stream",
    "A response that runs in the background is not asked for ids.",
    named("response.completed", response={"usage": _claimed}),
    Truth(4, 5, 3, "engine"),
    ASK | {"store": True, "background": True},
    engine_gets={"edits": []},
)
_long = {
    "output": [{"content": [{"text": "a", "type": "reasoning_text"}]}, {"content": [{"text": "b"}]}],
    "usage": {"input_tokens": 4, "output_tokens": 120_004, "output_tokens_details": {"reasoning_tokens": 0}},
    "input_messages": [{"tokens": [1, 2, 3, START]}],
    "output_messages": [{"tokens": [7, 8, END, 9]}],
}
_whole = ASK | {"stream": False}
_file = golden(
    "apis/responses-long-output",
    "A long output's ids are counted in batches, which all belong to the one output.",
    "vllm",
    RESPONSES,
    dump(_whole),
    engine_gets=asks_for_ids(_whole),
    record=Truth(4, 120_004, 2).record(api="responses"),
)
_before, _after = dump(_long).split("9]}]")
_file["response"] = respond([(5, [_before, {"repeat": "9,", "times": 120_000}, "9]}]", _after])], WHOLE)
_shown = _long | {"input_messages": None, "output_messages": None, "timings": timings(Truth(4, 120_004), 0, 0)}
_file["client_gets"] = dump(_shown).replace('"reasoning_tokens":0', '"reasoning_tokens":2')
golden(
    "apis/responses-error-event",
    "An `error` event passes unchanged, and the request has failed.",
    "generic",
    RESPONSES,
    dump(ASK),
    response=respond(every_10_ms(CREATED, named("error", code="server_error", message="x"))),
    record={"outcome": "failed", "status": 200, "ttft_ms": None, "prompt_tokens": None},
)
golden(
    "apis/responses-queued",
    "A queued response has no usage yet, and its record says so.",
    "vllm",
    RESPONSES,
    dump({"model": "m", "input": "Hi", "background": True}),
    response=respond([(5, '{"status":"queued","usage":null}')], WHOLE),
    record={"outcome": "completed", "prompt_tokens": ESTIMATE, "usage_source": "estimate", "skipped": "no_usage"},
)


def messages(name: str, about: str, texts: list[str], truth: Truth, settings: str = "generic", **members: Any) -> Json:
    timed = every_10_ms(*texts)
    members = {"record": truth.record(api="messages", model="m"), "response": respond(timed)} | members
    if "message_stop" in texts[-1] and settings == "generic":
        members["client_gets"] = with_timings(timed, truth, message_times(timed))
    return golden(name, about, settings, MESSAGES, '{"model":"m","messages":[],"stream":true}', **members)


def opening(**usage: int) -> str:
    return named("message_start", message={"usage": usage})


def closing(**usage: Any) -> list[str]:
    return [named("message_delta", delta={"stop_reason": "end_turn"}, usage=usage), named("message_stop")]


TEXT = named("content_block_delta", index=1, delta={"type": "text_delta", "text": "Red."})
THINKING = named("content_block_delta", index=0, delta={"type": "thinking_delta", "thinking": "one two three"})
messages(
    "faults/25-late-input-counts",
    "Each field's last value counts, and the prompt includes the cache.",
    [
        opening(input_tokens=0, output_tokens=0),
        TEXT,
        *closing(input_tokens=5, cache_read_input_tokens=20, output_tokens=2),
    ],
    Truth(25, 2, cached=20),
)
messages(
    "apis/messages-cumulative",
    "Usage is cumulative, and tokens written to the cache are prompt but not cached.",
    [
        opening(input_tokens=5, cache_read_input_tokens=20, cache_creation_input_tokens=100, output_tokens=1),
        named("ping"),
        TEXT,
        closing(output_tokens=3)[0],
        *closing(output_tokens=7, input_tokens=None),
    ],
    Truth(125, 7, cached=20),
    "billing",
)
messages(
    "apis/messages-thinking-tokens",
    "Anthropic's own thinking count is recorded.",
    [
        opening(input_tokens=5, output_tokens=1),
        THINKING,
        TEXT,
        *closing(output_tokens=7, output_tokens_details={"thinking_tokens": 4}),
    ],
    Truth(5, 7, 4, "engine"),
)
_file = messages(
    "apis/messages-tokenizer",
    "Messages has no ids, so the thinking text is tokenised.",
    [opening(input_tokens=5, output_tokens=0), THINKING, TEXT, *closing(output_tokens=7)],
    Truth(5, 7, 3, "tokenizer"),
    needs=["tokenizer"],
)
_edit = _file["client_gets"]["edits"][0]
_edit[1] = _edit[1].replace('"output_tokens":7', '"output_tokens":7,"output_tokens_details":{"thinking_tokens":3}')
messages(
    "apis/messages-error-event",
    "After an `error` event the prompt is still known.",
    [opening(input_tokens=5, output_tokens=0), named("error", error={"type": "overloaded_error"})],
    Truth(5, 0),
    record={"outcome": "failed", "prompt_tokens": 5},
)
messages(
    "apis/messages-client-leaves",
    "The 0 of `message_start` is not what an abandoned stream has used.",
    [opening(input_tokens=5, output_tokens=0), TEXT, TEXT, TEXT],
    Truth(5, 3, usage_source="estimate", outcome="aborted"),
    ending="client_leaves",
)
