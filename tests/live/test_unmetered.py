"""No spelling of a request, and no way of reading its answer, goes uncounted."""

import codecs
import contextlib
import http.client
import json
import socket
from collections.abc import Iterator
from dataclasses import asdict

import pytest

from answers import chat_request, choices_of, usage_shown
from client import Reply, connect, fetch, send
from engines import Counts, Engine, wait_until
from proxies import Proxy
from rules import shows_ids
from wire import Json, payloads

CHAT = "/v1/chat/completions"
WHOLE = json.dumps(chat_request())


def ending(members: str) -> str:
    return f"{WHOLE[:-1]}, {members}}}"


STREAM = ending('"stream": true')
MEMBERS = {
    "plain": '"stream": true',
    **{f"stream-{word}": f'"stream": "{word}"' for word in ("true", "TRUE", "yes", "on", "y", "t", "1", "false", "no")},
    **{f"stream-number-{number}": f'"stream": {number}' for number in ("1", "1.0", "1e0", "0")},
    "stream-null": '"stream": null',
    "stream-escaped-value": r'"stream": "\u0074rue"',
    "last-stream-true": '"stream": false, "stream": true',
    "last-stream-false": '"stream": true, "stream": false',
    "escaped-key": r'"\u0073tre\u0061m": true',
    "nan": '"stream": true, "extra": [NaN, Infinity, -Infinity]',
    "stream-nested-only": '"extra": {"stream": true}',
    "options-null": '"stream": true, "stream_options": null',
    "options-empty": '"stream": true, "stream_options": {}',
    "options-first": '"stream_options": {"include_usage": false}, "stream": true',
    "usage-false": '"stream": true, "stream_options": {"include_usage": false}',
    "usage-null": '"stream": true, "stream_options": {"include_usage": null}',
    "usage-no": '"stream": true, "stream_options": {"include_usage": "no"}',
    "usage-yes": '"stream": true, "stream_options": {"include_usage": "yes"}',
    "usage-escaped-key": r'"stream": true, "stream_opti\u006fns": {"include_\u0075sage": false}',
    "last-usage-false": '"stream": true, "stream_options": {"include_usage": true, "include_usage": false}',
    "last-options-null": '"stream": true, "stream_options": {"include_usage": true}, "stream_options": null',
    "running-usage": '"stream": true, "stream_options": {"include_usage": true, "continuous_usage_stats": true}',
    "running-usage-asleep": '"stream": true, "stream_options": {"include_usage": 0, "continuous_usage_stats": true}',
    "ids-false": '"stream": true, "return_token_ids": false',
    "ids-false-whole": '"return_token_ids": false',
    "ids-null": '"stream": true, "return_token_ids": null',
    "ids-yes": '"stream": true, "return_token_ids": "yes"',
    "last-ids-false": '"return_token_ids": true, "stream": true, "return_token_ids": false',
}
SPELLINGS: dict[str, tuple[str, bytes]] = {
    **{name: (CHAT, ending(members).encode()) for name, members in MEMBERS.items()},
    "white-space": (CHAT, f"\r\n\t {STREAM} \r\n".encode()),
    "byte-order-mark": (CHAT, codecs.BOM_UTF8 + STREAM.encode()),
    **{name: (CHAT, STREAM.encode(name)) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be")},
    "utf-16-whole": (CHAT, WHOLE.encode("utf-16")),
    "percent-escape": ("/v1/%63hat/completion%73", STREAM.encode()),
    "escaped-slash": ("/v1/chat%2Fcompletions", STREAM.encode()),
    "escaped-slash-lower-case": ("/v1%2fchat%2fcompletions", STREAM.encode()),
    "query": (f"{CHAT}?api-version=1&next=/v1/models", STREAM.encode()),
    "invocations": ("/invocations", STREAM.encode()),
    "invocations-whole": ("/invocations", WHOLE.encode()),
    "invocations-utf-16": ("/invocations", ending('"stream": "yes"').encode("utf-16")),
}


def seen(reply: Reply) -> object:
    """What a client can tell about a reply, apart from the accounting."""
    documents = reply.documents
    return {
        "stream": reply.is_stream,
        "choices": choices_of(documents),
        "ids": shows_ids(documents),
        "usage": usage_shown(documents),
        "fingerprint": documents[-1].get("system_fingerprint"),
    }


@pytest.fixture(scope="session")
def plain_counts(qwen3: Engine) -> Counts:
    return qwen3.true_counts(chat_request())


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_odd_spelling_is_counted_like_the_plain_one(qwen3_proxy: Proxy, plain_counts: Counts, spelling: str) -> None:
    path, body = SPELLINGS[spelling]
    direct = fetch(qwen3_proxy.engine.port, "POST", path, body)
    proxied = fetch(qwen3_proxy.port, "POST", path, body)

    assert seen(proxied) == seen(direct)
    qwen3_proxy.check_record(
        proxied.request_id, api="chat", stream=direct.is_stream, usage_source="engine", **asdict(plain_counts)
    )


@contextlib.contextmanager
def streaming(proxy: Proxy, request: Json) -> Iterator[tuple[http.client.HTTPResponse, str]]:
    """A stream that the client leaves when the block ends."""
    connection = connect(proxy.port)
    connection.connect()
    # A small window, so that a client that stops reading is felt soon.
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    request_id = send(connection, "POST", CHAT, json.dumps(request | {"stream": True}).encode())
    with contextlib.closing(connection), connection.getresponse() as response:
        assert response.status == 200
        yield response, request_id


def events(response: http.client.HTTPResponse) -> Iterator[Json]:
    for line in response:
        if line.startswith(b"data: {"):
            yield from payloads(line.decode(), stream=True)


@pytest.mark.parametrize("asks_for_usage", [True, False], ids=["usage-asked", "usage-not-asked"])
def test_client_that_leaves_at_the_finish_chunk_is_counted_whole(proxy: Proxy, asks_for_usage: bool) -> None:
    request = chat_request(stream_options={"include_usage": asks_for_usage})
    truth = proxy.engine.true_counts(request)
    with streaming(proxy, request) as (response, request_id):
        next(event for event in events(response) if event["choices"][0].get("finish_reason"))

    # The usage chunk races the client's leaving, so either outcome is right. The counts are the same.
    outcome = proxy.record(request_id)["outcome"]
    assert outcome in ("completed", "aborted")
    proxy.check_record(request_id, outcome=outcome, **asdict(truth))


def test_client_that_leaves_midway_is_counted_and_the_engine_stops(qwen3_proxy: Proxy) -> None:
    engine, read, allowed = qwen3_proxy.engine, 20, 8000
    truth = engine.true_counts(chat_request())
    _, before = engine.token_counters()
    with streaming(qwen3_proxy, chat_request(max_tokens=allowed, ignore_eos=True)) as (response, request_id):
        for _ in zip(range(read + 1), events(response), strict=False):  # the role chunk has no token
            pass

    qwen3_proxy.check_record(request_id, outcome="aborted", usage_source="token_ids", prompt_tokens=truth.prompt_tokens)
    # vLLM updates its gauge of running requests only on a step, so make one.
    engine.true_counts(chat_request(max_tokens=1))
    generated = engine.token_counters()[1] - before - 1
    assert read <= qwen3_proxy.record(request_id)["completion_tokens"] <= generated < allowed


@pytest.mark.parametrize("resumes", [True, False], ids=["then-resumes", "then-leaves"])
def test_client_that_stops_reading_is_counted(qwen3_proxy: Proxy, resumes: bool) -> None:
    engine, choices, length = qwen3_proxy.engine, 16, 256
    truth = engine.true_counts(chat_request())
    # Log probabilities make about 6 MB, more than the sockets between the proxy and the client hold.
    request = chat_request(n=choices, temperature=1, max_tokens=length, ignore_eos=True, logprobs=True, top_logprobs=20)
    _, before = engine.token_counters()
    with streaming(qwen3_proxy, request) as (response, request_id):
        wait_until("the last token", lambda: engine.metric("generation_tokens_total") - before == choices * length, 600)
        if resumes:
            assert [choice.finish_reason for choice in choices_of(list(events(response))).values()] == ["length"] * 16

    record = qwen3_proxy.record(request_id)
    qwen3_proxy.check_record(request_id, outcome=record["outcome"], prompt_tokens=truth.prompt_tokens)
    if resumes or record["outcome"] == "completed":
        assert (record["outcome"], record["completion_tokens"]) == ("completed", choices * length)
    else:
        assert (record["outcome"], record["usage_source"]) == ("aborted", "token_ids")
        assert 0 < record["completion_tokens"] <= choices * length
