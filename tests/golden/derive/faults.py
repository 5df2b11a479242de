"""Faults that other proxies, engines and clients have had."""

import zlib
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
from contract import END, START, TOOL, Truth, case, paced, relay_stream, timings
from wire import CHAT, DONE, SSE, UNCHANGED, WHOLE, Json, Timed, binary, dump, edits, event, golden, respond, usage

OPENS = [1, 11, START, 198]
FINISH = chunk({}, finish="stop")


def fault(
    name: str, about: str, request: Json, answer: list[Timed] | Json, truth: Truth, *rest: str, **more: Any
) -> Json:
    return case(f"faults/{name}", about, request, answer, truth, *rest, **more)


fault(
    "01-no-breakdown",
    "A null breakdown is replaced in place, with no second key.",
    WHOLE_REQUEST,
    body(usage(4, 5, completion_tokens_details=None), THOUGHT),
    Truth(4, 5, 2),
)
fault(
    "02-prompt-opens-thought",
    "The prompt opens the thought, and the engine's 0 is wrong.",
    REQUEST,
    stream([A, B, END, C], OPENS, thinking=True, **claims(0)),
    Truth(4, 4, 2),
)
fault(
    "03-cut-while-thinking",
    "A thought that never ends is all reasoning.",
    REQUEST,
    stream([A, B, C], OPENS, thinking=True, finish="length"),
    Truth(4, 3, 3),
)
fault(
    "04-never-thought",
    "With thinking off, an answer without an end marker is no thought.",
    REQUEST | {"chat_template_kwargs": {"enable_thinking": False}},
    stream([A, B]),
    Truth(4, 2, 0),
)
fault(
    "05-template-closed-thought",
    "The prompt's tail closes the thought, whatever field the engine puts the text in.",
    REQUEST,
    stream([A, B], [START, 271, END, 271], thinking=True, **claims(2)),
    Truth(4, 2, 0),
)
fault(
    "06-tool-call-ends-thought",
    "A tool call's opener ends the thought.",
    REQUEST,
    stream([START, A, B, TOOL, C, TOOL + 1]),
    Truth(4, 6, 2),
)
fault(
    "07-speculative-overshoot",
    "The engine's count is clamped to the completion.",
    WHOLE_REQUEST,
    body(usage(4, 8, **claims(11))),
    Truth(4, 8, 8, "engine"),
    "generic",
)
fault(
    "08-reasoning-above-completion",
    "A stream never shows more reasoning than completion.",
    REQUEST,
    paced(say("a", "stop"), usage_chunk(4, 10, **claims(11))),
    Truth(4, 10, 10, "engine"),
    "generic",
)
_additive = body(usage(10, 2, **claims(7)) | {"total_tokens": 19})
fault(
    "09-additive-reasoning",
    "Reasoning that is counted beside the completion stays so, and the record adds the two.",
    WHOLE_REQUEST,
    _additive,
    Truth(10, 9, 7, "engine"),
    "generic",
)
_hidden = [role(), *(chunk({}, [token]) for token in THOUGHT[:4]), chunk({"content": "c"}, [C], "stop")]
fault(
    "10-hidden-reasoning-stream",
    "The ids of hidden reasoning never reach the client.",
    REQUEST | {"include_reasoning": False},
    paced(*_hidden, usage_chunk(4, 5)),
    Truth(4, 5, 2),
)
fault(
    "10-hidden-reasoning-batch",
    "Batch chat sends the ids of hidden reasoning, and they never reach the client.",
    {"model": "m", "messages": [WHOLE_REQUEST["messages"]], "include_reasoning": False},
    {key: value for key, value in body(usage(4, 5), THOUGHT).items() if key != "prompt_token_ids"},
    Truth(4, 5, 2),
    route=CHAT + "/batch",
)
fault(
    "11-cache-unknown",
    "An unknown cache count stays unknown.",
    WHOLE_REQUEST,
    body(usage(64, 2, prompt_tokens_details=None)),
    Truth(64, 2),
    "generic",
)
fault(
    "12-full-cache-hit",
    "A hit on the whole prompt passes, and a `prompt_n` of 0 divides nothing.",
    REQUEST,
    stream([END, C], [1] * 63 + [START], **hits(64)),
    Truth(64, 2, 0, cached=64),
    "llama-style",
)
_two = [role([1] * 32), role([1] * 32, 1), *tokens(THOUGHT), *tokens(THOUGHT, index=1), usage_chunk(32, 10, **hits(16))]
fault(
    "13-cache-with-two-choices",
    "Two choices count the prompt and its cached part once.",
    REQUEST | {"n": 2},
    paced(*_two),
    Truth(32, 10, 4, cached=16),
)
_llama = timings(Truth(100, 2, cached=80), 50, 20, "llama.cpp")
fault(
    "14-prompt-n-excludes-cache",
    "With only llama.cpp's `timings`, the prompt is `prompt_n` plus `cache_n`.",
    BARE_REQUEST,
    paced(say("a"), FINISH | {"timings": _llama}),
    Truth(100, 2, cached=80),
    "generic",
)
fault(
    "15-cache-not-added-twice",
    "`prompt_tokens` already includes `cache_n`.",
    REQUEST,
    paced(say("a"), FINISH, usage_chunk(100, 2, **hits(80)) | {"timings": _llama}),
    Truth(100, 2, cached=80),
    "generic",
)
fault(
    "16-null-cache-leaf",
    "The engine's null leaf is unknown, and we write no null count of our own.",
    REQUEST,
    paced(say("a", "stop"), usage_chunk(4, 1, **hits(None))),
    Truth(4, 1),
    "generic",
)
fault(
    "17-empty-choices",
    "A client that did not ask for usage never sees the chunk with empty choices.",
    BARE_REQUEST,
    paced(say("a"), FINISH, usage_chunk(3, 1)),
    Truth(3, 1),
    "generic",
)
fault(
    "18-usage-beside-choices",
    "Usage on a chunk that has choices is read.",
    REQUEST,
    paced(say("a"), FINISH, chunk({}, usage=usage(9, 2))),
    Truth(9, 2),
    "generic",
)
fault(
    "19-details-after-finish",
    "The last usage is final, although the finish chunk had one.",
    REQUEST,
    paced(say("a"), FINISH | {"usage": usage(9, 2)}, usage_chunk(9, 2, **hits(8))),
    Truth(9, 2, cached=8),
    "generic",
)
fault(
    "20-null-usage-first",
    "`usage:null` is not the answer.",
    REQUEST,
    paced(say("a", "stop", usage=None), usage_chunk(3, 1)),
    Truth(3, 1),
    "generic",
)
fault(
    "21-null-usage-last",
    "A later null wipes nothing.",
    REQUEST,
    paced(say("a", usage=usage(3, 1)), FINISH | {"usage": None}),
    Truth(3, 1),
    "generic",
)
fault(
    "22-running-totals",
    "Running totals are not summed.",
    BARE_REQUEST | {"stream_options": {"include_usage": True, "continuous_usage_stats": True}},
    paced(say("a", usage=usage(10, 1)), say("b", "stop", usage=usage(10, 2)), usage_chunk(10, 2)),
    Truth(10, 2),
    "generic",
)
fault(
    "23-timings-with-usage",
    "`timings` shares the usage's chunk, also in the llama.cpp style.",
    REQUEST,
    stream(prompt=[1] * 100),
    Truth(100, 5, 2),
    "llama-style",
)
_first, _second = tokens([START, A], finish="length"), tokens([START, END, C], index=1)
fault(
    "24-choices-finish-apart",
    "Each choice has its own thought, and there is one final usage.",
    REQUEST | {"n": 2},
    paced(role(), role(index=1), _first[0], _second[0], _second[1], _first[1], _second[2], usage_chunk(4, 5)),
    Truth(4, 5, 1),
)


