"""Where the contract puts the accounting of a chat or text completion.

This works on whole JSON trees and shares nothing with the core. It counts nothing itself, apart from running
totals: each case states its true counts.
"""

import copy
from dataclasses import dataclass
from typing import Any

from wire import CHAT, DONE, SSE, WHOLE, Json, Timed, dump, edits, event, golden, respond

START, END, TOOL, MINIMAX_TOOL = 49152, 49153, 49154, 49156
# In a record, any count above 0. An estimate depends on what the host has learned from other files.
ESTIMATE = "an estimate"
NULL_DETAILS = {"audio_tokens": None, "accepted_prediction_tokens": None, "rejected_prediction_tokens": None}
MARKERS = {"<think>": START, "</think>": END, "<tool_call>": TOOL, "<minimax:tool_call>": MINIMAX_TOOL}


def vllm(parser: str, token_ids: Json = MARKERS) -> Json:
    return {"engine": "vllm", "reasoning": {"parser": parser, "token_ids": token_ids}}


SETTINGS: dict[str, Json] = {
    "vllm": vllm("qwen3"),
    "minimax": vllm("minimax_m2"),
    "append-think": vllm("minimax_m2_append_think"),
    "no-parser": vllm("none", {}),
    "generic": {"engine": "generic"},
    "untimed": {"engine": "generic", "timings": {"style": "off"}},
    "llama-style": vllm("qwen3") | {"timings": {"style": "llama.cpp"}},
}


@dataclass
class Truth:
    """What was really used, and how the record must label it."""

    prompt: int | str | None
    completion: int | None
    reasoning: int | None = None
    source: str = "token_ids"
    cached: int | None = None
    usage_source: str = "engine"
    outcome: str = "completed"

    def record(self, **more: Any) -> Json:
        return {
            "outcome": self.outcome,
            "prompt_tokens": self.prompt,
            "cached_tokens": self.cached,
            "completion_tokens": self.completion,
            "reasoning_tokens": self.reasoning,
            "usage_source": self.usage_source,
            "reasoning_source": "none" if self.reasoning is None else self.source,
            "skipped": None,
        } | more


def timings(truth: Truth, prompt_ms: float, predicted_ms: float, style: str = "totals") -> Json:
    def ratio(over: float, under: float) -> float:
        return round(over / under, 3) if under > 0 else 0.0

    prompt, predicted = int(truth.prompt or 0), truth.completion or 0
    if style == "totals":
        return {
            "prompt_n": prompt,
            "prompt_ms": round(float(prompt_ms), 3),
            "prompt_per_second": ratio(prompt * 1000, prompt_ms),
            "predicted_n": predicted,
            "predicted_ms": round(float(predicted_ms), 3),
            "predicted_per_second": ratio(predicted * 1000, predicted_ms),
            "cache_n": -1 if truth.cached is None else truth.cached,
        }
    fresh, gaps = prompt - (truth.cached or 0), max(0, predicted - 1)
    return {
        "prompt_n": fresh,
        "prompt_ms": round(float(prompt_ms), 3),
        "prompt_per_token_ms": ratio(prompt_ms, fresh),
        "prompt_per_second": ratio(fresh * 1000, prompt_ms),
        "predicted_n": predicted,
        "predicted_ms": round(float(predicted_ms), 3),
        "predicted_per_token_ms": ratio(predicted_ms, gaps),
        "predicted_per_second": ratio(gaps * 1000, predicted_ms),
        "cache_n": truth.cached or 0,
    }


def times(documents: list[Json], token_times: list[float]) -> Json:
    """The record's engine-side times, from the best source."""
    last = next((doc for doc in reversed(documents) if doc.get("timings") or doc.get("metrics")), {})
    if own := last.get("timings"):
        return {"timing_source": "engine"} | {key: float(own[key]) for key in ("prompt_ms", "predicted_ms")}
    if "generation_time_ms" in (metrics := last.get("metrics", {})):
        keys = {
            "queue_ms": "queue_time_ms",
            "prompt_ms": "time_to_first_token_ms",
            "predicted_ms": "generation_time_ms",
        }
        return {"timing_source": "engine"} | {ours: float(metrics[theirs]) for ours, theirs in keys.items()}
    if not token_times:
        return {"timing_source": "none", "prompt_ms": None, "predicted_ms": None}
    span = round(token_times[-1] - token_times[0], 3)
    return {"timing_source": "proxy", "prompt_ms": token_times[0], "predicted_ms": span if span >= 1 else 0.0}


def forwarded(request: Json, settings: str, path: str = CHAT) -> Json:
    """The request as the engine must get it."""
    sent, config = copy.deepcopy(request), SETTINGS[settings]
    config = config | config.get("models", {}).get(request.get("model"), {})
    if request.get("stream"):
        sent["stream_options"] = (request.get("stream_options") or {}) | {"include_usage": True}
    reasons = path == CHAT and config.get("reasoning", {}).get("parser", "none") != "none"
    blanks_echo = path != CHAT and request.get("echo")
    if config["engine"] == "vllm" and (request.get("stream") or reasons) and not blanks_echo:
        sent["return_token_ids"] = True
    return sent


def hide_ids(document: Json) -> None:
    for holder in (document, *document.get("choices", [])):
        holder.update({key: None for key in ("token_ids", "prompt_token_ids") if key in holder})


def set_reasoning(usage: Json, count: int | None, stream: bool) -> None:
    if count is None or usage["total_tokens"] != usage["prompt_tokens"] + usage["completion_tokens"]:
        return
    details = usage.get("completion_tokens_details")
    created = {"reasoning_tokens": count} | ({} if stream else NULL_DETAILS)
    usage["completion_tokens_details"] = created if details is None else details | {"reasoning_tokens": count}


