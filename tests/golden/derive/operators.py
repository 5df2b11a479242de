"""What operators set: tenants, path prefixes, `strict` and limits. Also the routes that are not metered."""

import gzip
import hashlib
from typing import Any

from chunks import REQUEST, THOUGHT, WHOLE_REQUEST, A, body, chunk, role, stream, tokens, usage_chunk
from contract import SETTINGS, Truth, case, paced
from wire import CHAT, TEXT, WHOLE, binary, dump, golden, respond, usage


def fingerprint(key: str) -> str:
    return "key-" + hashlib.sha256(key.encode()).hexdigest()[:16]


SETTINGS["billing"] = SETTINGS["vllm"] | {
    "strict": True,
    "path_prefixes": ["/llm"],
    "tenant": {"header": "x-tenant", "names": {fingerprint("known"): "acme"}},
    "timings": {"style": "off"},
    "usage": {"prompt_tokens_details": False},
}
SETTINGS["small"] = SETTINGS["vllm"] | {"limits": {"held_bytes_per_request": 4096, "choices": 2}}
ANSWER, EXACT = body(usage(4, 5), THOUGHT), Truth(4, 5, 2)


def billed(name: str, about: str, settings: str = "billing", **members: Any) -> None:
    case(f"operators/{name}", about, WHOLE_REQUEST, ANSWER, EXACT, settings, **members)


billed(
    "tenant-from-key",
    "A key is recorded only as its fingerprint.",
    "vllm",
    headers={"authorization": "Bearer secret"},
    record={"tenant": fingerprint("secret")},
)
billed(
    "tenant-from-anthropic-key",
    "Anthropic's clients send the key in `x-api-key`.",
    "vllm",
    headers={"x-api-key": "secret"},
    record={"tenant": fingerprint("secret")},
)
billed(
    "tenant-named",
    "A fingerprint can have a name.",
    headers={"authorization": "bearer known"},
    record={"tenant": "acme"},
)
billed(
    "tenant-from-header",
    "The configured header comes first.",
    headers={"authorization": "Bearer known", "x-tenant": 'a"<b>'},
    record={"tenant": 'a"<b>'},
)
billed("no-tenant", "With no key there is no tenant, and the style `off` adds no `timings`.", record={"tenant": None})
billed("path-prefix", "Routes under a configured prefix are metered.", route="/llm" + CHAT)
case(
    "operators/strict-stream", "`strict` lets a request that can be counted pass.", REQUEST, stream(), EXACT, "billing"
)
case(
    "routes/invocations-text",
    "`/invocations` with a prompt is a text completion.",
    {"model": "m", "prompt": "a"},
    {"choices": [{"index": 0, "text": "b", "finish_reason": "stop"}], "usage": usage(1, 1)},
    Truth(1, 1),
    "vllm",
    TEXT,
    route="/invocations",
)
case(
    "routes/invocations-chat",
    "`/invocations` with messages is chat.",
    WHOLE_REQUEST,
    ANSWER,
    EXACT,
    route="/invocations",
)

_zipped = {
    "body": binary(gzip.compress(dump(WHOLE_REQUEST).encode(), 0, mtime=1)),
    "headers": {"content-encoding": "gzip"},
}
_refused = {"engine_gets": None, "client_gets": None}
golden(
    "operators/strict-unreadable",
    "`strict` refuses a request that cannot be read.",
    "billing",
    CHAT,
    '{"model":"m","stream":tru}',
    client_status=400,
    record={"outcome": "failed", "status": 400, "skipped": "unreadable_request"},
    **_refused,
)
golden(
    "operators/strict-encoded",
    "`strict` refuses a compressed request.",
    "billing",
    CHAT,
    client_status=415,
    record={"outcome": "failed", "status": 415, "skipped": "encoded_request"},
    **_refused,
    **_zipped,
)
golden(
    "operators/encoded-request",
    "Without `strict` a compressed request passes, and its record says so.",
    "vllm",
    CHAT,
    response=respond([(5, '{"choices":[]}')], WHOLE),
    record={"outcome": "completed", "skipped": "encoded_request"},
    **_zipped,
)

_text = "word " * 1200
case(
    "operators/long-answer-under-small-limit",
    "Text is not held, so its length meets no limit.",
    WHOLE_REQUEST,
    body(usage(4, 5), THOUGHT, {"content": _text}),
    EXACT,
    "small",
)
case(
    "operators/long-request-under-small-limit",
    "A request's text is not held either.",
    REQUEST | {"messages": [{"role": "user", "content": _text}]},
    stream(),
    EXACT,
    "small",
)
case(
    "operators/long-ids-under-small-limit",
    "Ids are hidden and counted in constant memory.",
    REQUEST,
    stream(prompt=[1234] * 1500),
    Truth(1500, 5, 2),
    "small",
)
case(
    "operators/long-event-under-small-limit",
    "An event above the limit flows on whole, with its ids hidden.",
    REQUEST,
    paced(role(), *tokens(THOUGHT[:4], finish=None), chunk({"content": _text}, [A], "stop"), usage_chunk(4, 5)),
    EXACT,
    "small",
    record={"skipped": "too_large"},
)
case(
    "operators/too-many-choices",
    "Past the limit on choices the engine's totals are still recorded, and ids stay hidden.",
    REQUEST | {"n": 3},
    paced(*(chunk({"content": "a"}, [A], "stop", index) for index in (0, 1, 4_000_000_000)), usage_chunk(4, 3)),
    Truth(4, 3),
    "small",
    record={"skipped": "too_many_choices"},
)

for _name, _method, _route in [
    ("stored-response", "GET", "/v1/responses/resp_1"),
    ("cancel-response", "POST", "/v1/responses/resp_1/cancel"),
    ("count-tokens", "POST", "/v1/messages/count_tokens"),
    ("render", "POST", CHAT + "/render"),
    ("preflight", "OPTIONS", CHAT),
]:
    golden(
        f"routes/unmetered-{_name}",
        "This is no use of the model, so it passes untouched and leaves no record.",
        "billing",
        _route,
        dump(REQUEST) if _method == "POST" else "",
        method=_method,
        response=respond([(5, dump(ANSWER))], WHOLE),
        record=None,
    )

for _name, _members in {
    "stream": '"stream":"maybe"',
    "include-usage": '"stream":true,"stream_options":{"include_usage":[]}',
    "long-number": '"stream":true,"stream_options":{"include_usage":1.' + "0" * 200 + "e-999}",
}.items():
    golden(
        f"operators/strict-unclear-{_name}",
        "`strict` refuses a request for which it cannot tell whether usage will come.",
        "billing",
        CHAT,
        f'{{"model":"m",{_members}}}',
        client_status=400,
        record={"outcome": "failed", "status": 400, "skipped": "unreadable_request"},
        **_refused,
    )
golden(
    "operators/strict-background-stream",
    "A background response goes on after its client leaves, and can be fetched later.",
    "billing",
    "/v1/responses",
    '{"model":"m","input":"Hi","stream":true,"background":true}',
    client_status=400,
    record={"outcome": "failed", "status": 400, "skipped": "no_usage"},
    **_refused,
)
