"""Sidecars with a dashboard to look at, and the records that they hold."""

import contextlib
import json
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ADMIN, VIEWER = "for-the-admin", "for-search"
MARKUP = "\"></option><img src=x onerror=document.title='ran'>"
LONG_NAME = "key-" + "0123456789abcdef" * 4
NOVEMBER = "from=2025-11-01&to=2025-11-30"

# A million prompt tokens cost 1.00, and nothing else costs anything.
SETTINGS = f"""
currency = "EUR"
time_zone = "Europe/Berlin"
admin_token = "{ADMIN}"
viewers = [{{ token = "{VIEWER}", tenant = "search" }}]
budgets = [{{ per = "tenant", period = "month", cost = 2, action = "refuse" }}]
prices.priced = {{ input = 1, output = 0 }}
"""


def record(number: int, when: str, tenant: str | None, tokens: int, **more: object) -> Json:
    fields: Json = {"v": 1, "id": f"record-{number}", "time": when, "api": "chat", "model": "priced", "status": 200}
    fields |= {"tenant": tenant, "outcome": "completed", "usage_source": "engine"}
    return fields | {"prompt_tokens": tokens, "completion_tokens": 10} | more


def records() -> list[Json]:
    """November 2025 has 264 tenants. The costliest has the fewest tokens, since the others' model has no price."""
    noon = "2025-11-10T11:00:00Z"
    timed = {"queue_ms": 100, "prompt_ms": 300, "predicted_ms": 600, "duration_ms": 1000, "timing_source": "engine"}
    modelled = {"cached_tokens": 0, "cached_source": "engine", "reusable_tokens": 777_777, "session": "talk"}
    return [
        record(0, "2025-10-15T12:00:00Z", "search", 3_985_000),
        record(1, "2025-10-31T23:00:00Z", "search", 5_000_000, session="talk"),
        record(2, noon, "search", 1_750_000, request_id="from-the-client", **timed, **modelled),
        record(3, "2025-11-30T22:59:59Z", "search", 1_220_000),
        record(4, "2025-11-30T23:00:00Z", "search", 40_000_000),
        record(5, noon, "leaver", 7_500_000, outcome="aborted", usage_source="estimate"),
        record(6, noon, "partly", 520_000),
        record(7, noon, "partly", 520_000),
        record(8, noon, "partly", 1000, model="free"),
        record(9, noon, None, 988_000),
        record(10, noon, "zz-costliest", 477_000_000, session="talk"),
        record(11, noon, MARKUP, 1000, model=MARKUP, user=MARKUP, session=MARKUP, client=MARKUP, skipped=MARKUP),
        record(12, noon, LONG_NAME, 300_000),
        *(record(100 + n, noon, f"tenant-{n:03}", 900_000_000, model="free") for n in range(257)),
        record(13, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "search", 2_500_000),
    ]


@dataclass(frozen=True)
class Site:
    url: str
    listen_port: int = 0
    engine_url: str = ""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def running(command: list[str | Path], folder: Path) -> Iterator[subprocess.Popen[str]]:
    environment = {"XDG_DATA_HOME": str(folder), "TMPDIR": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def sidecar(binary: Path, folder: Path, held: list[Json]) -> Iterator[Site]:
    """Its engine is a port that is bound and refuses connections."""
    (folder / "settings.toml").write_text(SETTINGS)
    files = ["--ledger", "ledger.db", "--config", "settings.toml"]
    if held:
        lines = "".join(json.dumps(one) + "\n" for one in held)
        subprocess.run([binary, "import", "-", *files], cwd=folder, input=lines, text=True, check=True)
    with socket.socket() as engine:
        engine.bind(("127.0.0.1", 0))
        site = Site(f"http://127.0.0.1:{free_port()}", free_port(), f"http://127.0.0.1:{engine.getsockname()[1]}")
        flags = ["--upstream", site.engine_url, "--listen", str(site.listen_port), "--admin-listen", site.url[7:]]
        with running([binary, "serve", *files, *flags], folder) as process:
            wait_for(f"{site.url}/health", process)
            yield site


@contextlib.contextmanager
def demo(binary: Path, folder: Path) -> Iterator[Site]:
    with running([binary, "demo", "--serve"], folder) as process:
        assert process.stdout
        url = next(found[1] for line in process.stdout if (found := re.match(r"Dashboard: +(\S+)/ ", line)))
        wait_for(f"{url}/ready", process)
        yield Site(url)


def wait_for(url: str, process: subprocess.Popen[str]) -> None:
    opener, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + 120
    while True:
        try:
            opener.open(url).close()
            return
        except OSError:
            assert process.poll() is None and time.monotonic() < deadline, url
            time.sleep(0.05)