def reframed(name: str, about: str, change: Any, request: Json = REQUEST, cuts: tuple[str, ...] = ()) -> None:
    """The same stream with each event's text changed, and with reads that end after each of `cuts`."""
    events = paced(role(), *tokens(THOUGHT[:4], finish=None), chunk({"content": "é"}, [C], "stop"), usage_chunk(4, 5))
    got, _ = relay_stream(request, events, Truth(4, 5, 2), "vllm", CHAT)
    sent = [change(event(payload)) for _, payload in events]
    reads: list[tuple[float, Any]] = []
    for (ms, _), text in zip(events, sent, strict=True):
        for cut in cuts:
            if cut in text:
                before, text = text.split(cut, 1)
                reads.append((ms, before + cut))
        reads.append((ms, text))
    pairs = [(old, change(new) if new else "") for old, new in zip(sent, got, strict=True)]
    fault(name, about, request, events, Truth(4, 5, 2), response=respond(reads), client_gets=edits(pairs))


reframed("26-split-events", "Events are cut inside a key and between their last two bytes.", str, cuts=('"usa', "}\n"))
reframed("27-crlf", "CRLF endings are read and kept.", lambda text: text.replace("\n", "\r\n"), cuts=("\r\n\r",))
reframed(
    "27-crlf-dropped-usage",
    "A dropped event takes its last LF with it.",
    lambda text: text.replace("\n", "\r\n"),
    BARE_REQUEST,
    cuts=("\r\n\r",),
)
reframed("27-cr", "Bare CR endings are read and kept.", lambda text: text.replace("\n", "\r"))
reframed("28-no-space", "The space after `data:` is optional.", lambda text: text.replace("data: ", "data:"))
fault(
    "29-comments",
    "Comments pass, and start no clock.",
    REQUEST,
    [(5, ":\n\n"), (50, ": wait\n\n"), *stream()],
    Truth(4, 5, 2),
)

