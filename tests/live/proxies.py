"""The sidecar, or Envoy with the filter, in front of a real engine."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import anthropic
import openai

import hosts
from client import PATIENCE_SECONDS, new_request_id
from engines import MARKERS, Engine, wait_until
from wire import Json

HOSTS = ("sidecar", "filter")


@dataclass(frozen=True)
class Proxy:
    host: hosts.Host
    engine: Engine
    ledger: Path | None = None
    admin_url: str | None = None

    @property
    def port(self) -> int:
        return self.host.port

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def record(self, request_id: str) -> Json:
        records = self.host.records_for(request_id, patience=30)
        assert len(records) == 1, f"one record was due: {records}"
        return records[0]

    def check_record(self, request_id: str, **wanted: object) -> None:
        """The request has one record, completed and not skipped unless `wanted` says otherwise."""
        record, wanted = self.record(request_id), {"outcome": "completed", "skipped": None} | wanted
        assert {key: record.get(key) for key in wanted} == wanted, record

    def records(self, at_least: int) -> list[Json]:
        def lines() -> list[str]:
            # Envoy logs `-` for a route that is not metered.
            return [line for line in self.host.records.read_text().split("\n")[:-1] if line != "-"]

        wait_until(f"{at_least} records", lambda: len(lines()) >= at_least)
        return [json.loads(line) for line in lines()]


@dataclass(frozen=True)
class Programs:
    """What was built, and the Envoy that runs the filter."""

    sidecar: Path
    filter: Path
    envoy: Path

    @contextlib.contextmanager
    def proxy(self, host: str, engine: Engine, *flags: str) -> Iterator[Proxy]:
        """The sidecar knows only its addresses, its files and `flags`. The filter is told about the engine."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            proxy = self._sidecar(engine, folder, flags) if host == "sidecar" else self._filter(engine, folder)
            try:
                yield proxy
            finally:
                proxy.host.stop()

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """Runs one of toktally's commands to its end."""
        return subprocess.run([self.sidecar, *arguments], capture_output=True, text=True, timeout=600, check=False)

    def _sidecar(self, engine: Engine, folder: Path, flags: tuple[str, ...]) -> Proxy:
        port, admin = hosts.free_port(), hosts.free_port()
        command = [str(self.sidecar), "serve", "--upstream", engine.url, "--listen", f"127.0.0.1:{port}", *flags]
        command += ["--admin-listen", f"127.0.0.1:{admin}", "--records", "records.jsonl", "--ledger", "ledger.db"]
        admin_url = f"http://127.0.0.1:{admin}"
        return Proxy(hosts.Host(command, port, f"{admin_url}/ready", folder), engine, folder / "ledger.db", admin_url)

    def _filter(self, engine: Engine, folder: Path) -> Proxy:
        about = {"engine": engine.kind, "parser": engine.parser, "token_ids": MARKERS}
        module = hosts.wasm_filter(self.filter, about, engine=engine.kind, responses={"stored": engine.stores})
        # llama.cpp closes its connection after a stream without saying so.
        reuses_connections = engine.kind != "llama.cpp"
        return Proxy(hosts.envoy(self.envoy, [module], engine.port, folder, reuses_connections), engine)


def openai_client(server: Engine | Proxy) -> tuple[openai.OpenAI, str]:
    """The official client for one request, and the id that the request's record will have."""
    request_id = new_request_id()
    headers = {"x-request-id": request_id}
    client = openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="unused", default_headers=headers, max_retries=0, timeout=PATIENCE_SECONDS
    )
    return client, request_id


def anthropic_client(server: Engine | Proxy) -> tuple[anthropic.Anthropic, str]:
    request_id = new_request_id()
    headers = {"x-request-id": request_id}
    client = anthropic.Anthropic(
        base_url=server.url, api_key="unused", default_headers=headers, max_retries=0, timeout=PATIENCE_SECONDS
    )
    return client, request_id
