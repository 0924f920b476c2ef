"""report.html in headless Chromium."""

import os
import re
import shutil
import subprocess

import pytest

from gwaskpsi.reporting.findings import loci_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox does not start as root
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, chromium_sandbox=not root, args=[*OFFLINE, "--disable-gpu"]
        )


@pytest.fixture
def page(browser):
    """A tab that fails its test on any console message, script error, or request for more than a page."""
    tab = browser.new_page(offline=True)
    problems = []
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("pageerror", problems.append)
    tab.on("request", lambda request: is_local_page(request.url) or problems.append(request.url))
    yield tab
    tab.close()
    assert problems == []


def is_local_page(url):
    return url.startswith("file:") and url.partition("#")[0].endswith("/report.html")


def column(page, title, part=""):
    titles = page.locator("#gene-table th").all_text_contents()
    return page.locator(f"#gene-table td:nth-child({titles.index(title) + 1}) {part}").all_text_contents()


def names(page):
    return column(page, "Gene", "i")


def search(page, query):
    page.fill("#search", query)
    return names(page)


def sort_by(page, title):
    page.locator("#gene-table").get_by_role("button", name=title, exact=True).click()


def overflowing(page):
    """The tables, cells and images that stick out of their place or of the window."""
    return page.eval_on_selector_all(
        "html, .scroll, td, th, img",
        """all => all
            .filter(one => one.scrollWidth > one.clientWidth + 1
                || one.getBoundingClientRect().right > innerWidth)
            .map(one => one.outerHTML.slice(0, 80))""",
    )


def test_the_page_stands_alone_and_leads_with_the_finding(page, usual, tmp_path):
    page.goto(shutil.copy(usual.page, tmp_path / "report.html").as_uri())
    sections = page.eval_on_selector_all("section", "all => all.map(one => one.id)")
    assert sections == ["loci", "calibration", "genes", "figures", "methods", "files"]
    widths = page.eval_on_selector_all("img", "all => all.map(one => one.naturalWidth)")
    assert (
        len(widths) == len(list((usual.result.folder / "figures").glob("*.png"))) - 1 and min(widths) > 1000
    )
    assert page.locator("#loci-table td:nth-child(2) i").all_text_contents() == list(
        loci_of(usual.result)["label"]
    )


def test_sort_and_paging(page, usual):
    genes = usual.result.genes
    page.goto(usual.page.as_uri())
    assert names(page) == list(genes["name"][:25])
    assert [float(p) for p in column(page, "p")] == pytest.approx(list(genes["p"][:25]), rel=0.05, abs=0)
    page.click("#next")
    assert names(page) == list(genes["name"][25:50])
    page.fill("#page", "3")
    page.press("#page", "Enter")
    assert names(page) == list(genes["name"][50:])

    page.select_option("#order", "position")
    assert names(page) == [f"SIM{number}" for number in range(1, 26)]
    sort_by(page, "p")
    assert names(page)[0] == genes["name"][0]
    sort_by(page, "p")
    assert float(column(page, "p")[0]) == pytest.approx(genes["p"].max(), rel=0.05)
    for _ in range(2):
        sort_by(page, "Locus")
        assert column(page, "Locus")[0] != ""


def test_search_by_names(page, usual):
    page.goto(usual.page.as_uri())
    sort_by(page, "Gene")
    sort_by(page, "Gene")
    assert search(page, "sim5") == ["SIM5", *(f"SIM5{digit}" for digit in range(9, -1, -1))]
    assert search(page, "G00007, sim31 G00012") == ["SIM31", "SIM12", "SIM7"]
    assert search(page, "G00007.1 G00008_T001 G00009-RA") == ["SIM9", "SIM8", "SIM7"]
    assert search(page, "no such gene") == []
    assert page.inner_text("#count") == "No gene matches"


