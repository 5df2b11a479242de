"""Measure what the fields that toktally adds to a stream cost a running vLLM's API process. Linux only.

The same request goes straight to the engine, in turns with and without the fields.
"""

import argparse
import http.client
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

ADDED = {"return_token_ids": True, "stream_options": {"include_usage": True}}
CLIENTS = 8
# A name, the prompt's words, the output's tokens, and the requests in a turn.
TRAFFIC = [("a stream of 128 tokens", 10, 128, 8), ("a prompt of 7,000 tokens", 7000, 1, 24)]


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


def turn(port: int, pid: int, request: dict[str, object], times: int) -> float:
    before = cpu_ms(pid)
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(send, [port] * times, [request] * times))
    return (cpu_ms(pid) - before) / times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--pid", type=int, required=True, help="of `vllm serve`, which is the API process")
    parser.add_argument("--model", default="tiny-thinker")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    for name, words, tokens, times in TRAFFIC:
        messages = [{"role": "user", "content": " word" * words}]
        plain = {"model": args.model, "messages": messages, "stream": True, "temperature": 0}
        plain |= {"max_tokens": tokens, "ignore_eos": True}
        rounds = [
            [turn(args.port, args.pid, request, times) for request in (plain, plain | ADDED)]
            for _ in range(args.rounds + 1)
        ][1:]  # The first round warms the engine up.
        low, median, high = statistics.quantiles((100 * (added / alone - 1) for alone, added in rounds), n=4)
        alone = statistics.median(alone for alone, _ in rounds)
        print(f"{name}: {alone:.1f} ms alone, {median:+.1f}% with the fields (quartiles {low:+.1f} and {high:+.1f})")


if __name__ == "__main__":
    main()
