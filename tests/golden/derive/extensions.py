"""What each engine beyond vLLM is asked for, and how that is hidden again."""

from chunks import BARE_REQUEST, PROMPT, REQUEST, THOUGHT, WHOLE_REQUEST, chunk, claims, say, usage_chunk
from contract import ESTIMATE, MARKERS, SETTINGS, Truth
from wire import CHAT, DONE, WHOLE, Json, dump, event, golden, named, respond, usage

for _engine in ("sglang", "llama.cpp", "dynamo", "tensorrt-llm"):
    _reasoning = {"parser": "qwen3", "token_ids": MARKERS}
    SETTINGS[_engine] = {"engine": _engine, "reasoning": _reasoning, "timings": {"style": "off"}}
SETTINGS["llama.cpp-strict"] = SETTINGS["llama.cpp"] | {"strict": True}
SETTINGS["gpt-oss"] = {"engine": "vllm", "reasoning": {"parser": "openai_gptoss"}, "timings": {"style": "off"}}
SETTINGS["no-added-fields"] = {"engine": "vllm", "add_fields": False}
USAGE = {"stream_options": {"include_usage": True}}

# Each event as the engine sends it to us, and as it would have sent it to the client. None is no event.
Pair = tuple[Json | str, Json | str | None]


def add(
    name: str, about: str, settings: str, request: Json, added: Json, events: list[Pair], **members: object
) -> None:
    golden(
        f"extensions/{name}",
        about,
        settings,
        CHAT,
        dump(request),
        engine_gets=dump(request | added),
        response=respond([(100 + 10 * at, event(sent)) for at, (sent, _) in enumerate(events)]),
        client_gets="".join(event(got) for _, got in events if got is not None),
        **members,
    )


def with_ours(document: Json, **ours: object) -> Pair:
    return document | ours, document


# SGLang counts the end marker as reasoning, and we do not.
_running = {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}
_sglext = _running | {"return_input_ids_in_sglext": True, "return_output_ids_in_sglext": True}
_thought = with_ours(chunk({"reasoning_content": "ab"}), usage=usage(4, 3, reasoning_tokens=3))
_answer = with_ours(say("c"), usage=usage(4, 5, reasoning_tokens=4))
_finish = (chunk({}, finish="stop"),) * 2
_ids: Json = {"id": "c", "choices": [], "usage": None, "sglext": {"input_ids": PROMPT, "output_ids": [THOUGHT]}}
_theirs, _ours = (usage_chunk(4, 5, reasoning_tokens=count, **claims(count)) for count in (4, 2))
add(
    "sglang-stream",
    "SGLang sends a stream's ids in a chunk of their own. That chunk and the running usage are hidden.",
    "sglang",
    REQUEST,
    _sglext,
    [_thought, _answer, _finish, (_ids, None), (_theirs, _ours), (DONE, DONE)],
    record=Truth(4, 5, 2).record(),
)
add(
    "sglang-stream-without-usage",
    "The finish chunk waits past the chunk of ids, for a usage chunk that is hidden too.",
    "sglang",
    BARE_REQUEST,
    _sglext,
    [_thought, _answer, _finish, (_ids, None), (_theirs, None), (DONE, DONE)],
    record=Truth(4, 5, 2).record(),
)
_two = _ids | {"sglext": {"routed_experts": "x", "input_ids": PROMPT, "output_ids": [THOUGHT, THOUGHT[:2]]}}
_kept = _two | {"sglext": {"routed_experts": "x", "input_ids": None, "output_ids": None}}
_second = (chunk({"reasoning_content": "a"}, finish="length", index=1),) * 2
add(
    "sglang-choices-and-other-extensions",
    "There is one list of ids for each choice. The chunk stays if it has something that the client asked for.",
    "sglang",
    BARE_REQUEST | {"n": 2},
    _sglext,
    [_thought, _answer, _finish, _second, (_two, _kept), (usage_chunk(4, 7), None), (DONE, DONE)],
    record=Truth(4, 7, 3).record(cut_in_thought=True),
)
add(
    "sglang-left",
    "The running usage makes a stream that is left exact.",
    "sglang",
    BARE_REQUEST,
    _sglext,
    [_thought, _answer],
    ending="client_leaves",
    record=Truth(4, 5, 4, "engine", outcome="aborted").record(),
)
add(
    "sglang-own-running-usage",
    "On SGLang, a client gets running usage without `include_usage`, so it keeps that.",
    "sglang",
    BARE_REQUEST | {"stream_options": {"continuous_usage_stats": True}},
    _sglext | {"stream_options": {"continuous_usage_stats": True, "include_usage": True}},
    [(_answer[0],) * 2, _finish, (_theirs, None), (DONE, DONE)],
    record=Truth(4, 5, 4, "engine").record(),
)
_choice = {"index": 0, "message": {"reasoning_content": "ab", "content": "c"}, "finish_reason": "stop"}
golden(
    "extensions/sglang-whole",
    "A whole reply has its ids in the choice.",
    "sglang",
    CHAT,
    dump(WHOLE_REQUEST),
    engine_gets=dump(WHOLE_REQUEST | {"return_token_ids": True}),
    response=respond(
        [(100, dump(_theirs | {"choices": [_choice | {"prompt_token_ids": PROMPT, "response_token_ids": THOUGHT}]}))],
        WHOLE,
    ),
    client_gets=dump(_ours | {"choices": [_choice | {"prompt_token_ids": None, "response_token_ids": None}]}),
    record=Truth(4, 5, 2).record(),
)