def test_search_by_regions(page, usual):
    genes = usual.result.genes
    page.goto(usual.page.as_uri())

    def within(chrom, start, end):
        return list(
            genes["name"][(genes["chrom"] == chrom) & (genes["end"] >= start) & (genes["start"] <= end)]
        )

    assert 1 < len(within("2", 100_000, 250_000)) < 20
    for query in (
        "2:100000-250000",
        "2:100,000–250,000",
        "Chr02:100kb-0.25Mb",
        "2:0.1-0.25 Mb",
        "2:100000..250000",
    ):
        assert search(page, query) == within("2", 100_000, 250_000), query
    locus = usual.result.loci.iloc[0]
    printed = page.inner_text("#row_1").split(f"{locus['chrom']}:")[1].split()[0]
    assert search(page, f"{locus['chrom']}:{printed}") == within(*locus[["chrom", "start", "end"]])
    both = {*within("1", 1, 90_000), *within("3", 1, 90_000)}
    assert set(search(page, "1:1-90,000, 3:1-90,000")) == both


def test_going_back_shows_the_same_search(page, usual, tmp_path):
    page.goto(usual.page.as_uri())
    best = usual.result.genes["name"][0]
    search(page, best)
    page.locator("#gene-table").get_by_role("link", name=best, exact=True).click()
    assert page.url.endswith("#locus_1")
    assert search(page, "G00031") == ["SIM31"]
    page.goto(shutil.copy(usual.page, tmp_path / "report.html").as_uri())
    page.go_back()
    assert page.input_value("#search") == "G00031" and names(page) == ["SIM31"]


def test_the_methods_can_be_copied(page, usual):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(usual.page.as_uri())
    page.click("#copy")
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith(page.inner_text("#paragraph"))


def test_nothing_is_cut_at_800_pixels(page, usual, awkward):
    page.set_viewport_size({"width": 800, "height": 600})
    for scan in (usual, awkward):
        page.goto(scan.page.as_uri())
        assert overflowing(page) == []


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext on PATH")
def test_print_loses_no_column_and_has_no_blank_page(page, usual, tmp_path):
    page.goto(usual.page.as_uri())
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4 within the margins
    assert overflowing(page) == []
    page.pdf(path=tmp_path / "page.pdf", format="A4")

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    sheets = run("pdftotext", "-raw", "page.pdf", "-").split("\f")[:-1]
    assert all(sheet.strip() for sheet in sheets)
    printed = set(" ".join(sheets).split())
    assert {word for cell in page.locator("td").all_inner_texts() for word in cell.split()} <= printed
    # A figure that is split is drawn on two pages.
    images = re.findall(r"^ *\d+ +\d+ image", run("pdfimages", "-list", "page.pdf"), re.MULTILINE)
    assert len(images) == page.locator("img").count()


def test_30000_genes_put_one_page_of_rows_in_the_document(page, large):
    page.goto(large.page.as_uri())
    assert page.inner_text("#count") == "1–25 of 30,000"
    sort_by(page, "Gene")
    sort_by(page, "Gene")
    assert names(page)[:2] == ["SIM30000", "SIM29999"]
    assert page.locator("#gene-table tbody tr").count() == 25
    assert search(page, "g12345") == ["SIM12345"]


def test_awkward_names_stay_text(page, awkward):
    page.goto(awkward.page.as_uri())
    for name, result in awkward.results.items():
        assert page.locator("td b").count() == 0
        page.locator("#traits td:first-child").get_by_role("link", name=name, exact=True).click()
        page.wait_for_url(lambda url: url != awkward.page.as_uri())
        assert page.inner_text("h1") == name
        assert f"association with {name} in" in page.inner_text("#paragraph")
        assert names(page) == list(result.genes["gene"])
        assert column(page, "Gene", "div") == list(result.genes["description"])
        assert (
            page.locator("b", has_text=re.compile("^x$")).count() == 0 and page.locator("script").count() == 2
        )
        page.get_by_role("link", name="All traits").click()
        page.wait_for_url(awkward.page.as_uri())
