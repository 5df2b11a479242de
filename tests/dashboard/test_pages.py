"""The pages beside Usage, and what a viewer sees of them all."""

import datetime
import zoneinfo

from browsing import Open, cost, download, follow, rows, search, words
from sites import NOVEMBER, VIEWER, Site


def test_paging_gives_every_request_once_and_the_download_has_the_same(visit: Open, site: Site) -> None:
    page = visit(site, f"/requests?{NOVEMBER}&limit=100")
    downloaded = [row["id"] for row in download(page)]
    paged: list[str] = []
    for is_last in (False, False, True):
        paged += page.eval_on_selector_all("#requests td a", "all => all.map(it => it.search.slice(4))")
        assert page.locator("[rel=next]").count() == (0 if is_last else 1)
        if not is_last:
            follow(page, "[rel=next]")
    assert paged == downloaded and len(set(paged)) == 268


def test_a_request_is_found_by_any_id_with_its_times_sources_and_session(visit: Open, site: Site) -> None:
    page = visit(site, "/requests")
    search(page, "id", "talk")
    assert words(page, "#requests h2") == "3 requests"
    search(page, "id", "from-the-client")
    follow(page, "#requests td a")
    assert words(page, "#applied") == "Nov 10, 2025 12:00:00 Europe/Berlin completed record-2"
    assert "Prompt tokens 1,750,000 exact from the engine's usage" in words(page, "#totals")
    assert words(page, "#times .legend") == "Queue 100 ms Prompt 300 ms Generation 600 ms"
    widths = [part.bounding_box()["width"] for part in page.locator(".phases i").all()]
    assert [round(10 * width / sum(widths)) for width in widths] == [1, 3, 6]
    assert len(rows(page, "#session")) == 2 and "reusable_tokens 777777" in words(page, "#record")


def test_budgets_say_who_is_refused_and_until_when(visit: Open, site: Site) -> None:
    page = visit(site, "/budgets")
    assert rows(page, ".budget") == ["search 125.0% 2.50 0.00 refused"]
    today = datetime.datetime.now(zoneinfo.ZoneInfo("Europe/Berlin"))
    assert f"Resets {today.replace(day=28) + datetime.timedelta(days=4):%b} 1, 00:00" in words(page, ".budget")
    assert [row["spent"] for row in download(page)] == ["2.5"]


def test_status_counts_the_figures_that_are_not_exact_and_links_to_them(visit: Open, site: Site) -> None:
    page = visit(site, f"/status?{NOVEMBER}")
    assert "is unreachable" in words(page, ".alert")
    assert rows(page, "#exactness")[1].startswith("Token counts estimated 1 0.4% ")
    follow(page, "#exactness tr:has-text('estimated') a")
    assert [row.split()[4] for row in rows(page, "#requests")] == ["leaver"]


def test_the_cache_page_has_the_figures_of_the_cache_report(visit: Open, demo: Site) -> None:
    page = visit(demo, "/cache?range=last-month")
    days = download(page)
    for part in ("cached", "missed", "lost", "new"):
        tokens = sum(int(day[f"{part}_tokens"]) for day in days)
        assert tokens > 0 and f" {tokens:,} tokens" in words(page, f"#totals .card:has(dt :text-is('{part.title()}'))")
    assert rows(page, "#client-losses")[0].startswith("synthetic-") and "Move a timestamp" in words(page, "#advice")
    assert page.locator(".curve .meter").count() == 6


def test_a_viewer_has_every_page_for_one_tenant(visit: Open, site: Site) -> None:
    page = visit(site, f"/?{NOVEMBER}&by=tenant", VIEWER)
    assert cost(page) == "7.97" and [row["tenant"] for row in download(page)] == ["search"]
    shown = {
        f"/?{NOVEMBER}&by=session": "talk",
        f"/requests?{NOVEMBER}": "3 requests",
        "/request?id=record-2": "Other requests of session talk",
        "/request?id=record-10": "No such request",
        f"/cache?{NOVEMBER}": "Not cached 1,750,000",
        "/budgets": "125.0%",
        f"/status?{NOVEMBER}": "Token counts exact 3 ",
    }
    for path, text in shown.items():
        page.goto(path)
        assert text in words(page, "main"), path
        for secret in ("zz-costliest", "leaver", "777777", "777,777", "477,000", site.engine_url):
            assert secret not in page.content(), path
