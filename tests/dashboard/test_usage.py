"""The Usage page: its range, its form and its table."""

from decimal import Decimal
from pathlib import Path

import pytest

import sites
from browsing import Open, cost, download, follow, rows, search, words
from sites import MARKUP, NOVEMBER, Site

BY_TENANT = f"/?{NOVEMBER}&by=tenant"
APPLY = "button:text('Apply')"


def test_after_back_the_form_and_the_text_describe_the_figures(visit: Open, site: Site) -> None:
    page = visit(site, BY_TENANT)
    page.select_option("[name=tenant]", "search")
    follow(page, APPLY)
    assert (cost(page), words(page, "#applied")) == ("7.97", "Nov 1, 2025 – Nov 30, 2025 Europe/Berlin tenant search")
    page.evaluate("history.back()")
    page.wait_for_function("() => !location.search.includes('tenant=') && document.readyState === 'complete'")
    assert (cost(page), words(page, "#applied")) == ("494.80", "Nov 1, 2025 – Nov 30, 2025 Europe/Berlin")
    assert page.input_value("[name=tenant]") == ""


def test_the_pickers_last_day_is_included_and_an_old_links_until_is_not(visit: Open, site: Site) -> None:
    page = visit(site, "/?since=2025-11-01&until=2025-11-30&model=&tenant=search&api=")
    assert (cost(page), page.input_value("[name=to]")) == ("6.75", "2025-11-29")
    assert words(page, "#applied").startswith("Nov 1, 2025 – Nov 29, 2025")
    page.fill("[name=to]", "2025-11-30")
    follow(page, APPLY)
    # October had 3.985.
    assert words(page, "#totals .card") == "Cost (EUR) +100% 7.97"
    assert rows(page)[0].startswith("priced 7.97 +100% 3 ")


def test_rows_show_what_is_estimated_or_unpriced_and_the_costliest_leads(visit: Open, site: Site) -> None:
    shown = rows(visit(site, BY_TENANT))
    starts = ["zz-costliest 477.00 ", "search 7.97 ", "leaver 7.50 ≈ 7.50 estimated ", "partly 1.04 1 unpriced "]
    for row, start in zip(shown, [*starts, "(none) 0.99 "], strict=False):
        assert row.startswith(start)
    assert shown[-2].startswith("239 others – 239 unpriced ") and shown[-1].startswith("Total 494.80 ")


def test_every_tenant_can_be_chosen_before_and_after_another(visit: Open, site: Site) -> None:
    page = visit(site, BY_TENANT)
    for tenant, spent in [("(none)", "0.988"), ("zz-costliest", "477.00")]:
        assert page.locator("[name=tenant] option").count() == 1 + 264
        page.select_option("[name=tenant]", tenant)
        follow(page, APPLY)
        assert (cost(page), page.input_value("[name=tenant]")) == (spent, tenant)
    follow(page, ".chip a")
    assert cost(page) == "494.80"


def test_the_table_sorts_searches_and_downloads_whole(visit: Open, site: Site) -> None:
    page = visit(site, BY_TENANT)
    whole = download(page)
    spent = sum(Decimal(row[name] or 0) for row in whole for name in ("cost", "estimated_cost"))
    assert (len(whole), whole[0]["tenant"], spent) == (264, "zz-costliest", Decimal("494.798"))
    follow(page, "th a:text('Aborted')")
    assert rows(page)[0].startswith("leaver ")
    follow(page, "a:text('Show all')")
    assert len(rows(page)) == 264 + 1
    search(page, "search", "PART")
    assert [row.split()[0] for row in rows(page)] == ["partly", "263", "Total"]
    assert [row["tenant"] for row in download(page)] == ["partly", "(others)"]


@pytest.mark.parametrize("key", ["tenant", "day", "cut_in_thought", "tag:team", "tenant,hour"])
def test_a_count_links_to_as_many_requests(visit: Open, site: Site, key: str) -> None:
    page = visit(site, f"/?since=2025-11-01T00:30&until=2025-12-01&by={key}&sort=requests")
    count = "#breakdown td[data-label=Requests] a"
    number = words(page, count)
    follow(page, count)
    assert words(page, "#requests h2") == f"{number} requests"


def test_markup_in_a_name_stays_text_on_every_page(visit: Open, site: Site) -> None:
    page = visit(site, BY_TENANT)
    for step in ["#breakdown td a:has-text('onerror')", "#totals a", "#requests td a", "#record a", "a:text('Cache')"]:
        follow(page, step)
        assert MARKUP in words(page, "main")
        assert not page.locator("img").count() and page.title().endswith("toktally")
    page.goto(f"/?{MARKUP.replace('=', '%3D')}=1")
    assert MARKUP in words(page, ".chip") and not page.locator("img").count()


def test_a_mistake_in_the_address_is_named_and_can_be_removed(visit: Open, site: Site) -> None:
    page = visit(site, f"/?{NOVEMBER}&tennant=search")
    assert words(page, "[role=alert]").startswith('Unknown parameter "tennant"; / takes by, ')
    follow(page, ".chip:has-text('tennant') a")
    assert cost(page) == "494.80"
    assert page.goto("/?since=1h&until=2h").status == 400
    assert "`" not in words(page, "main") and words(page, "[role=alert] code") == "until"


def test_the_empty_page_names_the_real_port_and_the_unreachable_engine(
    visit: Open, pytestconfig: pytest.Config, tmp_path: Path
) -> None:
    with sites.sidecar(pytestconfig.option.sidecar, tmp_path, []) as empty:
        text = words(visit(empty, "/"), "main")
    assert f"curl http://127.0.0.1:{empty.listen_port}/v1/" in text
    assert f"The engine at {empty.engine_url} is unreachable" in text
