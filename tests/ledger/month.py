"""A month of records: migration, size on disk, and the speed of queries and of the dashboard.

`cargo xtask ledger-bench` runs it. It fails if a record is lost, a request fails, or a target is missed. Linux only.
"""

import argparse
import http.client
import json
import os
import shutil
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

VERSION_1 = Path(__file__).parents[2] / "crates/ledger/tests/fixtures/version-1.db"
START, MONTH = 1_793_487_600, 30 * 86_400  # November 2026 in Berlin
NOVEMBER = ["--since", "2026-11", "--until", "2026-12"]
SETTINGS = """
currency = "EUR"
time_zone = "Europe/Berlin"
[[prices."*"]]
input = 0.10
output = 0.30
[[prices."*"]]
from = 2026-11-15
input = 0.12
output = 0.36
request = 0.0001
above = { prompt_tokens = 6000, input = 0.24, output = 0.72 }
"""


def below(limit: int) -> str:
    return f"(abs(random()) % {limit})"


def random_hex(digits: int) -> str:
    return f"lower(hex(randomblob({digits // 2})))"


# SQL for each column of record number n, which starts at us. Each user is active all month long, which is the worst
# case for grouping, and a session has 10 requests.
SESSION = "(n / 2000 * 200 + n % 200)"
USER = f"({SESSION} * 7919 % 5000)"
OLD_COLUMNS = {
    "time_us": "us",
    "v": "1",
    "id": f"printf('%08x-%04x-7000-8000-', us / 1000 >> 16, us / 1000 & 65535) || {random_hex(12)}",
    "time": "strftime('%Y-%m-%dT%H:%M:%fZ', us / 1e6, 'unixepoch')",
    "request_id": f"{random_hex(36)}",
    "api": "iif(random() & 1, 'chat', 'responses')",
    "model": f"'org/model-' || {below(5)}",
    "tenant": f"printf('key-%016x', {USER} % 200)",
    "stream": "1",
    "status": "200",
    "outcome": f"iif({below(30)}, 'completed', 'aborted')",
    "prompt_tokens": f"500 + {below(7500)}",
    "cached_tokens": below(500),
    "completion_tokens": f"200 + {below(1800)}",
    "reasoning_tokens": below(200),
    "usage_source": "'engine'",
    "reasoning_source": "'token_ids'",
    "timing_source": "'proxy'",
    **{name: f"30 + {below(3_000_000)} / 1e3" for name in ("prompt_ms", "predicted_ms", "ttft_ms", "duration_ms")},
    "tpot_ms": f"8 + {below(80_000)} / 1e3",
}
NEW_COLUMNS = {
    "served_model": "'org/model-0'",
    "user": f"printf('person.%d@example.com', {USER})",
    "session": f"printf('%08x-0000-4000-8000-%012x', {SESSION} * 2654435761 & 4294967295, {SESSION})",
    "client": f"'client-' || ({USER} % 6)",
    "tags": f"json_object('department', 'department-' || ({USER} % 40))",
    "instance": f"'gpu-' || {below(4)} || ':8000'",
    "response_id": f"'chatcmpl-' || {random_hex(32)}",
    "trace_id": random_hex(32),
    "parent_span_id": random_hex(16),
    "finish_reason": f"iif({below(20)}, 'stop', 'length')",
    "cut_in_thought": f"{below(50)} = 0",
    "cached_source": "'engine'",
    "cached_missing": "0",
}
# No two curves are alike, and a tenth of the requests lose tokens to a change of the prompt.
CACHE_COLUMNS = {
    "reusable_tokens": below(500),
    "prompt_change": "iif(n % 10, 'none', iif(n % 20, 'system', 'message ' || (n % 7)))",
    "lost_tokens": f"iif(n % 10, 0, {below(400)})",
    "cache_curve": f"printf('%d,%d,%d,%d,%d,%d', {', '.join([below(500)] * 6)})",
}

DASHBOARD_SETTINGS = """
budgets = [{ per = "tenant", period = "month", cost = 50 }, { per = "user", period = "month", cost = 5 }]
admin_token = "admin"
viewers = [{ token = "viewer", tenant = "key-0000000000000007" }]
"""
PAGES = [
    *(f"/?range=this-month&by={key}" for key in ("model", "user", "session", "tag:department", "day")),
    "/?from=2026-11-16&to=2026-11-30&by=user",  # The period before has the other half of the records.
    "/?range=this-month&by=session&search=abc",
    "/requests?range=this-month",
    "/requests?range=this-month&user=person.7@example.com&outcome=aborted",
    "/cache?range=this-month",
    "/budgets",
    "/status?range=this-month",
]


class Run(NamedTuple):
    output: bytes
    seconds: float
    cpu_seconds: float
    mebibytes: float


