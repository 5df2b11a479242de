"""Measure what the fields that toktally adds to a stream cost a running vLLM's API process. Linux only.

The same request goes straight to the engine, with and without the fields. A machine's speed drifts, so each
comparison is of two requests in a row.
"""

import argparse
import http.client
import json
import math
import statistics
import time

ADDED = {"return_token_ids": True, "stream_options": {"include_usage": True}}
# A name, the prompt's words and the output's tokens.
TRAFFIC = [("a stream of 256 tokens", 10, 256), ("a prompt of 7,000 tokens", 7000, 1)]


def cpu_ms(pid: int) -> float:
    """The process's CPU clock, by the id that clock_getcpuclockid gives."""
    return time.clock_gettime_ns(~pid << 3 | 2) / 1e6


def send(port: int, request: dict[str, object]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
    connection.request("POST", "/v1/chat/completions", json.dumps(request), {"content-type": "application/json"})
    reply = connection.getresponse().read()
    connection.close()
    if b"[DONE]" not in reply or (b'"token_ids":[' in reply) != ("return_token_ids" in request):
        raise SystemExit(f"an unexpected answer: {reply[-300:]!r}")


def cost_ms(port: int, pid: int, request: dict[str, object]) -> float:
    before = cpu_ms(pid)
    send(port, request)
    return cpu_ms(pid) - before


def median_with_interval(values: list[float]) -> tuple[float, float, float]:
    """The median, and the ends of its 95% confidence interval by the sign test."""
    rank = max(0, round(len(values) / 2 - 0.98 * math.sqrt(len(values))) - 1)
    return statistics.median(values), sorted(values)[rank], sorted(values)[-1 - rank]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--pid", type=int, required=True, help="of `vllm serve`, which is the API process")
    parser.add_argument("--model", default="tiny-thinker")
    parser.add_argument("--pairs", type=int, default=100)
    args = parser.parse_args()
    for name, words, tokens in TRAFFIC:
        messages = [{"role": "user", "content": " word" * words}]
        plain = {"model": args.model, "messages": messages, "stream": True, "temperature": 0}
        plain |= {"max_tokens": tokens, "ignore_eos": True}
        send(args.port, plain)  # This warms the engine up.
        pairs = []
        for number in range(args.pairs):
            step = -1 if number % 2 else 1  # Each goes first in half of the pairs.
            pairs.append([cost_ms(args.port, args.pid, request) for request in (plain, plain | ADDED)[::step]][::step])
        median, low, high = median_with_interval([100 * (added / alone - 1) for alone, added in pairs])
        alone = statistics.median(alone for alone, _ in pairs)
        print(f"{name}: {alone:.1f} ms alone, {median:+.1f}% with the fields (95% interval: {low:+.1f} to {high:+.1f})")


if __name__ == "__main__":
    main()
