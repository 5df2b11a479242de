"""Other engines' usage shapes, and what the sidecar does without ids: the tokenizer fallback."""

import gzip
from typing import Any

from chunks import BARE_REQUEST, REQUEST, THOUGHT, WHOLE_REQUEST, body, chunk, claims, hits, say, usage_chunk
from contract import ESTIMATE, Truth, case, paced, relay_whole, timings
from wire import CHAT, UNCHANGED, WHOLE, Json, Timed, binary, dump, event, respond, usage

FINISH = chunk({}, finish="stop")


def add(name: str, about: str, request: Json, answer: list[Timed] | Json, truth: Truth, **more: Any) -> Json:
    return case(f"engines/{name}", about, request, answer, truth, "generic", **more)


add(
    "sglang",
    "SGLang reports reasoning in two places.",
    REQUEST,
    paced(
        chunk({"reasoning_content": "a"}),
        say("b", "stop"),
        usage_chunk(9, 5, reasoning_tokens=3, **claims(3), **hits(8)),
    ),
    Truth(9, 5, 3, "engine", 8),
)
add(
    "sglang-older",
    "Older SGLang reports reasoning only at the top of `usage`.",
    WHOLE_REQUEST,
    body(usage(9, 5, prompt_tokens_details=None, reasoning_tokens=3)),
    Truth(9, 5, 3, "engine"),
)
add(
    "ollama",
    "Ollama has no details.",
    BARE_REQUEST,
    paced(chunk({"role": "assistant", "content": "", "reasoning": "a"}), say("b"), say("", "stop"), usage_chunk(9, 2)),
    Truth(9, 2),
)
add(
    "tgi",
    "TGI sends comments, and a usage chunk with an empty id.",
    REQUEST,
    paced(":\n\n", say("a", usage=None), say("b", "length", usage=None), usage_chunk(9, 2) | {"id": ""}),
    Truth(9, 2),
)
_file = add(
    "tensorrt-llm",
    "TensorRT-LLM puts a space after its role chunk.",
    REQUEST,
    paced(chunk({"role": "assistant"}), say("a", "stop"), usage_chunk(9, 1, **hits(0))),
    Truth(9, 1, cached=0),
)
_file["response"]["reads"][0][1] = event(chunk({"role": "assistant"})).replace("\n", " \n", 1)
_openai = {
    "prompt_tokens_details": {"cached_tokens": 8, "audio_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 64, "audio_tokens": 0, "accepted_prediction_tokens": 0},
}
add(
    "openai",
    "OpenAI's details stay as they are.",
    REQUEST,
    paced(say("a", usage=None), FINISH | {"usage": None}, usage_chunk(9, 70, **_openai)),
    Truth(9, 70, 64, "engine", 8),
)
_deepseek = usage(9, 5, prompt_cache_hit_tokens=8, prompt_cache_miss_tokens=1, **hits(8), **claims(3))
add(
    "deepseek",
    "DeepSeek puts usage on the finish chunk.",
    REQUEST,
    paced(chunk({"reasoning_content": "a"}), say("b", "stop", usage=_deepseek)),
    Truth(9, 5, 3, "engine", 8),
)
_old = body(usage(9, 5, prompt_cache_hit_tokens=8, prompt_cache_miss_tokens=1))
_got = _old | {"usage": _old["usage"] | hits(8), "timings": timings(Truth(9, 5, cached=8), 0, 0)}
add(
    "deepseek-hit-tokens",
    "A cache count under DeepSeek's own name gets the usual one too.",
    WHOLE_REQUEST,
    _old,
    Truth(9, 5, cached=8),
    client_gets=dump(_got),
)
add(
    "azure-filter-chunk",
    "A first chunk with empty choices and no usage is not the usage chunk.",
    BARE_REQUEST,
    paced({"choices": [], "prompt_filter_results": []}, say("a", "stop"), usage_chunk(9, 1)),
    Truth(9, 1),
)
_own = timings(Truth(9, 2, cached=8), 5, 7, "llama.cpp")
add(
    "llama.cpp-timings-move-back",
    "Our `include_usage` moves llama.cpp's `timings` off the finish chunk, so they move back.",
    BARE_REQUEST,
    paced(say("a"), FINISH, usage_chunk(9, 2, **hits(8)) | {"timings": _own}),
    Truth(9, 2, cached=8),
)
add(
    "llama.cpp-usage-by-choice",
    "llama.cpp sends one usage chunk for each choice, and the record adds them up.",
    REQUEST | {"n": 2},
    paced(
        chunk({"content": "a"}, index=1),
        say("a"),
        chunk({}, finish="stop", index=1),
        usage_chunk(9, 2, **hits(8)) | {"timings": _own},
        say("b"),
        FINISH,
        usage_chunk(9, 3, **hits(8)) | {"timings": _own},
    ),
    Truth(9, 5, cached=8),
)
_texts = [
    {"choices": [{"text": "a", "index": index, "finish_reason": "stop"}], "usage": usage(9, count), "timings": _own}
    for index, count in ((1, 20), (0, 5))
]
add(
    "llama.cpp-text-usage-by-choice",
    "On text completions, each choice's usage is on its finish chunk.",
    {"model": "m", "prompt": "a", "n": 2, "stream": True, "stream_options": {"include_usage": True}},
    paced(*_texts),
    Truth(9, 25, cached=8),
    path="/v1/completions",
)

_whole = body(usage(9, 5))
_bytes = dump(_whole).encode()
# Level 0 gives the same bytes with every zlib.
for _name, _parts in {"gzip-whole": [_bytes], "gzip-two-members": [_bytes[:50], _bytes[50:]]}.items():
    _packed = b"".join(gzip.compress(part, 0, mtime=1) for part in _parts)
    add(
        _name,
        "A body that is compressed although we asked otherwise is counted, and arrives intact.",
        WHOLE_REQUEST,
        _whole,
        Truth(9, 5),
        response=respond([(300, binary(_packed))], WHOLE | {"content-encoding": "gzip"}),
        client_gets=UNCHANGED,
    )

_with_ids = body(usage(4, 5), THOUGHT)
case(
    "engines/gzip-with-ids",
    "A compressed body is decoded when it has ids to hide.",
    WHOLE_REQUEST,
    _with_ids,
    Truth(4, 5, 2),
    response=respond(
        [(300, binary(gzip.compress(dump(_with_ids).encode(), 0, mtime=1)))], WHOLE | {"content-encoding": "gzip"}
    ),
    client_gets=dump(relay_whole(WHOLE_REQUEST, _with_ids, Truth(4, 5, 2), "vllm", CHAT)[0]),
)

# tokenizer.json makes one token of each word.
_counted = Truth(9, 7, 3, "tokenizer")
for _field in ("reasoning", "reasoning_content"):
    add(
        f"tokenizer-{_field}-stream",
        f"Without ids, the text of `{_field}` is tokenised as one.",
        REQUEST,
        paced(chunk({_field: "one t"}), chunk({_field: "wo\nthree"}), say("Red.", "stop"), usage_chunk(9, 7)),
        _counted,
        needs=["tokenizer"],
    )
    add(
        f"tokenizer-{_field}-whole",
        f"Without ids, the text of `{_field}` is tokenised.",
        WHOLE_REQUEST,
        body(usage(9, 7), message={_field: "one two\nthree", "content": "Red."}),
        _counted,
        needs=["tokenizer"],
    )
add(
    "tokenizer-inline-tags",
    "A thought between inline tags is tokenised, although the tags straddle events.",
    REQUEST,
    paced(say("<thi"), say("nk>one two"), say(" three</th"), say("ink>Red.", "stop"), usage_chunk(9, 7)),
    _counted,
    needs=["tokenizer"],
)
add(
    "tokenizer-after-wrong-zero",
    "The text outranks the engine's 0.",
    WHOLE_REQUEST,
    body(usage(9, 7, **claims(0)), message={"reasoning": "one two three", "content": "Red."}),
    _counted,
    needs=["tokenizer"],
)
add(
    "tokenizer-after-engine",
    "The engine's count above 0 outranks the text.",
    WHOLE_REQUEST,
    body(usage(9, 7, **claims(4)), message={"reasoning": "one two three", "content": "Red."}),
    Truth(9, 7, 4, "engine"),
    needs=["tokenizer"],
)
add(
    "tokenizer-client-leaves",
    "An abandoned stream without ids is estimated from its text.",
    REQUEST,
    paced(chunk({"reasoning": "one two three"}), say("four five"), done=False),
    Truth(ESTIMATE, 5, 3, "tokenizer", usage_source="estimate", outcome="aborted"),
    needs=["tokenizer"],
    ending="client_leaves",
)
add(
    "estimate-from-events",
    "Without ids or a tokenizer, an abandoned stream is estimated from its events.",
    REQUEST,
    paced(say("a"), say("b"), say("c"), done=False),
    Truth(ESTIMATE, 3, usage_source="estimate", outcome="aborted"),
    ending="client_leaves",
)
