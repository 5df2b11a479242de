"""The model of the prefix cache against a real vLLM whose pool is small enough to evict.

These start vLLM four times, so `cargo xtask live` runs them only with `--cache`. Give pytest `-s` to see the figures.
"""

import contextlib
import json
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from client import post
from engines import MODEL, Engine, vllm, wait_until
from leaving import leave_stream
from proxies import Programs, Proxy
from wire import Json

CHAT = "/v1/chat/completions"
BLOCK_TOKENS = 128
POOL_BLOCKS = 100
WORDS = ["red", "green", "blue", "one", "two", "three", "cat", "dog", "sun", "moon", "tree", "stone"]


@contextlib.contextmanager
def engine_of(config: pytest.Config, logs: Path, blocks: int, port: int | None = None) -> Iterator[Engine]:
    arguments = [str(config.option.model), "--served-model-name", MODEL, "--max-model-len", "4096"]
    arguments += ["--block-size", str(BLOCK_TOKENS), "--num-gpu-blocks-override", str(blocks)]
    arguments += ["--enable-prompt-tokens-details", "--enable-auto-tool-choice", "--tool-call-parser", "qwen3_coder"]
    with vllm(config.option.vllm, arguments, logs / f"cache-{blocks}.log", port=port) as started:
        yield Engine(started)


@pytest.fixture(scope="module")
def engine(pytestconfig: pytest.Config, logs: Path) -> Iterator[Engine]:
    with engine_of(pytestconfig, logs, POOL_BLOCKS) as started:
        yield started


@pytest.fixture
def sidecar(programs: Programs, engine: Engine) -> Iterator[Proxy]:
    with programs.proxy("sidecar", engine) as proxy:
        await_pool(proxy, 1)
        yield proxy


def await_pool(proxy: Proxy, times: int) -> None:
    log = proxy.host.records.with_name("host.log")
    wait_until("the sidecar to read the cache's size", lambda: log.read_text().count("modelling the prefix") >= times)


def text(seed: str, words: int) -> str:
    return f"{seed}: " + " ".join(random.Random(seed).choices(WORDS, k=words))


def chat(*texts: str, **more: object) -> Json:
    roles = ["system", *["user", "assistant"] * len(texts)]
    messages = [{"role": role, "content": content} for role, content in zip(roles, texts, strict=False)]
    return {"model": MODEL, "messages": messages, "max_tokens": 4, "temperature": 0} | more


def traffic(name: str, count: int = 120, sessions: int = 20, words: int = 110) -> list[Json]:
    """Turns of conversations under three system prompts, in a random order. Every other one is streamed."""
    chance, turns, requests = random.Random(1), [0] * sessions, []
    for number in range(count):
        session = chance.randrange(len(turns))
        turns[session] += 1
        history = [text(f"{name} {session} {place}", words) for place in range(2 * turns[session] - 1)]
        more = {"stream": number % 2 == 0, "prompt_cache_key": f"{name}-{session}"}
        requests.append(chat(text(f"{name} system {session % 3}", 400), *history, **more))
    return requests


def ask(proxy: Proxy, request: Json, path: str = CHAT) -> Json:
    reply = post(proxy.port, path, request)
    assert reply.status == 200, reply.text
    return proxy.record(reply.request_id)


def report(programs: Programs, proxy: Proxy, *options: str) -> Json:
    assert proxy.ledger
    run = programs.run("cache", "--ledger", proxy.ledger, "--format", "json", *options)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_one_request_at_a_time_is_modelled_exactly(programs: Programs, sidecar: Proxy) -> None:
    records = [ask(sidecar, request) for request in traffic("single")]
    total = report(programs, sidecar)["total"]
    print(total)
    assert total["missed_tokens"] > total["prompt_tokens"] / 10, "too little was evicted to prove anything"
    assert [int(record["cache_curve"].split(",")[1]) for record in records] == [it["cached_tokens"] for it in records]
    assert {record["prompt_change"] for record in records} == {None, "none"}