_events = paced(say("a"), say("b", "stop"), usage_chunk(3, 2))
_packer = zlib.compressobj(0, wbits=31)
_packed = [(ms, _packer.compress(event(doc).encode()) + _packer.flush(zlib.Z_SYNC_FLUSH)) for ms, doc in _events]
_packed.append((_events[-1][0], _packer.flush()))
_zipped = respond([(ms, binary(data)) for ms, data in _packed], SSE | {"content-encoding": "gzip"})
fault(
    "30-gzip-stream",
    "One gzip member, flushed after each event, is counted and arrives intact.",
    REQUEST,
    _events,
    Truth(3, 2),
    "generic",
    response=_zipped,
    client_gets=UNCHANGED,
)
fault(
    "30-gzip-with-hidden-usage",
    "A gzip stream is decoded when it holds something that we asked for.",
    BARE_REQUEST,
    _events,
    Truth(3, 2),
    "generic",
    response=_zipped,
    client_gets=relay_stream(BARE_REQUEST, _events, Truth(3, 2), "generic", CHAT)[0],
)

_events = paced(say("a", "stop"), usage_chunk(3, 1), done=False)
_got, _ = relay_stream(REQUEST, _events, Truth(3, 1), "generic", CHAT)
fault(
    "31-no-last-blank-line",
    "The last event counts without its blank line, and no [DONE] is invented.",
    REQUEST,
    _events,
    Truth(3, 1),
    "generic",
    client_gets="".join(_got).rstrip("\n"),
    response=respond([(100, event(_events[0][1])), (110, event(_events[1][1]).rstrip("\n"))]),
)
_start = [role(), *tokens(THOUGHT[:3], finish=None)]
fault(
    "31-broken-stream",
    "A broken stream breaks the client's too, and the ids seen are recorded.",
    REQUEST,
    paced(*_start, done=False),
    Truth(4, 3, 2, usage_source="token_ids", outcome="failed"),
    ending="broken",
)
fault(
    "32-error-inside-200",
    "An error event passes unchanged, and the request has failed.",
    REQUEST,
    paced(*_start, 'data: {"error": {"message": "x", "code": 500}}\n\n'),
    Truth(4, 3, 2, usage_source="token_ids", outcome="failed"),
)
fault(
    "33-client-leaves",
    "The last running usage is recorded when the client leaves.",
    BARE_REQUEST | {"stream_options": {"include_usage": True, "continuous_usage_stats": True}},
    paced(say("abc", usage=usage(10, 3)), done=False),
    Truth(10, 3, outcome="aborted"),
    "generic",
    ending="client_leaves",
)
fault(
    "34-longer-body", "A body with a content-length grows.", WHOLE_REQUEST, body(usage(4, 5), THOUGHT), Truth(4, 5, 2)
)
fault(
    "35-shorter-body",
    "A body shrinks, and keeps none of its old tail.",
    WHOLE_REQUEST,
    body(usage(4, 200), [START, *[12345] * 197, END, C]),
    Truth(4, 200, 197),
)