class Ledger:
    def __init__(self, binary: str, path: Path, settings: str = "") -> None:
        self.binary, self.path = binary, path
        path.with_suffix(".toml").write_text(settings + SETTINGS)

    def command(self, *words: str) -> list[str]:
        return [self.binary, *words, "--ledger", str(self.path), "--config", str(self.path.with_suffix(".toml"))]

    def run(self, *words: str) -> Run:
        start = time.monotonic()
        process = subprocess.Popen(self.command(*words), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, words
        return Run(output, time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def sql(self, query: str) -> Any:
        with closing(sqlite3.connect(self.path, timeout=30)) as db:
            return db.execute(query).fetchone()

    def fill(self, records: int, columns: dict[str, str], more: str = "") -> None:
        numbers = f"WITH RECURSIVE c(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM c WHERE n + 1 < {records})"
        times = f"(SELECT n, ({START * 1000} + n * {MONTH * 1000} / {records}) * 1000 AS us FROM c)"
        insert = f"{numbers} INSERT INTO records ({', '.join(columns)}) SELECT {', '.join(columns.values())}"
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript(f"PRAGMA journal_mode = OFF; {insert} FROM {times}; {more}; PRAGMA journal_mode = WAL")


class Engine(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        body = b'{"choices":[],"usage":{"prompt_tokens":1,"completion_tokens":1}}'
        head = b"HTTP/1.0 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
        self.wfile.write(head + body)

    def log_message(self, *_: object) -> None:
        pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch(port: int, path: str, body: str | None = None, token: str = "") -> float:
    start = time.monotonic()
    headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {token}"} if token else {})
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request("POST" if body else "GET", path, body, headers)
        response = connection.getresponse()
        assert response.read() and response.status == 200, path
    return time.monotonic() - start


@contextmanager
def sidecar(ledger: Ledger, environment: dict[str, str] | None = None) -> Iterator[tuple[int, int, int]]:
    """Gives its port, its admin port and its process id, and ends it with SIGKILL."""
    engine, port, admin = ThreadingHTTPServer(("127.0.0.1", 0), Engine), free_port(), free_port()
    threading.Thread(target=engine.serve_forever, daemon=True).start()
    flags = f"--upstream 127.0.0.1:{engine.server_port} --engine generic --listen {port} --admin-listen {admin}"
    start = time.monotonic()
    process = subprocess.Popen(ledger.command("serve", "--log-format", "text", *flags.split()), env=environment)
    try:
        while True:
            try:
                fetch(admin, "/health")
                break
            except ConnectionRefusedError:
                assert process.poll() is None
                time.sleep(0.005)
        print(f"the sidecar listens after {time.monotonic() - start:.2f} s")
        yield port, admin, process.pid
    finally:
        process.kill()
        process.wait()
        engine.shutdown()


def migration(ledger: Ledger, records: int) -> list[str]:
    shutil.copy(VERSION_1, ledger.path)
    # As many hourly totals as version 1 keeps for this traffic, since the migration drops them.
    totals = "INSERT INTO rollups SELECT 1, time_us, model, tenant, api, zeroblob(90) FROM records WHERE seq % 10 < 3"
    ledger.fill(records, OLD_COLUMNS, totals)
    report = ["report", "--format", "csv", "--by", "tenant,day", *NOVEMBER]
    before = ledger.run(*report)
    print(f"a report on version 1, with no index: {before.seconds:.1f} s")

    with sidecar(ledger) as (port, _, _):
        waits = []
        for _ in range(records // 20_000):
            waits.append(fetch(port, "/v1/chat/completions", '{"model":"m","messages":[]}') * 1000)
            time.sleep(0.02)
    print(f"{len(waits)} requests meanwhile: median {statistics.median(waits):.1f} ms, slowest {max(waits):.1f} ms")
    print(f"segments built when the sidecar was killed: {ledger.sql('SELECT segments FROM indexed')[0]}")

    # With the signal ignored, a write past the size limit fails as on a full disk.
    limited = ["sh", "-c", "trap '' XFSZ; exec prlimit --fsize=2000000 \"$@\"", "sh"]
    assert subprocess.run(limited + ledger.command("migrate"), check=False).returncode == 1
    with subprocess.Popen(ledger.command("migrate")) as killed:
        time.sleep(records / 2e6)
        killed.kill()
    built = ledger.sql("SELECT segments FROM indexed")[0]
    rest = ledger.run("migrate")
    print(f"`migrate` did the last {records - built * 8192:,} in {rest.seconds:.1f} s and {rest.mebibytes:.0f} MiB")
    assert ledger.run(*report).output == before.output, "the migration has changed a figure"
    assert ledger.run("export", "--model", "m").output.count(b"\n") == len(waits), "an answered request has no record"
    return []


def queries(ledger: Ledger, records: int) -> list[str]:
    """Gives the targets that were missed."""
    ledger.run("import", "-")
    ledger.fill(records, OLD_COLUMNS | NEW_COLUMNS)
    ledger.run("migrate")
    missed: list[str] = []

    def measure(words: list[str], seconds: float = 1e9, mebibytes: float = 1e9) -> bytes:
        run = sorted((ledger.run(*words) for _ in range(3)), key=lambda run: run.seconds)[1]
        print(f"{' '.join(words)}: {run.seconds:.3f} s, {run.cpu_seconds:.3f} s of CPU, {run.mebibytes:.0f} MiB")
        missed.extend([" ".join(words)] * (run.seconds > seconds or run.mebibytes > mebibytes))
        return run.output

    size = ledger.path.stat().st_size / records
    print(f"on disk: {size:.0f} bytes a record")
    missed.extend(["size"] * (size > 700))
    ids = ledger.sql(f"SELECT id, request_id, response_id, trace_id, session FROM records WHERE seq = {records // 3}")
    for any_id in ids[:4]:
        assert json.loads(measure(["export", "--id", any_id], seconds=0.05))["id"] == ids[0]
    assert measure(["export", "--session", ids[4]]).count(b"\n") == 10
    report = ["report", "--format", "csv", *NOVEMBER, "--by"]
    by_user = measure([*report, "user"], seconds=2, mebibytes=200).decode().splitlines()[1:]
    assert sum(int(row.split(",")[1]) for row in by_user) == records
    for options in ["model", "tag:department,day", "session --top 20"]:
        measure(report + options.split())
    return missed


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def dashboard(ledger: Ledger, records: int) -> list[str]:
    """Gives the pages that take a second of CPU. Pages yield to other work, so the clock says more of the machine."""
    ledger.run("import", "-")
    ledger.fill(records, OLD_COLUMNS | NEW_COLUMNS | CACHE_COLUMNS)
    ledger.run("migrate")
    return time_pages(ledger, records)


def time_pages(ledger: Ledger, records: int) -> list[str]:
    any_id = ledger.sql(f"SELECT response_id FROM records WHERE seq = {records // 3}")[0]
    pages = [("admin", path) for path in [*PAGES, f"/requests?id={any_id}", f"/request?id={any_id}"]]
    pages += [("viewer", path) for path in ("/?range=this-month&by=user", "/cache?range=this-month", "/budgets")]
    # The sidecar's clock starts in the month's last hour, so that its budgets count the month.
    library = subprocess.check_output(["faketime", "-m", "now", "printenv", "LD_PRELOAD"], text=True).strip()
    clock = {
        "LD_PRELOAD": library,
        "FAKETIME": f"{START + MONTH - 3600 - int(time.time()):+}",
        "DONT_FAKE_MONOTONIC": "1",
    }
    missed = []
    with sidecar(ledger, clock) as (port, admin, pid):

        def measure(token: str, path: str) -> tuple[float, float]:
            before = cpu_seconds(pid)
            seconds = fetch(admin, path, token=token)
            return cpu_seconds(pid) - before, seconds

        measure("admin", "/budgets")  # Meanwhile the sidecar reads its budgets for the first time.
        for token, path in pages:
            cpu, seconds = sorted(measure(token, path) for _ in range(3))[1]
            print(f"{token} {path}: {seconds:.2f} s, {cpu:.2f} s of CPU")
            missed += [path] * (cpu >= 1)

        def request_ms() -> float:
            time.sleep(0.002)
            return fetch(port, "/v1/chat/completions", '{"model":"m","messages":[]}') * 1000

        with ThreadPoolExecutor(1) as browser:
            alone, beside = [request_ms() for _ in range(200)], list[float]()
            loading = [browser.submit(fetch, admin, path, token="admin") for path in PAGES[:3]]
            while not loading[-1].done() and len(beside) < 2000:
                beside.append(request_ms())
            assert all(page.result() for page in loading)
        medians = f"{statistics.median(alone):.2f} ms alone, and {statistics.median(beside):.2f} ms while pages load"
        print(f"the median request takes {medians}")
    return missed


PARTS = {"migration": (migration, ""), "queries": (queries, ""), "dashboard": (dashboard, DASHBOARD_SETTINGS)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("folder", help="on a disk with a kilobyte free for each record")
    parser.add_argument("records", type=int)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; by default, all")
    args = parser.parse_args()
    missed = []
    for part, settings in (PARTS[name] for name in args.parts or PARTS):
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            missed += part(Ledger(args.binary, Path(folder) / "ledger.db", settings), args.records)
    sys.exit(f"targets missed: {missed}" if missed else 0)


if __name__ == "__main__":
    main()
