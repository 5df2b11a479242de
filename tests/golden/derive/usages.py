"""Usages as other servers and gateways write them."""

from typing import Any

from chunks import REQUEST, WHOLE_REQUEST, body, chunk, hits, say, usage_chunk
from contract import ESTIMATE, Truth
from wire import CHAT, DONE, WHOLE, Json, dump, event, golden, named, respond, usage


def whole(name: str, about: str, counts: Json, record: Json, added: Json | None = None, **more: Any) -> None:
    response, got = respond([(100, dump(body(counts, **more)))], WHOLE), dump(body(counts | (added or {}), **more))
    golden(
        f"usages/{name}", about, "untimed", CHAT, dump(WHOLE_REQUEST), response=response, client_gets=got, record=record
    )


def streamed(name: str, about: str, events: list[Any], record: Json, request: Json = REQUEST, path: str = CHAT) -> None:
    response = respond([(100 + 10 * at, event(one)) for at, one in enumerate(events)])
    golden(f"usages/{name}", about, "untimed", path, dump(request), response=response, record=record)


def messages(name: str, about: str, first: Json, last: Json, truth: Truth) -> None:
    events = [
        named("message_start", message={"id": "m1", "usage": first}),
        named("message_delta", delta={"stop_reason": "end_turn"}, usage=last),
        named("message_stop"),
    ]
    record = truth.record(response_id="m1", finish_reason="stop")
    streamed(name, about, events, record, WHOLE_REQUEST | {"stream": True}, "/v1/messages")


whole(
    "thought-only-in-total",
    "What the total has beyond prompt and completion is hidden reasoning. The total is not lowered.",
    usage(14, 4) | {"total_tokens": 318},
    Truth(14, 304, 300, "engine").record(),
)
for _key in ("cached_tokens", "num_cached_tokens", "cache_read_input_tokens"):
    whole(
        f"cached-as-{_key}",
        "A cached count under another name gets the usual one too.",
        usage(90, 4) | {_key: 64},
        Truth(90, 4, cached=64).record(cached_source="engine"),
        hits(64),
    )
whole(
    "cache-beside-the-prompt",
    "This gateway leaves the cached tokens out of the prompt, as Anthropic does. They are no hidden thought.",
    usage(10, 4, cache_read_input_tokens=64) | {"total_tokens": 78},
    Truth(74, 4, cached=64).record(),
)
whole(
    "strings",
    "Counts may be written as strings.",
    {"prompt_tokens": "33", "completion_tokens": "4", "total_tokens": "37"},
    Truth(33, 4).record(),
)
whole(
    "all-zero",
    "A usage of zeros beside real text is no usage, so the record has estimates. The client's stays.",
    usage(0, 0),
    {"prompt_tokens": ESTIMATE, "completion_tokens": 3, "usage_source": "estimate", "skipped": "no_usage"},
    message={"content": "The Danube."},
)
whole(
    "all-zero-without-output",
    "Beside no output at all, it is believed.",
    usage(0, 0),
    Truth(0, 0).record(),
    message={"content": ""},
)
whole(
    "own-usage-before-a-vendors",
    "A vendor's usage is not read where the reply has its own.",
    usage(9, 2),
    Truth(9, 2).record(),
    x_vendor={"usage": usage(90, 20)},
)
streamed(
    "vendors-usage-before-its-own",
    "Whichever comes first.",
    [say("a", "stop"), {"x_vendor": {"usage": usage(90, 20, cached_tokens=80)}} | usage_chunk(9, 2), DONE],
    Truth(9, 2).record(),
)
streamed(
    "in-a-vendors-member",
    "Without a usage of its own, a chunk may have one in a vendor's member.",
    [say("a"), say("b", "stop", x_vendor={"id": "other", "usage": usage(27, 5)}), DONE],
    Truth(27, 5).record(response_id="c"),
)
streamed(
    "in-each-choice",
    "A usage in a choice covers that choice.",
    [
        *(
            {
                "choices": [
                    {"index": index, "delta": {"content": "a"}, "finish_reason": "stop", "usage": usage(21, count)}
                ]
            }
            for index, count in enumerate((5, 3))
        ),
        DONE,
    ],
    Truth(21, 8).record(),
    REQUEST | {"n": 2},
)
streamed(
    "engine-aborts",
    "An answer that the engine aborted has failed, and is counted.",
    [say("a"), chunk({}, finish="abort"), usage_chunk(6, 1), DONE],
    Truth(6, 1, outcome="failed").record(finish_reason="abort"),
)
_start = {"input_tokens": 12, "cache_read_input_tokens": 2000, "output_tokens": 1}
messages(
    "zeros-in-the-last-event",
    "Zeros in `message_delta` stand for counts that it does not repeat.",
    _start,
    {"input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 5},
    Truth(2012, 5, cached=2000),
)
messages(
    "all-of-the-prompt-turns-out-cached",
    "A 0 is real if those tokens have moved to another count.",
    {"input_tokens": 64, "output_tokens": 1},
    {"input_tokens": 0, "cache_read_input_tokens": 64, "output_tokens": 5},
    Truth(64, 5, cached=64),
)
_answer = {"input_tokens": 181, "cache_read_input_tokens": 0, "output_tokens": 8}
messages(
    "iterations",
    "After a compaction, the usage's own counts are only those of the last iteration.",
    _start,
    _answer | {"iterations": [_start | {"type": "compaction", "output_tokens": 83}, _answer | {"type": "message"}]},
    Truth(2193, 91, cached=2000),
)
