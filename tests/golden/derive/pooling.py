"""Embeddings and the other pooling routes, and audio."""

import re
from typing import Any

from contract import ESTIMATE, Truth, times, with_timings
from recorded import text_of, timed_texts
from wire import CORPUS, WHOLE, Json, dump, golden, parse, respond

POOLING, AUDIO = "vllm-0.32-pooling", "vllm-0.32-audio"
MULTIPART = {"content-type": "multipart/form-data; boundary=b"}


def pools(
    name: str, stem: str, api: str, prompt: int | None, route: str = "", request: Json | None = None, **record: Any
) -> None:
    recording = parse((CORPUS / POOLING / f"{stem}.json").read_text())
    record = {
        "api": api,
        "outcome": "completed",
        "prompt_tokens": prompt or ESTIMATE,
        "reasoning_tokens": None,
        "usage_source": "engine" if prompt else "estimate",
        "timing_source": "none",
    } | record
    golden(
        name,
        f"The recorded case {stem} passes unchanged, and is metered.",
        "vllm",
        route or recording["path"],
        dump(request or recording["plain"]["request"]),
        recording=f"{POOLING}/{stem}#plain",
        record=record,
    )


for _stem in ("float", "base64", "bytes"):
    pools(
        f"{POOLING}/embeddings-{_stem}",
        f"embeddings-{_stem}",
        "embeddings",
        12,
        model="sentence-transformers/all-MiniLM-L6-v2",
    )
pools(f"{POOLING}/embeddings-bytes-only", "embeddings-bytes-only", "embeddings", None, skipped="no_usage")
_pooled = parse(text_of(parse((CORPUS / POOLING / "pooling.json").read_text())["plain"]))["usage"]["prompt_tokens"]
for _stem, _prompt in {"pooling": _pooled, "classify": 7, "score": 22, "rerank": 22}.items():
    pools(f"{POOLING}/{_stem}", _stem, _stem, _prompt)
for _route, _stem in {"/v1/score": "score", "/rerank": "rerank", "/v2/rerank": "rerank"}.items():
    pools(f"routes/{_route[1:].replace('/', '-')}", _stem, _stem, 22, _route)
pools("routes/infinity-embeddings", "embeddings-base64", "embeddings", 12, "/embeddings")
_picture = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}, {"type": "text", "text": "a"}]
pools(
    "routes/embeddings-of-messages",
    "embeddings-base64",
    "embeddings",
    12,
    request={"messages": [{"role": "user", "content": _picture}]},
)
pools("routes/invocations-embeddings", "embeddings-base64", "embeddings", 12, "/invocations")
pools("routes/invocations-score", "score", "score", 22, "/invocations")
pools("routes/invocations-rerank", "rerank", "rerank", 22, "/invocations")
golden(
    "routes/v2-embed",
    "Cohere's shape has its count under `billed_units`.",
    "vllm",
    "/v2/embed",
    '{"model":"m","texts":["a"]}',
    response=respond(
        [(5, '{"embeddings":{"float":[[0.5]]},"meta":{"billed_units":{"input_tokens":3,"image_tokens":0}}}')], WHOLE
    ),
    record={"api": "embeddings", "prompt_tokens": 3},
)
golden(
    "routes/v2-embed-images",
    "For images, vLLM has the whole prompt in `image_tokens`.",
    "vllm",
    "/v2/embed",
    '{"model":"m","images":["data:image/png;base64,AAAA"]}',
    response=respond(
        [(5, '{"embeddings":{"float":[[0.5]]},"meta":{"billed_units":{"input_tokens":0,"image_tokens":577}}}')], WHOLE
    ),
    record={"api": "embeddings", "prompt_tokens": 577},
)
golden(
    "routes/invocations-bytes-of-messages",
    "At `/invocations`, messages may be answered with embeddings whose usage is in a header.",
    "generic",
    "/invocations",
    '{"model":"m","messages":[],"encoding_format":"bytes"}',
    recording=f"{POOLING}/embeddings-bytes#plain",
    record={"api": "embeddings", "prompt_tokens": 12, "skipped": None},
)
_rows = [{"index": at, "start": at * 4, "end": at * 4 + 4} for at in range(200)]
golden(
    "routes/embeddings-long-metadata",
    "The `metadata` header grows with the inputs, and its usage comes last.",
    "vllm",
    "/v1/embeddings",
    '{"model":"m","input":"a","encoding_format":"bytes"}',
    response=respond(
        [(5, {"repeat": "{\0\0\0", "times": 200})],
        {
            "content-type": "application/octet-stream",
            "metadata": dump({"data": _rows, "usage": {"prompt_tokens": 600, "total_tokens": 600}}),
        },
    ),
    record={"api": "embeddings", "prompt_tokens": 600, "skipped": None},
)


