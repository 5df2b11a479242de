"""The engines' own routes, and routes that we do not know. Their replies reach the client unchanged."""

from typing import Any

from contract import ESTIMATE, SETTINGS, Truth
from wire import DONE, WHOLE, Json, dump, event, golden, respond, usage

SETTINGS["closed-routes"] = {"engine": "generic", "unknown_routes": {"refuse": True, "allow": ["/sleep"]}}
LINES = {"content-type": "application/x-ndjson"}
TALK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
PROMPT = {"prompt": "Hi"}


def whole(name: str, about: str, path: str, request: Json, reply: Any, record: Json | None, **members: Any) -> None:
    settings, response = members.pop("settings", "untimed"), respond([(100, dump(reply))], WHOLE)
    golden(f"native/{name}", about, settings, path, dump(request), response=response, record=record, **members)


def streamed(name: str, about: str, path: str, request: Json, events: list[Any], record: Json, **members: Any) -> None:
    if path.startswith("/api/"):
        response = respond([(100 + 10 * at, dump(line) + "\n") for at, line in enumerate(events)], LINES)
    else:
        request, response = (
            request | {"stream": True},
            respond([(100 + 10 * at, event(one)) for at, one in enumerate(events)]),
        )
    golden(f"native/{name}", about, "untimed", path, dump(request), response=response, record=record, **members)


# Ollama
_counts = {"prompt_eval_count": 14, "prompt_eval_duration": 13860423, "eval_count": 3, "eval_duration": 2085842241}
_done = {"model": "m", "done": True, "done_reason": "stop"} | _counts
_times = {"timing_source": "engine", "prompt_ms": 13.86, "predicted_ms": 2085.842}
_lines = [
    {"model": "m", "message": {"content": "", **text}, "done": False} for text in ({"thinking": "a"}, {"content": "b"})
]
streamed(
    "ollama-chat",
    "Ollama streams lines by default. The last has the counts, and the durations in nanoseconds.",
    "/api/chat",
    TALK,
    [*_lines, _done],
    Truth(14, 3).record(api="chat", stream=True, finish_reason="stop", cut_in_thought=False, **_times),
)
streamed(
    "ollama-chat-left",
    "Before the last line there are no counts, so both are estimated.",
    "/api/chat",
    TALK,
    _lines,
    {"outcome": "aborted", "prompt_tokens": ESTIMATE, "completion_tokens": 2, "usage_source": "estimate"},
    ending="client_leaves",
)
streamed(
    "ollama-error-line",
    "An error is a line too.",
    "/api/chat",
    TALK,
    [_lines[1], {"error": "the runner has stopped"}],
    {"outcome": "failed", "prompt_tokens": ESTIMATE, "completion_tokens": 1},
)
whole(
    "ollama-tool-call",
    "Ollama says `stop` after a tool call.",
    "/api/chat",
    TALK | {"stream": False},
    {"message": {"content": "", "tool_calls": [{"function": {"name": "f"}}]}} | _done,
    Truth(14, 3).record(stream=False, finish_reason="tool_calls", **_times),
)
streamed(
    "ollama-generate",
    "The text of `/api/generate` is at the top of each line.",
    "/api/generate",
    PROMPT,
    [{"thinking": "a", "response": "", "done": False}, _done | {"done_reason": "length", "context": [1, 2]}],
    Truth(14, 3).record(api="completions", finish_reason="length", cut_in_thought=True, **_times),
)
whole(
    "ollama-embed",
    "Embeddings have only the prompt's count.",
    "/api/embed",
    {"model": "m", "input": "Hi"},
    {"model": "m", "embeddings": [[0.5]], "prompt_eval_count": 2},
    Truth(2, 0).record(api="embeddings"),
)
whole(
    "ollama-older-embeddings",
    "The older route has no count at all.",
    "/api/embeddings",
    PROMPT,
    {"embedding": [0.5]},
    {"api": "embeddings", "prompt_tokens": ESTIMATE, "usage_source": "estimate", "skipped": "no_usage"},
)


# llama.cpp
def llama(text: str, tokens: int, index: int = 0, prompt: int = 5, stops: bool = False) -> Json:
    timings = {"cache_n": 2, "prompt_n": prompt - 2, "prompt_ms": 4.0, "predicted_n": tokens, "predicted_ms": 8.0}
    last = {"model": "m", "stop_type": "limit", "timings": timings} if stops else {}
    return {
        "index": index,
        "content": text,
        "stop": stops,
        "tokens_predicted": tokens,
        "tokens_evaluated": prompt,
    } | last


streamed(
    "llama.cpp-completion",
    "Each event has the running counts, and the one that stops is the last.",
    "/completion",
    PROMPT,
    [llama("a", 1), llama("b", 2), llama("", 2, stops=True)],
    Truth(5, 2, cached=2).record(api="completions", model="m", finish_reason="length", timing_source="engine"),
)
streamed(
    "llama.cpp-infill-left",
    "So a stream that is left is exact.",
    "/infill",
    {"input_prefix": "a", "input_suffix": "b"},
    [llama("a", 1), llama("b", 3)],
    Truth(5, 3, outcome="aborted").record(),
    ending="client_leaves",
)
_both = [llama("", 2, stops=True), llama("", 4, 1, 7, stops=True)]
streamed(
    "llama.cpp-two-prompts-stream",
    "The counts of several prompts add up.",
    "/completions",
    {"prompt": ["a", "b"]},
    [llama("a", 1), llama("a", 1, 1, 7), *_both],
    {"outcome": "completed", "prompt_tokens": 12, "completion_tokens": 6, "usage_source": "engine"},
)
whole(
    "llama.cpp-two-prompts-whole",
    "Their whole reply is a list.",
    "/completion",
    {"prompt": ["a", "b"]},
    _both,
    Truth(12, 6, cached=4).record(),
)


