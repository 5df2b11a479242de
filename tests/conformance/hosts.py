"""Starting the sidecar, or Envoy with the filter, in front of an engine on loopback."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

from wire import Json

TYPES = "type.googleapis.com/envoy.extensions."


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Host:
    """A proxy process, with the file that it writes one usage record a line to."""

    def __init__(self, command: list[str], port: int, ready_url: str, folder: Path) -> None:
        self.port, self.records = port, folder / "records.jsonl"
        log = folder / "host.log"
        environment = os.environ | {"XDG_DATA_HOME": str(folder), "XDG_STATE_HOME": str(folder)}
        self.process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log.open("w"), stderr=subprocess.STDOUT
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 90
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                opener.open(ready_url, timeout=2).close()
                return
            except OSError:
                time.sleep(0.05)
        self.stop()
        raise SystemExit(f"{command[0]} did not become ready: {' '.join(log.read_text()[-300:].split())}")

    def records_for(self, request_id: str, patience: float) -> list[Json]:
        deadline = time.monotonic() + patience
        while True:
            lines = self.records.read_text().split("\n")[:-1] if self.records.exists() else []
            found = [json.loads(line) for line in lines if f'"{request_id}"' in line]
            if found or time.monotonic() > deadline:
                return found
            time.sleep(0.02)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def sidecar(binary: Path, upstream: int, about: Json, folder: Path, records: bool = True, settings: str = "") -> Host:
    port, admin = free_port(), free_port()
    command = [str(binary), "serve", "--upstream", f"http://127.0.0.1:{upstream}", "--listen", f"127.0.0.1:{port}"]
    command += ["--admin-listen", f"127.0.0.1:{admin}", "--reasoning-parser", about["parser"]]
    command += ["--records", "records.jsonl"] if records else []
    if settings:
        (folder / "settings.toml").write_text(settings)
        command += ["--config", "settings.toml"]
    return Host(command, port, f"http://127.0.0.1:{admin}/ready", folder)


def wasm_filter(module: Path, about: Json, **more_settings: object) -> Json:
    settings = {
        "engine": "vllm" if about["engine"] == "vllm" else "generic",
        "reasoning": {"parser": about["parser"], "token_ids": about["token_ids"]},
    } | more_settings
    config = {
        "name": "toktally",
        "configuration": {"@type": "type.googleapis.com/google.protobuf.StringValue", "value": json.dumps(settings)},
        "vm_config": {"runtime": "envoy.wasm.runtime.v8", "code": {"local": {"filename": str(module)}}},
    }
    typed = {"@type": TYPES + "filters.http.wasm.v3.Wasm", "config": config}
    return {"name": "envoy.filters.http.wasm", "typed_config": typed}


def envoy(binary: Path, filters: list[Json], upstream: int, folder: Path, reuses_connections: bool = True) -> Host:
    """Envoy with the 32 KiB buffers that Envoy Gateway sets by default."""

    def address(port: int) -> Json:
        return {"socket_address": {"address": "127.0.0.1", "port_value": port}}

    port, admin = free_port(), free_port()
    access_log = {
        "@type": TYPES + "access_loggers.file.v3.FileAccessLog",
        "path": str(folder / "records.jsonl"),
        "log_format": {"text_format_source": {"inline_string": "%FILTER_STATE(wasm.toktally:PLAIN)%\n"}},
    }
    route = {"match": {"prefix": "/"}, "route": {"cluster": "engine", "timeout": "0s"}}
    router = {"name": "envoy.filters.http.router", "typed_config": {"@type": TYPES + "filters.http.router.v3.Router"}}
    manager = {
        "@type": TYPES + "filters.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "llm",
        "access_log": [{"name": "file", "typed_config": access_log}],
        "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [route]}]},
        "http_filters": [*filters, router],
    }
    small = {"per_connection_buffer_limit_bytes": 32768}
    endpoints = [{"lb_endpoints": [{"endpoint": {"address": address(upstream)}}]}]
    listener = {"address": address(port), "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}]}
    cluster = {"name": "engine", "load_assignment": {"cluster_name": "engine", "endpoints": endpoints}}
    limit: Json = {} if reuses_connections else {"max_requests_per_connection": 1}
    resources = {"listeners": [listener | small], "clusters": [cluster | small | limit]}
    bootstrap = {"admin": {"address": address(admin)}, "static_resources": resources}
    (folder / "envoy.json").write_text(json.dumps(bootstrap))
    command = [str(binary), "-c", "envoy.json", "--concurrency", "1", "--disable-hot-restart", "-l", "warn"]
    return Host([*command, "--file-flush-interval-msec", "20"], port, f"http://127.0.0.1:{admin}/ready", folder)
