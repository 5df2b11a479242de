"""The bill on real vLLM when a request goes wrong."""

import argparse
import inspect
import json
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

from answers import ask, chat_request
from client import post
from engines import ALIAS, MARKERS, MODEL, Engine, wait_until
from leaving import leave_stream, leave_whole
from proxies import Programs, Proxy
from rules import reasoning_of
from test_responses import respond
from wire import Json

CHAT = "/v1/chat/completions"
ENDLESS = {"max_tokens": 3000, "ignore_eos": True}
PROSE = " ".join((Path(__file__).parents[2] / "LICENSE").read_text().split())
CODE = inspect.getsource(argparse.HelpFormatter)


def tools(verbs: str, thing: str) -> Json:
    def tool(verb: str) -> Json:
        properties = {
            f"{thing}_id": {"type": "string", "description": f"Which {thing} to {verb}, as the search returned it."},
            "dry_run": {"type": "boolean", "default": False},
            "priority": {"type": "integer", "minimum": 1, "maximum": 10},
        }
        parameters = {"type": "object", "properties": properties, "required": [f"{thing}_id"]}
        about = f"Use this to {verb} one {thing}. It fails if somebody else has changed it in the meantime."
        return {
            "type": "function",
            "function": {"name": f"{verb}_{thing}", "description": about, "parameters": parameters},
        }

    return {"tools": [tool(verb) for verb in verbs.split()], "tool_choice": "none"}


# What the model serves first, and then other prompts of the same kinds.
SERVED = [
    chat_request(),
    chat_request(PROSE[:2500]),
    chat_request(CODE[:3000]),
    chat_request(**tools("open close", "ticket")),
    chat_request(PROSE[3000:3600], **tools("read write list move copy", "file")),
]
LEFT = {
    "prose": chat_request(PROSE[4000:10000]),
    "code": chat_request(inspect.getsource(textwrap.TextWrapper._wrap_chunks)),
    "tools": chat_request(**tools("create delete rename archive restore share publish export", "calendar")),
}


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_auto_counts_a_thought_that_has_no_start_marker(
    programs: Programs, host: str, qwen3: Engine, api: str, stream: bool
) -> None:
    # Responses has no `bad_words`, so the marker's id is biased away.
    banned: Json = {"logit_bias": {str(MARKERS["<think>"]): -100}}
    request = chat_request(max_tokens=20, **banned)
    [direct] = post(qwen3.port, CHAT, request | {"return_token_ids": True}).documents
    ids = direct["choices"][0]["token_ids"]
    assert MARKERS["<think>"] not in ids
    assert direct["choices"][0]["message"]["reasoning"]
    truth = next((at for at, token in enumerate(ids) if token in MARKERS.values()), len(ids))

    with programs.proxy(host, replace(qwen3, parser="auto")) as proxy:
        if api == "chat":
            documents, request_id = ask(proxy, request, stream)
            assert reasoning_of(documents[-1]["usage"]) == truth
        else:
            question = request["messages"][0]["content"]
            response, _, request_id = respond(proxy, question, stream, max_output_tokens=20, **banned)
            assert response["usage"]["output_tokens_details"]["reasoning_tokens"] == truth
        proxy.check_record(request_id, reasoning_tokens=truth, reasoning_source="token_ids")


def test_an_alias_is_recorded_with_the_model_that_serves_it(qwen3_proxy: Proxy) -> None:
    reply = post(qwen3_proxy.port, CHAT, chat_request(model=ALIAS))
    qwen3_proxy.check_record(reply.request_id, model=ALIAS, served_model=MODEL, response_id=reply.documents[0]["id"])


def test_prompts_that_were_left_are_estimated_within_15_percent(
    programs: Programs, host: str, append_think: Engine
) -> None:
    def running() -> int:
        return append_think.metric("num_requests_running")

    with programs.proxy(host, append_think) as proxy:
        for request in SERVED:
            proxy.check_record(post(proxy.port, CHAT, request | {"max_tokens": 1}).request_id)
        records = {}
        for kind, request in LEFT.items():
            # vLLM updates its gauge of running requests only on a step, so make one.
            append_think.true_counts(chat_request(max_tokens=1))
            wait_until("vLLM to be idle", lambda: running() == 0)
            records[kind] = leave_whole(proxy, CHAT, request | ENDLESS, running)
        as_response = {
            "model": MODEL,
            "input": LEFT["prose"]["messages"],
            "max_output_tokens": 3000,
            "ignore_eos": True,
        }
        records["responses"], _ = leave_stream(proxy, "/v1/responses", as_response, lines=30)

    for kind, record in records.items():
        truth = append_think.true_counts(LEFT.get(kind, LEFT["prose"]) | {"max_tokens": 1}).prompt_tokens
        print(f"{kind}: {record['prompt_tokens']} estimated, {truth} true")
        assert truth > 500
        assert (record["outcome"], record["usage_source"]) == ("aborted", "estimate")
        assert record["prompt_tokens"] == pytest.approx(truth, rel=0.15), kind


def test_a_cached_stream_that_is_left_has_an_estimated_cost(programs: Programs, qwen3: Engine, tmp_path: Path) -> None:
    prices = tmp_path / "prices.toml"
    prices.write_text('[prices."*"]\ninput = 1000\ncached_input = 100\noutput = 1000\n')
    request = chat_request("four five six " * 300)
    with programs.proxy("sidecar", qwen3) as proxy:
        for _ in range(2):
            finished = proxy.record(ask(proxy, request | {"max_tokens": 2}, stream=True)[1])
        left, _ = leave_stream(proxy, CHAT, request | ENDLESS)
        assert proxy.ledger
        run = programs.run(
            "report", "--ledger", proxy.ledger, "--config", prices, "--by", "outcome", "--format", "json"
        )

    assert finished["cached_tokens"] > 0
    assert (left["prompt_tokens"], left["cached_missing"]) == (finished["prompt_tokens"], True)
    rows = {row["outcome"]: row for row in json.loads(run.stdout)["rows"]}
    costs = {outcome: [float(row[key] or 0) > 0 for key in ("cost", "estimated_cost")] for outcome, row in rows.items()}
    assert costs == {"completed": [True, False], "aborted": [False, True]}