def test_eight_at_once_are_modelled_within_a_point(programs: Programs, sidecar: Proxy) -> None:
    with ThreadPoolExecutor(8) as pool:
        # Eight of these prompts hold about half of the pool. The model does not know that running requests pin blocks.
        list(pool.map(lambda request: ask(sidecar, request), traffic("eight", 240, sessions=60, words=70)))
    total = report(programs, sidecar)["total"]
    print(total)
    assert total["missed_tokens"] > total["prompt_tokens"] / 10
    assert total["model_error"] <= 0.01


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages"])
def test_each_kind_of_change_is_named(sidecar: Proxy, path: str) -> None:
    def request(clock: str, tools: str, answer: str) -> Json:
        body = chat(f"It is {clock}.", text(path, 300), answer, "And then?", prompt_cache_key=path)
        system, *messages = body["messages"]
        functions = [{"name": name, "parameters": {"type": "object"}} for name in tools]
        if path == CHAT:
            return body | {"tools": [{"type": "function", "function": function} for function in functions]}
        body = {"model": MODEL, "prompt_cache_key": path}
        if path == "/v1/responses":
            body |= {"instructions": system["content"], "input": messages, "max_output_tokens": 16}
            return body | {"tools": [function | {"type": "function"} for function in functions]}
        body |= {"system": system["content"], "messages": messages, "max_tokens": 4}
        return body | {"tools": [{"name": name, "input_schema": {"type": "object"}} for name in tools]}

    turns = [("9:00", "ab", "Red."), ("9:00", "ab", "Red."), ("9:01", "ab", "Red."), ("9:01", "ba", "Red.")]
    changes = [ask(sidecar, request(*turn), path)["prompt_change"] for turn in [*turns, ("9:01", "ba", "Blue.")]]
    assert changes == [None, "none", "system", "tools", "message 2" if path == CHAT else "message 1"]


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages"])
def test_leaving_keeps_the_discount_to_within_a_block(sidecar: Proxy, path: str) -> None:
    def request(session: str, turns: int, tokens: int) -> Json:
        messages = chat("", *[text(f"{path} {session} {place}", 300) for place in range(2 * turns - 1)])["messages"][1:]
        body = {"model": MODEL, "prompt_cache_key": session, "ignore_eos": True}
        if path == "/v1/responses":
            return body | {"input": messages, "max_output_tokens": tokens}
        return body | {"messages": messages, "max_tokens": tokens}

    ask(sidecar, request("stay", 2, 16), path)
    finished = ask(sidecar, request("stay", 3, 16), path)
    ask(sidecar, request("left", 2, 16), path)
    left, _ = leave_stream(sidecar, path, request("left", 3, 2000), lines=3)
    assert (left["outcome"], left["cached_source"]) == ("aborted", "model")
    assert finished["cached_tokens"] > 4 * BLOCK_TOKENS
    assert left["cached_tokens"] == pytest.approx(finished["cached_tokens"], abs=BLOCK_TOKENS)


def test_salt_and_several_choices_leave_the_model_right(programs: Programs, sidecar: Proxy) -> None:
    for number in range(30):
        ask(sidecar, chat(text("salted", 600), "Why?", cache_salt=f"salt {number % 10}"))
        ask(sidecar, chat(text(f"choices {number % 5}", 300), "Why?", n=3, temperature=1))
    total = report(programs, sidecar)["total"]
    assert (total["checked_requests"], total["model_absolute_error"]) == (30, 0)


def test_traffic_that_bypasses_the_sidecar_stops_all_advice(programs: Programs, sidecar: Proxy) -> None:
    for seen, unseen in zip(traffic("seen", 60), traffic("unseen", 60), strict=True):
        ask(sidecar, seen)
        assert post(sidecar.engine.port, CHAT, unseen).status == 200
    found = report(programs, sidecar)
    print(found["total"])
    assert (found["total"]["model_check"], found["total"]["hit_rate_2x"], found["advice"]) == ("off", None, [])


def test_the_curve_foretells_restarts_with_more_cache(
    programs: Programs, pytestconfig: pytest.Config, logs: Path
) -> None:
    requests, totals, records = traffic("sizes"), [], []
    with contextlib.ExitStack() as sidecars:
        proxy: Proxy | None = None
        for starts, size in enumerate([1, 2, 8], 1):
            with engine_of(pytestconfig, logs, size * POOL_BLOCKS, proxy.engine.port if proxy else None) as engine:
                proxy = proxy or sidecars.enter_context(programs.proxy("sidecar", engine))
                await_pool(proxy, starts)
                since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                records.append([ask(proxy, request) for request in requests])
                totals.append(report(programs, proxy, "--since", since)["total"])
    print(totals)
    assert totals[1]["hit_rate"] > totals[0]["hit_rate"] + 0.1
    assert totals[0]["hit_rate_2x"] == pytest.approx(totals[1]["hit_rate"], abs=0.02)
    # The largest pool never evicts, so it serves just what the first run called reusable.
    assert [record["reusable_tokens"] for record in records[0]] == [record["cached_tokens"] for record in records[2]]
    # The sidecar has seen every prompt before, and knows that a restarted engine has not.
    assert [total["model_absolute_error"] for total in totals] == [0, 0, 0]
