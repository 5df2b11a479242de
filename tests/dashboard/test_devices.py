"""Touch, keyboard, a phone's width, paper, and the two themes."""

import io

import pypdf
import pytest

from browsing import PHONE, Open, follow, rows, words
from sites import LONG_NAME, NOVEMBER, Site

TIP = "#cost-chart .tip:visible"
# The links from the Usage page to itself, and on to each of the others.
TABS = [f".top nav a:text('{name}')" for name in ("Usage", "Requests", "Cache", "Budgets", "Status")]
TOUR = [*TABS[:2], "#requests tr:has(.good) a", *TABS[2:]]

# The visible texts that stick out of their card or the screen, or over the cell next to them.
CUT_OFF = """() => [...document.querySelectorAll("td, th, dd, dt, h2, .chip, .pills > a, .top a")].filter(it => {
    const [box, card] = [it, it.closest(".card") ?? document.body].map(it => it.getBoundingClientRect());
    const isOutside = box.right > Math.min(card.right, document.documentElement.clientWidth) + 1 || box.left < 0;
    return box.width > 0 && (isOutside || it.scrollWidth > it.clientWidth + 1);
}).map(it => it.innerText)"""

# The lowest contrast of any visible text with what is behind it, as WCAG defines it.
LOWEST_CONTRAST = """() => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number);
    const linear = value => (value /= 255) <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
    const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    const behind = it => {
        const colour = channels(getComputedStyle(it).backgroundColor);
        return colour[3] === 0 ? behind(it.parentElement) : colour;
    };
    const hasText = it => it.checkVisibility() && [...it.childNodes].some(it => it.nodeType === 3 && it.data.trim());
    return Math.min(...[...document.querySelectorAll("body *")].filter(hasText).map(it => {
        const ratio = luminance(channels(getComputedStyle(it).color)) / luminance(behind(it));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


def test_the_keyboard_reads_a_week_day_by_day_and_a_part_of_a_day_says_so(visit: Open, site: Site) -> None:
    page = visit(site, "/?since=2025-11-09T15:30&until=2025-11-16T15:30&tenant=search")
    page.locator("#totals a").last.focus()
    page.keyboard.press("Tab")
    assert words(page, TIP) == "Sun, Nov 9, 15:30 – 24:00 Nothing"
    assert words(page, "#cost-chart .tick") == "Nov 9*"
    page.keyboard.press("ArrowRight")
    assert words(page, TIP) == "Mon, Nov 10 Exact 1.75"
    page.keyboard.press("Tab")
    assert not page.locator(TIP).count() and page.locator("#tokens-chart .tip:visible").count() == 1


def test_a_finger_reads_a_chart(visit: Open, site: Site) -> None:
    page = visit(site, f"/?{NOVEMBER}&tenant=search", **PHONE)
    for day, text in [(1, "Sat, Nov 1 Exact 5.00"), (16, "Sun, Nov 16 Nothing"), (30, "Sun, Nov 30 Exact 1.22")]:
        page.locator("#cost-chart .slot").nth(day - 1).tap()
        box = page.locator(TIP).bounding_box()
        assert words(page, TIP) == text and 0 <= box["x"] <= 390 - box["width"]
    page.tap("h1")
    assert not page.locator(TIP).count()


def test_on_a_phone_each_cost_is_whole_and_beside_its_name(visit: Open, site: Site) -> None:
    page = visit(site, f"/?{NOVEMBER}&by=tenant", **PHONE)
    assert page.evaluate(CUT_OFF) == [] and LONG_NAME in words(page, "#breakdown")
    name, cost = (page.locator(f"#breakdown td.{role}").first.bounding_box() for role in ("name", "lead"))
    assert name["y"] == cost["y"] and words(page, "#breakdown td.lead") == "477.00"
    page.tap("summary:text('Dates and filters')")
    page.select_option("[name=tenant]", "leaver")
    follow(page, "button:text('Apply')")
    assert len(rows(page)) == 2


def test_on_a4_every_row_has_its_cost(visit: Open, site: Site) -> None:
    page = visit(site, f"/?{NOVEMBER}&by=tenant&top=1000", color_scheme="dark")
    sheets = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    text = " ".join(" ".join(sheet.extract_text() for sheet in sheets).split())
    for printed in ["Nov 1, 2025 – Nov 30, 2025", "zz-costliest 477.00", "tenant-256", "Total 494.80", "TTFT"]:
        assert printed in text
    # What A4 leaves between its margins.
    page.set_viewport_size({"width": 703, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(22, 26, 36)"


@pytest.mark.parametrize("device", ["light", "dark", "phone", "paper"])
def test_the_demo_fills_every_page_and_all_of_it_can_be_read(visit: Open, demo: Site, device: str) -> None:
    options = {"phone": PHONE, "dark": {"color_scheme": "dark"}, "paper": {"viewport": {"width": 703, "height": 999}}}
    page = visit(demo, "/?range=30-days", **options.get(device, {}))
    assert ("13, 16, 23" in page.evaluate("getComputedStyle(document.body).background")) == (device == "dark")
    for step in TOUR:
        follow(page, step)
        page.emulate_media(media="print" if device == "paper" else "screen")
        assert not page.locator(".notice, .alert, .none:not(#session *)").count(), page.url
        assert page.evaluate(CUT_OFF) == [] and page.evaluate(LOWEST_CONTRAST) >= 4.5, page.url
        page.emulate_media(media="screen")
