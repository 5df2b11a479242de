"""Reading a page as a person does."""

import csv
from pathlib import Path
from typing import Any, Protocol

from playwright.sync_api import Page

from sites import ADMIN, Site

PHONE: dict[str, Any] = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


class Open(Protocol):
    def __call__(self, site: Site, path: str, token: str = ADMIN, **options: object) -> Page: ...


def words(page: Page, selector: str) -> str:
    """The visible text of the first such element, with single spaces."""
    return " ".join(page.locator(selector).first.inner_text().split())


def rows(page: Page, section: str = "#breakdown") -> list[str]:
    return [" ".join(text.split()) for text in page.locator(f"{section} tbody tr").all_inner_texts()]


def cost(page: Page) -> str:
    return words(page, "#totals .figure")


def follow(page: Page, selector: str) -> None:
    with page.expect_navigation():
        page.locator(selector).first.click()


def search(page: Page, field: str, text: str) -> None:
    page.fill(f"input[type=search][name={field}]", text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def download(page: Page) -> list[dict[str, str]]:
    with page.expect_download() as started:
        page.click("a[download]")
    return list(csv.DictReader(Path(started.value.path()).read_text().splitlines()))