_long = ['{"model":"m","messages":[{"role":"user","content":"', {"repeat": "the cat ", "times": 9000}, '"}]']
fault(
    "36-big-prompt",
    "A request above a gateway's usual 32 KiB buffer is metered.",
    REQUEST,
    stream(),
    Truth(4, 5, 2),
    body=[*_long, ',"stream":true,"stream_options":{"include_usage":true}}'],
    engine_gets={"edits": [["true}}", 'true},"return_token_ids":true}']]},
)
_vector = [
    '{"data":[{"embedding":[',
    {"repeat": "-0.0123456789,", "times": 220_000},
    '1]}],"usage":',
    dump(usage(7, 0)),
    "}",
]
golden(
    "faults/37-big-response",
    "3 MB of embeddings pass, and the usage after them is read.",
    "vllm",
    "/v1/embeddings",
    '{"model":"m","input":"a"}',
    response=respond([(50, _vector)], WHOLE),
    record={"api": "embeddings", "outcome": "completed", "prompt_tokens": 7, "skipped": None},
)

_burst: list[Timed] = [(10_000 + at * 0.2, say("a" * 100)) for at in range(4)]
fault(
    "40-one-burst",
    "Tokens that arrive within a millisecond have no rate.",
    REQUEST,
    [*_burst, (10_000.8, FINISH), (10_000.9, usage_chunk(4, 500)), (10_001, DONE)],
    Truth(4, 500),
    "generic",
)
_late: list[Timed] = [(9900 + at * 20, chunk({"content": "a"})) for at in range(10)]
fault(
    "41-hidden-reasoning-is-timed",
    "The clock starts at the role chunk, so the rate is 50 a second.",
    REQUEST | {"include_reasoning": False},
    [(100, role()), *_late, (10_100, FINISH), (10_101, usage_chunk(4, 501, **claims(490))), (10_102, DONE)],
    Truth(4, 501, 490, "engine"),
    record={"predicted_ms": 10_000},
)
_steps: list[Timed] = [(100 * n, say("a", "stop" if n == 11 else None, usage=usage(4, n))) for n in range(1, 12)]
fault(
    "42-running-usage-is-not-final",
    "Eleven tokens 100 ms apart take 1000 ms, reported once.",
    BARE_REQUEST | {"stream_options": {"include_usage": True, "continuous_usage_stats": True}},
    [*_steps, (1150, usage_chunk(4, 11)), (1151, DONE)],
    Truth(4, 11),
    "generic",
    record={"predicted_ms": 1000},
)
fault(
    "43-cache-and-prefill-rate",
    "In the llama.cpp style, 10 new tokens in 100 ms are 100 a second.",
    REQUEST,
    stream(prompt=[1] * 1000, **hits(990)),
    Truth(1000, 5, 2, cached=990),
    "llama-style",
)
