"""Real engines on loopback, and what they say when no proxy is in the way."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from client import fetch, post
from hosts import free_port
from wire import Json

MODEL = "tiny-thinker"
ALIAS = "another-name"
MARKERS = {"<think>": 49152, "</think>": 49153, "<tool_call>": 49154}
VLLM_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
    # Container images often set this, and each of vLLM's processes then spends 20 s compiling torch's sources.
    "PYTHONDONTWRITEBYTECODE": "",
    # `--enforce-eager` covers the model only. The sampler's helpers would each wait for a C++ compiler.
    "TORCH_COMPILE_DISABLE": "1",
}
START_SECONDS = 900


@dataclass(frozen=True)
class Counts:
    prompt_tokens: int
    completion_tokens: int
    reasoning_tokens: int


@dataclass(frozen=True)
class Engine:
    port: int
    parser: str = "none"
    kind: str = "vllm"
    stores: bool = False

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def true_counts(self, chat: Json) -> Counts:
        """A chat request's counts, taken from the token ids of a run that no proxy sees."""
        whole = {"stream": False, "stream_options": None, "return_token_ids": True}
        [body] = post(self.port, "/v1/chat/completions", chat | whole).documents
        outputs = [choice["token_ids"] for choice in body["choices"]]
        return Counts(len(body["prompt_token_ids"]), sum(map(len, outputs)), sum(map(self._thought_length, outputs)))

    def _thought_length(self, ids: list[int]) -> int:
        ends = [MARKERS["</think>"]]
        if self.parser == "qwen3":
            if ids[0] != MARKERS["<think>"]:
                return 0
            ids, ends = ids[1:], [*ends, MARKERS["<tool_call>"]]
        return next((at for at, token in enumerate(ids) if token in ends), len(ids))

    def metric(self, name: str) -> int:
        values = re.findall(rf"(?m)^vllm:{name}\{{.*\}} (\S+)$", fetch(self.port, "GET", "/metrics").text)
        assert values, f"vLLM has no metric {name}"
        return round(sum(map(float, values)))

    def token_counters(self) -> tuple[int, int]:
        """Prompt and generated tokens so far, once the engine is idle."""
        wait_until("vLLM to be idle", lambda: self.metric("num_requests_running") == 0)
        return self.metric("prompt_tokens_total"), self.metric("generation_tokens_total")


def wait_until(what: str, condition: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)


@contextlib.contextmanager
def serving(
    command: list[str | Path],
    log: Path,
    environment: dict[str, str],
    health: str = "/health",
    address_variable: str = "",
    port: int | None = None,
) -> Iterator[int]:
    """Runs an engine until the block ends, and gives its port once it is healthy."""
    port = port or free_port()
    if address_variable:
        environment = environment | {address_variable: f"127.0.0.1:{port}"}
    else:
        command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            env=os.environ | environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # vLLM has workers, which must end with it
        )

    def healthy() -> bool:
        assert process.poll() is None, f"{command[0]} ended at its start; {log} ends:\n{log.read_text()[-3000:]}"
        with contextlib.suppress(OSError):
            return fetch(port, "GET", health).status == 200
        return False

    try:
        wait_until(f"{command[0]} to start (see {log})", healthy, START_SECONDS)
        yield port
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def vllm(
    program: Path, arguments: list[str], log: Path, environment: dict[str, str] | None = None, port: int | None = None
) -> contextlib.AbstractContextManager[int]:
    command: list[str | Path] = [program, "serve", *arguments, "--enforce-eager", "--dtype", "float32"]
    return serving(command, log, VLLM_ENVIRONMENT | (environment or {}), port=port)
