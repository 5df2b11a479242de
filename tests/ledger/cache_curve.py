"""Holds the hit rates of `toktally cache` against an exact LRU cache, on a trace in Mooncake's format.

    python3 tests/ledger/cache_curve.py target/release/toktally TRACE.jsonl

The trace's requests become records with a `prefix`, as a gateway writes them. It fails if any rate differs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import OrderedDict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Json = dict[str, Any]
BLOCK_TOKENS = 512
SIZES = {"half": 0.5, "1x": 1, "2x": 2, "4x": 4, "8x": 8, "unlimited": float("inf")}
SAMPLE_RECORDS = Path(__file__).parents[2] / "crates/ledger/tests/fixtures/version-1.jsonl"


def exact_hit_rate(trace: list[Json], capacity: float) -> float:
    """As in vLLM, a prompt's last block is evicted before its first, and its last token is always computed."""
    cache: OrderedDict[int, None] = OrderedDict()
    hits = 0
    for request in trace:
        blocks = request["hash_ids"]
        first_miss = next((place for place, block in enumerate(blocks) if block not in cache), len(blocks))
        hits += min(first_miss, (request["input_length"] - 1) // BLOCK_TOKENS)
        for block in reversed(blocks):
            cache[block] = None
            cache.move_to_end(block)
        while len(cache) > capacity:
            cache.popitem(last=False)
    return hits * BLOCK_TOKENS / sum(request["input_length"] for request in trace)


def records(trace: list[Json]) -> str:
    sample = json.loads(SAMPLE_RECORDS.read_text().splitlines()[0])

    def record(number: int, request: Json) -> Json:
        # One millisecond apart, since the order matters and a trace's own times repeat.
        time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(milliseconds=number)
        return sample | {
            "id": f"{number:032x}",
            "time": time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "prompt_tokens": request["input_length"],
            "cached_tokens": None,
            "prefix": "0000:" + ",".join(f"{block:012x}" for block in request["hash_ids"]),
        }

    return "".join(json.dumps(record(*numbered)) + "\n" for numbered in enumerate(trace))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("toktally", type=Path)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--cache-blocks", type=int, default=4096, help="today's cache, in blocks of 512 tokens")
    args = parser.parse_args()
    trace = [json.loads(line) for line in args.trace.read_text().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        ledger = ["--ledger", f"{folder}/ledger.db"]
        subprocess.run([args.toktally, "import", *ledger, "-"], input=records(trace), text=True, check=True)
        options = ["--format", "json", "--cache-tokens", str(args.cache_blocks * BLOCK_TOKENS)]
        total = json.loads(subprocess.check_output([args.toktally, "cache", *ledger, *options]))["total"]
    differences = []
    for name, size in SIZES.items():
        modelled, exact = total[f"hit_rate_{name}"], exact_hit_rate(trace, size * args.cache_blocks)
        print(f"{name:>9}  toktally {modelled:8.3%}  exact LRU {exact:8.3%}")
        differences.append(abs(modelled - exact))
    return int(max(differences) > 1e-9)


if __name__ == "__main__":
    sys.exit(main())
