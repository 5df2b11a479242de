"""The dashboard in Chromium, against what vLLM told its client."""

import html
import os
import re
import subprocess
from pathlib import Path

import pytest

from answers import COLOUR, ask, chat_request
from engines import MODEL, Engine
from proxies import Programs
from rules import reasoning_of


def test_the_pages_show_what_vllm_counted(
    programs: Programs, qwen3: Engine, is_oldest: bool, pytestconfig: pytest.Config, tmp_path: Path
) -> None:
    # The prompt is longer than a block of the cache, so the second request is a hit.
    request = chat_request(COLOUR * 60, max_tokens=8)
    with programs.proxy("sidecar", qwen3) as proxy:

        def words(path: str) -> str:
            flags = ["--headless", "--no-proxy-server", "--disable-background-networking", "--dump-dom"]
            # Chromium's sandbox does not start as root.
            flags += ["--no-sandbox"] * (os.geteuid() == 0)
            flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={tmp_path}"]
            command = [pytestconfig.option.chromium, *flags, f"{proxy.admin_url}{path}"]
            page = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
            return " ".join(html.unescape(re.sub("<[^>]*>", " ", page[page.index("<main") :])).split())

        replies = [ask(proxy, request, stream=True), ask(proxy, request, stream=True), ask(proxy, chat_request(), True)]
        usages = [documents[-1]["usage"] for documents, _ in replies]
        for _, request_id in replies:
            proxy.check_record(request_id)
        usage, cache, status = words("/"), words("/cache"), words("/status")
        one = words(f"/request?id={replies[-1][1]}")

    prompt, completion = (sum(it[name] for it in usages) for name in ("prompt_tokens", "completion_tokens"))
    cached = sum((it.get("prompt_tokens_details") or {}).get("cached_tokens", 0) for it in usages)
    assert "Requests 3 " in usage and f"Prompt tokens {prompt:,} " in usage
    assert f"Completion tokens {completion:,} " in usage
    assert cached > 0 and re.search(rf"Cached [\d.]+% {cached:,} tokens", cache)
    assert f"Reasoning tokens {reasoning_of(usages[-1])} exact from token ids" in one and " Generation " in one
    assert is_oldest or ("exact from the engine's clock Queue " in one and "Times exact 3 100.0%" in status)
    assert f"vLLM {pytestconfig.option.vllm_version}" in status and f"{MODEL} Reasoning is counted" in status