def form(fields: Json, sound: str = "RIFF") -> str:
    """The file comes first, so that every field follows it."""
    parts = [('file"; filename="a.wav', sound), *fields.items()]
    return (
        "".join(f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n' for name, value in parts)
        + "--b--\r\n"
    )


def hears(name: str, about: str, fields: Json, record: Json, route: str = "transcriptions", **members: Any) -> None:
    golden(
        name,
        about,
        members.pop("settings", "vllm"),
        f"/v1/audio/{route}",
        members.pop("body", form(fields)),
        headers=members.pop("headers", MULTIPART),
        record={"api": route[:-1]} | record,
        **members,
    )


_spoken = Truth(283, 11).record(stream=True, model="openai/whisper-tiny")
for _stem in ("transcription-stream", "transcription-continuous-stream", "translation-stream"):
    _exchange = parse((CORPUS / AUDIO / f"{_stem}.json").read_text())["plain"]
    _texts = timed_texts(_exchange)
    _clock = times([], [ms for ms, text in _texts if '"delta"' in text])
    hears(
        f"{AUDIO}/{_stem}",
        f"The recorded case {_stem}.",
        _exchange["form"],
        _spoken | _clock,
        _stem.split("-")[0] + "s",
        recording=f"{AUDIO}/{_stem}#plain",
        client_gets=with_timings(_texts, Truth(283, 11), _clock),
    )
hears(
    f"{AUDIO}/transcription-whole",
    "A whole transcription reports a duration.",
    {"model": "w"},
    {"audio_seconds": 3, "prompt_tokens": None, "model": "w", "stream": False, "skipped": None},
    recording=f"{AUDIO}/transcription-whole#plain",
)

_events = text_of(parse((CORPUS / AUDIO / "transcription-stream.json").read_text())["plain"]).split("\n\n")
_hidden: Json = {
    "recording": f"{AUDIO}/transcription-stream#plain",
    "client_gets": {"edits": [[_events[-3] + "\n\n", ""]]},
}
_asks = {"stream": "true", "stream_include_usage": "true"}
hears(
    f"{AUDIO}/transcription-usage-not-asked",
    "A stream that did not ask for usage is counted, and sees none.",
    {"stream": "true"},
    _spoken,
    engine_gets=form(_asks),
    **_hidden,
)
_sound = 'RIFF\r\n--bb\r\n--\r\n-b--\r\nContent-Disposition: form-data; name="stream"\r\n\r\nfalse\r'.replace(
    "--bb", "--c"
)
hears(
    "routes/audio-looks-like-a-form",
    "An upload's bytes are no fields, and the boundary may be quoted.",
    {},
    _spoken,
    body=form({"stream": "True"}, _sound),
    engine_gets=form(_asks | {"stream": "True"}, _sound),
    headers={"content-type": 'Multipart/Form-Data; charset=utf-8; boundary="b"'},
    **_hidden,
)
_first = '\n--b\r\nContent-Disposition: form-data; name="stream"\r\n\r\ntrue\r\n'
hears(
    "routes/audio-after-a-blank-line",
    "The engine passes over line endings before the first field.",
    {},
    _spoken,
    body=_first + form({}),
    engine_gets=_first + form({"stream_include_usage": "true"}),
    **_hidden,
)
hears(
    "routes/audio-declines-usage",
    "A stream that declines usage is counted, since the last of a repeated field wins.",
    _asks | {"stream_include_usage": "false"},
    _spoken,
    engine_gets={
        "edits": [["--b--", '--b\r\nContent-Disposition: form-data; name="stream_include_usage"\r\n\r\ntrue\r\n--b--']]
    },
    **_hidden,
)
_pair = parse((CORPUS / AUDIO / "transcription-running-usage-asleep-stream.json").read_text())
_woken = re.findall(r'data: [^\n]*"choices":\[\],[^\n]*\n\n|,"usage":{[^}]*}', text_of(_pair["with_ids"]))
hears(
    f"{AUDIO}/transcription-running-usage-asleep",
    "Running usage that only our field wakes does not appear.",
    _pair["plain"]["form"],
    _spoken,
    engine_gets=form(_pair["plain"]["form"] | {"stream_include_usage": "true"}),
    recording=f"{AUDIO}/transcription-running-usage-asleep-stream#with_ids",
    client_gets={"edits": [[text, ""] for text in _woken]},
)
_tokens = {
    "type": "tokens",
    "input_tokens": 14,
    "output_tokens": 4,
    "total_tokens": 18,
    "input_token_details": {"audio_tokens": 14},
}
_whole = [(5.0, dump({"text": "a", "usage": _tokens}))]
hears(
    "routes/audio-token-usage",
    "OpenAI's transcriptions may report tokens.",
    {"model": "w"},
    Truth(14, 4).record(),
    settings="generic",
    response=respond(_whole, WHOLE),
    client_gets=with_timings(_whole, Truth(14, 4), times([], [])),
)
_typed = [
    {"type": "transcript.text.delta", "delta": "a"},
    {"type": "transcript.text.done", "text": "a", "usage": _tokens},
]
_texts = [(5.0 * at, f"data: {dump(doc)}\n\n") for at, doc in enumerate(_typed, 1)]
hears(
    "routes/audio-typed-events",
    "Another engine is sent no extra field, and its last event has the usage.",
    {"stream": "true"},
    Truth(14, 4).record(),
    settings="generic",
    response=respond(_texts),
    client_gets=with_timings(_texts, Truth(14, 4), times([], [5])),
)
hears(
    "routes/audio-plain-text",
    "A transcription as plain text has no usage.",
    {"response_format": "text"},
    {"outcome": "completed", "usage_source": "none"},
    response=respond([(5, "Hello.")], {"content-type": "text/plain"}),
)