def llama_timings(tokens: int) -> Json:
    return {"cache_n": 3, "prompt_n": 1, "prompt_ms": 5.0, "predicted_n": tokens, "predicted_ms": 2.0 * tokens}


_per_token = USAGE | {"timings_per_token": True}
_tokens = [with_ours(say(text), timings=llama_timings(count)) for text, count in (("a", 1), ("b", 3))]
_last = usage_chunk(4, 4) | {"timings": llama_timings(4)}
add(
    "llama.cpp-stream",
    "llama.cpp is asked for `timings` on each token. The client gets only the last.",
    "llama.cpp",
    BARE_REQUEST,
    _per_token,
    [*_tokens, (_finish[0], _finish[0] | {"timings": llama_timings(4)}), (_last, None), (DONE, DONE)],
    record=Truth(4, 4, cached=3).record(),
)
add(
    "llama.cpp-left",
    "Those `timings` make a stream that is left exact, tokens without text included.",
    "llama.cpp",
    BARE_REQUEST,
    _per_token,
    _tokens,
    ending="client_leaves",
    record=Truth(4, 3, cached=3, outcome="aborted").record(cached_missing=False),
)
add(
    "llama.cpp-resumable-left",
    "With this header llama.cpp goes on without the client, so the counts are too low, and say so.",
    "llama.cpp",
    BARE_REQUEST,
    _per_token,
    _tokens,
    headers={"x-conversation-id": "1"},
    ending="client_leaves",
    record=Truth(4, 3, cached=3, usage_source="estimate", outcome="aborted").record(skipped="outlives_client"),
)
golden(
    "extensions/llama.cpp-resumable-strict",
    "`strict` refuses such a stream.",
    "llama.cpp-strict",
    CHAT,
    dump(BARE_REQUEST),
    headers={"x-conversation-id": "1"},
    engine_gets=None,
    response=respond([]),
    client_status=400,
    client_gets=None,
    record={"outcome": "failed", "skipped": "outlives_client"},
)

_nvext = {"nvext": {"extra_fields": ["completion_token_ids"]}}
_steps = [(chunk({"reasoning_content": "ab"}), THOUGHT[:3]), (say("c", "stop"), THOUGHT[3:])]
_dynamo = [with_ours(document, nvext={"completion_token_ids": ids}) for document, ids in _steps]
add(
    "dynamo-stream",
    "Dynamo sends each chunk's ids beside its choice.",
    "dynamo",
    REQUEST,
    _nvext,
    [*_dynamo, (usage_chunk(4, 5), usage_chunk(4, 5, **claims(2))), (DONE, DONE)],
    record=Truth(4, 5, 2).record(),
)
add(
    "dynamo-left",
    "It sends no ids of the prompt, so a stream that is left has an exact output and an estimated prompt.",
    "dynamo",
    REQUEST | {"nvext": {"ignore_eos": True}},
    {"nvext": {"ignore_eos": True} | _nvext["nvext"]},
    _dynamo[:1],
    ending="client_leaves",
    record={"prompt_tokens": ESTIMATE, "completion_tokens": 3, "reasoning_tokens": 2, "usage_source": "estimate"},
)
_plain: list[Pair] = [(say("a", "stop"),) * 2, (usage_chunk(4, 1),) * 2, (DONE, DONE)]
add(
    "dynamo-several-choices",
    "It gives ids for only one choice, so it is not asked for more.",
    "dynamo",
    REQUEST | {"n": 2},
    {},
    _plain,
    record=Truth(4, 1).record(),
)
add(
    "tensorrt-llm-no-options",
    "In TensorRT-LLM, `stream_options` can turn running usage on by default, so ours turn it off.",
    "tensorrt-llm",
    BARE_REQUEST,
    {"stream_options": {"include_usage": True, "continuous_usage_stats": False}},
    [_plain[0], (usage_chunk(4, 1), None), _plain[2]],
    record=Truth(4, 1).record(),
)
add(
    "tensorrt-llm-default-usage",
    "There, empty `stream_options` ask for usage, so that client keeps its usage chunk.",
    "tensorrt-llm",
    BARE_REQUEST | {"stream_options": {}},
    USAGE,
    _plain,
    record=Truth(4, 1).record(),
)
add(
    "no-added-fields",
    "With `add_fields` off, a request reaches the engine as it was written.",
    "no-added-fields",
    BARE_REQUEST,
    {},
    [_plain[0], _plain[2]],
    record={"prompt_tokens": ESTIMATE, "completion_tokens": 1, "usage_source": "estimate", "skipped": "no_usage"},
)
golden(
    "extensions/gpt-oss-responses",
    "On gpt-oss, a response's messages have no ids, so they are not asked for.",
    "gpt-oss",
    "/v1/responses",
    dump({"model": "m", "input": "Hi", "stream": True, "store": False}),
    response=respond([(100, named("response.completed", response={"usage": {"input_tokens": 4, "output_tokens": 1}}))]),
    record=Truth(4, 1).record(),
)
