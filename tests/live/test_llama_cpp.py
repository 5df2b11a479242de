"""Real llama.cpp, which sends timings of its own and no token ids."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from answers import ask, chat_request, choices_of
from client import post
from engines import MODEL, Engine, serving
from leaving import leave_stream
from proxies import Programs, Proxy
from rules import reasoning_of
from test_messages import answer, converse
from test_responses import respond

# Letters without end. The model's own noise can be broken UTF-8, at which llama.cpp fails the request.
ENDLESS = {"grammar": "root ::= [a-z] root", "temperature": 0}


@pytest.fixture(scope="session")
def llama(pytestconfig: pytest.Config, logs: Path) -> Iterator[Engine]:
    command = [pytestconfig.option.llama_server, "--model", pytestconfig.option.gguf, "--alias", MODEL]
    command += ["--jinja", "--reasoning-format", "deepseek", "--threads", "1", "--parallel", "2"]
    with serving(command, logs / "llama.cpp.log", {}) as port:
        yield Engine(port, kind="llama.cpp")


@pytest.fixture(scope="session")
def llama_proxy(programs: Programs, host: str, llama: Engine) -> Iterator[Proxy]:
    with programs.proxy(host, llama) as proxy:
        yield proxy


def test_chat_is_unchanged_and_keeps_the_engines_timings(llama_proxy: Proxy, stream: bool) -> None:
    direct, _ = ask(llama_proxy.engine, chat_request(), stream)
    proxied, request_id = ask(llama_proxy, chat_request(), stream)

    assert choices_of(proxied) == choices_of(direct)
    timings = proxied[-1]["timings"]
    assert list(timings) == list(direct[-1]["timings"])
    counts = {key: direct[-1]["usage"][key] for key in ("prompt_tokens", "completion_tokens")}
    llama_proxy.check_record(request_id, cached_tokens=timings["cache_n"], timing_source="engine", **counts)
    assert llama_proxy.record(request_id)["predicted_ms"] == pytest.approx(timings["predicted_ms"], abs=0.002)


def test_stream_that_asked_for_no_usage_is_counted_and_keeps_its_timings(llama_proxy: Proxy) -> None:
    [whole] = post(llama_proxy.engine.port, "/v1/chat/completions", chat_request()).documents
    direct = post(llama_proxy.engine.port, "/v1/chat/completions", chat_request(stream=True)).documents
    reply = post(llama_proxy.port, "/v1/chat/completions", chat_request(stream=True))

    assert [sorted(document) for document in reply.documents] == [sorted(document) for document in direct]
    assert choices_of(reply.documents) == choices_of(direct)
    counts = {key: whole["usage"][key] for key in ("prompt_tokens", "completion_tokens")}
    llama_proxy.check_record(reply.request_id, usage_source="engine", **counts)


def test_responses_and_messages_are_counted(llama_proxy: Proxy, stream: bool) -> None:
    question = chat_request()["messages"][0]["content"]
    [whole] = post(llama_proxy.engine.port, "/v1/chat/completions", chat_request()).documents
    counts = {key: whole["usage"][key] for key in ("prompt_tokens", "completion_tokens")}

    _, deltas, request_id = respond(llama_proxy, question, stream)
    assert deltas == respond(llama_proxy.engine, question, stream)[1]
    llama_proxy.check_record(request_id, api="responses", **counts)

    message, request_id = converse(llama_proxy, question, stream)
    assert answer(message) == answer(converse(llama_proxy.engine, question, stream)[0])
    llama_proxy.check_record(request_id, api="messages", **counts)


def test_usage_of_one_choice_is_not_taken_for_that_of_all(programs: Programs, llama: Engine, stream: bool) -> None:
    with programs.proxy("sidecar", llama) as proxy:
        proxied, request_id = ask(proxy, chat_request(n=2, max_tokens=3), stream)
        usages = [document["usage"] for document in proxied if document.get("usage")]

        assert [usage["completion_tokens"] for usage in usages] == ([3, 3] if stream else [3])
        assert all(usage["total_tokens"] == usage["prompt_tokens"] + 3 for usage in usages)
        counts = {"prompt_tokens": usages[0]["prompt_tokens"], "completion_tokens": 6}
        source, skipped = ("engine", None) if stream else ("estimate", "no_usage")
        proxy.check_record(request_id, usage_source=source, skipped=skipped, **counts)


def test_thought_is_counted_with_the_tokenizer(
    programs: Programs, pytestconfig: pytest.Config, llama: Engine, qwen3: Engine, stream: bool
) -> None:
    # It has one thought only, so both engines write the same. llama.cpp turns thinking off for this template.
    request = chat_request("Weather in Lima?", chat_template_kwargs={"enable_thinking": True})
    truth = qwen3.true_counts(request)
    with programs.proxy("sidecar", llama, "--tokenizer", str(pytestconfig.option.model)) as proxy:
        proxied, request_id = ask(proxy, request, stream)
        counted = reasoning_of(proxied[-1]["usage"])
        # Text cannot show the white space that an engine strips beside the markers.
        assert counted == pytest.approx(truth.reasoning_tokens, abs=2)
        proxy.check_record(request_id, reasoning_source="tokenizer", reasoning_tokens=counted)


@pytest.mark.parametrize("path", ["/completion", "/completions"])
@pytest.mark.parametrize("prompts", [["one two"], ["one two", "three four five"]], ids=["one-prompt", "two-prompts"])
def test_own_completions_have_the_engines_counts(
    llama_proxy: Proxy, path: str, prompts: list[str], stream: bool
) -> None:
    request = {"prompt": prompts, "n_predict": 5, "stream": stream} | ENDLESS
    reply = post(llama_proxy.port, path, request)
    documents = reply.documents if stream or len(prompts) == 1 else json.loads(reply.text)
    ends = [document for document in documents if document["stop"]]

    assert len(ends) == len(prompts)
    counts = {"prompt_tokens": "tokens_evaluated", "completion_tokens": "tokens_predicted"}
    truth = {ours: sum(end[theirs] for end in ends) for ours, theirs in counts.items()}
    llama_proxy.check_record(reply.request_id, api="completions", usage_source="engine", **truth)


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/completion"])
def test_stream_that_is_left_is_counted_by_the_engine(llama_proxy: Proxy, path: str) -> None:
    request = {"prompt": "one two"} if path == "/completion" else chat_request()
    [whole] = post(llama_proxy.engine.port, path, request | {"max_tokens": 1} | ENDLESS).documents
    record, read = leave_stream(llama_proxy, path, request | {"max_tokens": 3000} | ENDLESS)

    assert not any("timings" in document for document in read)
    assert (record["outcome"], record["usage_source"]) == ("aborted", "engine")
    assert record["prompt_tokens"] == whole["timings"]["prompt_n"] + whole["timings"]["cache_n"]
    assert len(read) - 1 <= record["completion_tokens"] < 3000


def test_a_made_up_name_does_not_choose_the_price(programs: Programs, llama: Engine, stream: bool) -> None:
    with programs.proxy("sidecar", llama) as proxy:
        reply = post(proxy.port, "/v1/chat/completions", chat_request(model="cheap", stream=stream))
        proxy.check_record(reply.request_id, model=MODEL, served_model=MODEL)
