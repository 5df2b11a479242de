"""Chromium and the sidecars that the dashboard's tests share. `tests/ledger/dashboard.rs` supplies the options."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, sync_playwright

import sites
from browsing import Open
from sites import ADMIN, Site


def pytest_addoption(parser: pytest.Parser) -> None:
    for name in ("sidecar", "chromium"):
        parser.addoption(f"--{name}", type=Path, required=True)


@pytest.fixture(scope="session")
def site(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with sites.sidecar(pytestconfig.option.sidecar, tmp_path_factory.mktemp("site"), sites.records()) as started:
        yield started


@pytest.fixture(scope="session")
def demo(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with sites.demo(pytestconfig.option.sidecar, tmp_path_factory.mktemp("demo")) as started:
        yield started


@pytest.fixture(scope="session")
def browser(pytestconfig: pytest.Config) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=pytestconfig.option.chromium,
            args=["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
            # So that Back works as it does for people.
            ignore_default_args=["--disable-back-forward-cache"],
        )


@pytest.fixture
def visit(browser: Browser) -> Iterator[Open]:
    """Opens a page. The test fails if any page loads something, has an error in its script or breaks its policy."""
    faults: list[str] = []
    with contextlib.ExitStack() as contexts:

        def open_page(site: Site, path: str, token: str = ADMIN, **options: object) -> Page:
            credentials = {"username": "", "password": token}
            context = browser.new_context(base_url=site.url, http_credentials=credentials, **options)
            page = contexts.enter_context(context).new_page()
            page.set_default_timeout(60_000)
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("console", lambda line: faults.extend([line.text] * ("Security Policy" in line.text)))
            page.on("request", lambda it: faults.extend([it.url] * (it.resource_type != "document")))
            page.goto(path)
            return page

        yield open_page
    assert not faults
