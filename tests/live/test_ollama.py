"""Real Ollama, on its own routes and on OpenAI's."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from answers import COLOUR
from client import Reply, post
from engines import MODEL, Engine, serving
from leaving import leave_stream
from proxies import Programs, Proxy
from test_responses import respond
from wire import Json

# Ollama takes a model for a thinking one if its template has a place for the thought.
MODELFILE = '''
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER temperature 0
PARAMETER num_thread 1
'''
CHAT = {"model": MODEL, "messages": [{"role": "user", "content": COLOUR}]}
REQUESTS: dict[str, Json] = {"/api/chat": CHAT, "/api/generate": {"model": MODEL, "prompt": COLOUR}}


@pytest.fixture(scope="session")
def ollama(pytestconfig: pytest.Config, logs: Path) -> Iterator[Engine]:
    program, home = pytestconfig.option.ollama, logs / "ollama"
    home.mkdir()
    (home / "Modelfile").write_text(f"FROM {pytestconfig.option.gguf}{MODELFILE}")
    environment = {"HOME": str(home), "OLLAMA_NO_CLOUD": "1"}
    with serving([program, "serve"], logs / "ollama.log", environment, "/api/version", "OLLAMA_HOST") as port:
        environment |= {"OLLAMA_HOST": f"127.0.0.1:{port}"}
        subprocess.run([program, "create", MODEL], cwd=home, env=os.environ | environment, timeout=180, check=True)
        yield Engine(port, kind="ollama")


@pytest.fixture(scope="session")
def ollama_proxy(programs: Programs, host: str, ollama: Engine) -> Iterator[Proxy]:
    with programs.proxy(host, ollama) as proxy:
        yield proxy


def lines(reply: Reply) -> list[Json]:
    assert reply.status == 200, reply.text
    return [json.loads(line) for line in reply.text.splitlines()]


def text(documents: list[Json]) -> list[object]:
    return [[document.get(key) for key in ("message", "thinking", "response")] for document in documents]


@pytest.mark.parametrize("path", REQUESTS)
def test_own_routes_are_unchanged_and_have_ollamas_counts_and_times(
    ollama_proxy: Proxy, path: str, stream: bool
) -> None:
    request = REQUESTS[path] | ({} if stream else {"stream": False})
    reply = post(ollama_proxy.port, path, request)
    assert text(lines(reply)) == text(lines(post(ollama_proxy.engine.port, path, request)))

    last = lines(reply)[-1]
    counts = {"prompt_tokens": last["prompt_eval_count"], "completion_tokens": last["eval_count"]}
    ollama_proxy.check_record(reply.request_id, stream=stream, timing_source="engine", finish_reason="stop", **counts)
    record = ollama_proxy.record(reply.request_id)
    durations = [last["prompt_eval_duration"] / 1e6, last["eval_duration"] / 1e6]
    assert [record["prompt_ms"], record["predicted_ms"]] == pytest.approx(durations, abs=0.002)


def test_embeddings_have_ollamas_count(ollama_proxy: Proxy) -> None:
    reply = post(ollama_proxy.port, "/api/embed", {"model": MODEL, "input": [COLOUR, "Hello"]})
    ollama_proxy.check_record(reply.request_id, api="embeddings", prompt_tokens=lines(reply)[0]["prompt_eval_count"])


def test_thought_in_the_summary_is_not_recorded_as_none(ollama_proxy: Proxy, stream: bool) -> None:
    response, _, request_id = respond(ollama_proxy, COLOUR, stream)
    assert response["output"][0]["summary"][0]["text"]
    ollama_proxy.check_record(request_id, completion_tokens=response["usage"]["output_tokens"], reasoning_tokens=None)


def test_stream_that_is_left_has_an_estimate_of_its_prompt(ollama_proxy: Proxy) -> None:
    truth = lines(post(ollama_proxy.port, "/api/chat", CHAT))[-1]["prompt_eval_count"]
    # With no token to choose but one, the model never ends its answer.
    endless = {"format": {"type": "array", "items": {"const": 1}, "minItems": 900}, "think": False}
    record, _ = leave_stream(ollama_proxy, "/api/chat", CHAT | endless, lines=3)
    assert (record["outcome"], record["usage_source"]) == ("aborted", "estimate")
    assert record["prompt_tokens"] == pytest.approx(truth, rel=0.15)


def test_a_name_with_and_without_its_tag_is_one_model(programs: Programs, ollama: Engine) -> None:
    with programs.proxy("sidecar", ollama) as proxy:
        for name in (MODEL, f"{MODEL}:latest"):
            reply = post(proxy.port, "/api/chat", CHAT | {"model": name})
            proxy.check_record(reply.request_id, model=f"{MODEL}:latest", served_model=f"{MODEL}:latest")