# SGLang
def sglang(tokens: int, finish: str | None = None) -> Json:
    counts = {"prompt_tokens": 6, "completion_tokens": tokens, "cached_tokens": 4, "reasoning_tokens": 1}
    return {"text": "a" * tokens, "meta_info": {"id": "r1", "finish_reason": finish and {"type": finish}} | counts}


streamed(
    "sglang-generate",
    "Each event repeats the text so far, and has the running counts.",
    "/generate",
    {"text": "Hi"},
    [sglang(1), sglang(2, "stop"), DONE],
    Truth(6, 2, 1, "engine", 4).record(api="completions", response_id="r1", finish_reason="stop"),
)
whole(
    "sglang-generate-put",
    "SGLang takes PUT too. Two choices share one prompt.",
    "/generate",
    {"text": "Hi", "sampling_params": {"n": 2}},
    [sglang(2, "stop"), sglang(3, "length")],
    Truth(6, 5, 2, "engine", 4).record(finish_reason="length"),
    method="PUT",
)
whole(
    "sglang-encode",
    "Its embeddings have their count in the same place.",
    "/encode",
    {"text": "Hi"},
    {"embedding": [0.5], "meta_info": {"prompt_tokens": 3}},
    Truth(3, 0).record(api="embeddings"),
)

# vLLM's newer routes
_tokens = {"input_tokens": 9.0, "output_tokens": 2.0}
_cohere = {"billed_units": _tokens, "tokens": _tokens, "cached_tokens": 8.0}
whole(
    "cohere-chat-whole",
    "Cohere's usage has the counts twice, as floats.",
    "/cohere/v2/chat",
    TALK,
    {"id": "c", "finish_reason": "MAX_TOKENS", "message": {"content": [{"thinking": "a"}]}, "usage": _cohere},
    Truth(9, 2, cached=8).record(api="chat", finish_reason="length", cut_in_thought=True),
)
streamed(
    "cohere-chat-stream",
    "A stream has it in its last event.",
    "/cohere/v2/chat",
    TALK,
    [
        {"type": "content-delta", "index": 0, "delta": {"message": {"content": {"text": "a"}}}},
        {"type": "message-end", "delta": {"finish_reason": "COMPLETE", "usage": _cohere}},
        DONE,
    ],
    Truth(9, 2, cached=8).record(finish_reason="stop", cut_in_thought=False),
)
_ids = {"request_id": "r1", "choices": [{"index": 0, "finish_reason": "stop", "token_ids": [7, 8]}]}
golden(
    "native/vllm-generate",
    "The client gets its ids, which are the answer, and not the usage that we ask for.",
    "untimed",
    "/inference/v1/generate",
    dump({"token_ids": [1, 2, 3], "stream": True}),
    engine_gets=dump({"token_ids": [1, 2, 3], "stream": True, "stream_options": {"include_usage": True}}),
    response=respond([(100, event(_ids)), (110, event({"choices": [], "usage": usage(3, 2)}) + DONE)]),
    client_gets=event(_ids) + DONE,
    record=Truth(3, 2).record(api="completions", response_id="r1"),
)
for _path, _api in (("/v1/decisions", "other"), ("/v1/systemone", "other"), ("/generative_scoring", "score")):
    whole(
        f"vllm-{_path.rpartition('/')[2]}",
        "The route is metered by its usage.",
        _path,
        {"model": "m"},
        {"answers": [], "usage": {"input_tokens": 30, "output_tokens": 2}},
        Truth(30, 2).record(api=_api),
    )

# Routes that we do not know
whole(
    "unknown-with-usage",
    "A reply with a usage gets a record, whatever its route.",
    "/v3/new",
    {"model": "m", "user": "anna"},
    {"usage": usage(5, 2)},
    Truth(5, 2).record(api="other", model="m", user="anna"),
)
streamed(
    "unknown-stream",
    "So does a stream. Nothing is added to its request.",
    "/v3/new",
    {"model": "m"},
    [{"type": "delta"}, {"type": "end", "response": {"usage": {"input_tokens": 5, "output_tokens": 2}}}],
    Truth(5, 2).record(api="other"),
)
whole("unknown-without-usage", "A reply without one gets none.", "/v3/new", {}, {"ok": True}, None)
whole("echoed-usage", "Cancelling only repeats a usage.", "/v1/responses/r1/cancel", {}, {"usage": usage(5, 2)}, None)
whole(
    "unknown-refused",
    "With `unknown_routes.refuse`, such a request does not reach the engine.",
    "/v3/new",
    {},
    {},
    {"api": "other", "outcome": "failed", "skipped": "unknown_route"},
    settings="closed-routes",
    engine_gets=None,
    client_status=403,
    client_gets=None,
)
whole("unknown-allowed", "Unless it is an exception.", "/sleep", {}, {}, None, settings="closed-routes")
