"""The engines and proxies that the live checks share. `cargo xtask live` supplies the options."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("client", "engines", "proxies")

from engines import ALIAS, MODEL, Engine, vllm  # noqa: E402
from proxies import HOSTS, Programs, Proxy  # noqa: E402

PATHS = "vllm vllm-bench model gguf llama-server ollama chromium envoy filter sidecar espeak"

# tiny-thinker's own templates leave the tools out. Most models' write them as JSON, after some instructions.
TOOLS_TEMPLATE = """{% if tools %}<|im_start|>system
You may call these functions. Write each call as JSON between tool_call tags.
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% endif %}"""


def pytest_addoption(parser: pytest.Parser) -> None:
    for name in PATHS.split():
        parser.addoption(f"--{name}", type=Path)
    parser.addoption("--vllm-version")
    parser.addoption("--quick", action="store_true", help="start vLLM only once, and leave out the slowest checks")
    parser.addoption(
        "--running",
        action="append",
        default=[],
        metavar="PARSER=PORT",
        help="use a vLLM on loopback that was started with the fixture's flags, and leave it running",
    )


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    def is_slow(item: pytest.Function) -> bool:
        needs_second_vllm = "append_think" in item.fixturenames or "append_think" in item.name
        return (
            needs_second_vllm or "stops_reading" in item.name or ("odd_spelling" in item.name and "filter" in item.name)
        )

    if config.option.quick:
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]


@pytest.fixture(scope="session")
def programs(pytestconfig: pytest.Config) -> Programs:
    return Programs(pytestconfig.option.sidecar, pytestconfig.option.filter, pytestconfig.option.envoy)


@pytest.fixture(scope="session")
def is_oldest(pytestconfig: pytest.Config) -> bool:
    return bool(pytestconfig.option.vllm_version == "0.16.0")


@pytest.fixture(scope="session")
def logs(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("engines")


@contextlib.contextmanager
def tiny_thinker(config: pytest.Config, logs: Path, parser: str, flags: list[str], stores: bool) -> Iterator[Engine]:
    if port := dict(entry.split("=") for entry in config.option.running).get(parser):
        yield Engine(int(port), parser, stores=stores)
        return
    arguments = [str(config.option.model), "--served-model-name", MODEL, ALIAS, "--max-model-len", "8192"]
    arguments += ["--reasoning-parser", parser, *flags]
    environment = {"VLLM_ENABLE_RESPONSES_API_STORE": str(int(stores))}
    with vllm(config.option.vllm, arguments, logs / f"{parser}.log", environment) as started:
        yield Engine(started, parser, stores=stores)


@pytest.fixture(scope="session")
def qwen3(pytestconfig: pytest.Config, logs: Path, is_oldest: bool) -> Iterator[Engine]:
    """vLLM with every flag that makes figures exact. The model opens its own thought."""
    flags = ["--enable-auto-tool-choice", "--tool-call-parser", "qwen3_coder", "--enable-prompt-tokens-details"]
    flags += [] if is_oldest else ["--enable-per-request-metrics"]
    with tiny_thinker(pytestconfig, logs, "qwen3", flags, stores=False) as engine:
        yield engine


@pytest.fixture(scope="session")
def append_think(pytestconfig: pytest.Config, logs: Path) -> Iterator[Engine]:
    """vLLM with a store, none of those flags, and a parser that counts nothing. The prompt opens the thought."""
    template = logs / "template.jinja"
    template.write_text(TOOLS_TEMPLATE + (pytestconfig.option.model / "template_opens_think.jinja").read_text())
    flags = ["--chat-template", str(template)]
    with tiny_thinker(pytestconfig, logs, "minimax_m2_append_think", flags, stores=True) as engine:
        yield engine


@pytest.fixture(scope="session", params=HOSTS)
def host(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def qwen3_proxy(programs: Programs, host: str, qwen3: Engine) -> Iterator[Proxy]:
    with programs.proxy(host, qwen3) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def append_think_proxy(programs: Programs, host: str, append_think: Engine) -> Iterator[Proxy]:
    with programs.proxy(host, append_think) as proxy:
        yield proxy


@pytest.fixture(params=["qwen3", "append_think"])
def proxy(request: pytest.FixtureRequest, host: str) -> Proxy:
    """Each host in front of each vLLM."""
    chosen: Proxy = request.getfixturevalue(f"{request.param}_proxy")
    return chosen


@pytest.fixture(params=[False, True], ids=["whole", "stream"])
def stream(request: pytest.FixtureRequest) -> bool:
    return bool(request.param)