def add_timings(document: Json, truth: Truth, clock: Json, settings: str) -> None:
    style = SETTINGS[settings].get("timings", {}).get("style", "totals")
    if style != "off" and not document.get("timings"):
        document["timings"] = timings(truth, clock["prompt_ms"] or 0, clock["predicted_ms"] or 0, style)
        if style == "llama.cpp":
            # llama-swap would subtract the cache from `prompt_n` a second time.
            (document.get("metrics") or {}).pop("time_to_first_token_ms", None)


def is_generated(chunk: Json) -> bool:
    """Not the usage chunk, on which some gateways put an empty choice."""
    empty = [{"index": 0, "delta": {}, "finish_reason": None}]
    return bool(chunk.get("choices")) and chunk["choices"] != empty


def with_timings(texts: list[tuple[float, str]], truth: Truth, clock: Json) -> Json:
    """The edit that ends the last document that has a usage with `timings`."""
    last = max(at for at, (_, text) in enumerate(texts) if '"usage":{' in text)
    added = dump(timings(truth, clock["prompt_ms"] or 0, clock["predicted_ms"] or 0))
    before, _, after = texts[last][1].rpartition("}")
    got = f'{before},"timings":{added}}}{after}'
    return edits([(text, got if at == last else text) for at, (_, text) in enumerate(texts)])


def relay_whole(request: Json, body: Json, truth: Truth, settings: str, path: str) -> tuple[Json, Json]:
    """The client's body, and the record."""
    got, clock = copy.deepcopy(body), times([body], [])
    if forwarded(request, settings, path).get("return_token_ids") and not request.get("return_token_ids"):
        hide_ids(got)
    set_reasoning(got["usage"], truth.reasoning, stream=False)
    add_timings(got, truth, clock, settings)
    return got, truth.record(stream=False, status=200, **clock)


def relay_stream(request: Json, events: list[Timed], truth: Truth, settings: str, path: str) -> tuple[list[str], Json]:
    """What each event becomes for the client, and the record."""
    hides = forwarded(request, settings, path).get("return_token_ids") and not request.get("return_token_ids")
    asked = (request.get("stream_options") or {}).get("include_usage")
    got: list[Json | str] = [copy.deepcopy(payload) for _, payload in events]
    documents = [doc for doc in got if isinstance(doc, dict)]
    token_times = [ms for ms, doc in events if isinstance(doc, dict) and is_generated(doc)]
    # Later versions send a chunk for its logprobs alone. They also put `prompt_text` on the role chunk.
    keeps_logprobs = any("prompt_text" in doc for doc in documents)
    clock = times(documents, token_times)
    forced = any(doc.get("usage") for doc in documents[:1])
    final = next((doc for doc in reversed(documents) if doc.get("usage")), None)
    seen: dict[int, list[int]] = {}
    for at, doc in enumerate(got):
        if isinstance(doc, str):
            continue
        choice = (doc.get("choices") or [{}])[0]
        ids = seen.setdefault(choice.get("index", 0), [])
        ids += choice.get("token_ids") or []
        if choice and doc.get("usage") and truth.reasoning is not None and truth.source == "token_ids":
            thought = ids[: ids.index(END)] if END in ids else ids
            set_reasoning(doc["usage"], len(thought) - thought.count(START), stream=True)
        if hides:
            idle = choice.get("delta") == {} and not choice.get("finish_reason")
            idle = idle and not (keeps_logprobs and choice.get("logprobs"))
            got[at] = "" if idle and choice.get("token_ids") else doc
            hide_ids(doc)
    if final is not None and final is documents[-1] and truth.outcome == "completed":
        if asked or forced or final["choices"]:
            set_reasoning(final["usage"], truth.reasoning, stream=True)
            add_timings(final, truth, clock, settings)
        else:
            got[got.index(final)] = ""
            finish = documents[-2]
            finish |= {key: final[key] for key in ("system_fingerprint", "timings") if key in final}
            if SETTINGS[settings].get("timings", {}).get("style") == "llama.cpp":
                add_timings(finish, truth, clock, settings)
    felt = {"ttft_ms": token_times[0] if token_times else None, "duration_ms": events[-1][0]}
    return [event(payload) for payload in got], truth.record(stream=True, status=200, **clock, **felt)


def case(
    name: str,
    about: str,
    request: Json,
    answer: list[Timed] | Json,
    truth: Truth,
    settings: str = "vllm",
    path: str = CHAT,
    **members: Any,
) -> Json:
    """Adds a golden file for a stream's events or a whole body."""
    if isinstance(answer, dict):
        got, record = relay_whole(request, answer, truth, settings, path)
        pairs, response = [(dump(answer), dump(got))], respond([(300, dump(answer))], WHOLE)
    else:
        texts, record = relay_stream(request, answer, truth, settings, path)
        pairs = [(event(payload), text) for (_, payload), text in zip(answer, texts, strict=True)]
        response = respond([(ms, event(payload)) for ms, payload in answer], SSE)
    record = {"api": "chat" if path == CHAT else "completions", "model": request.get("model")} | record
    members = {
        "engine_gets": edits([(dump(request), dump(forwarded(request, settings, path)))]),
        "client_gets": edits(pairs),
        **({} if "recording" in members else {"response": response}),
        **members,
        "record": record | members.get("record", {}),
    }
    return golden(name, about, settings, members.pop("route", path), members.pop("body", dump(request)), **members)


def paced(*payloads: Json | str, done: bool = True) -> list[Timed]:
    """The first event after 100 ms, and one every 10 ms from then on."""
    return [(100.0 + 10 * at, payload) for at, payload in enumerate([*payloads, *[DONE] * done])]
