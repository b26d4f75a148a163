"""The page in headless Chromium: on a laptop's screen, saved to files, and printed on A4."""

import base64
import os
import re
import shutil
import subprocess
from collections import Counter

import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.print_page_options import PrintOptions
from selenium.webdriver.support.wait import WebDriverWait

from olora_ray import analysis
from olora_ray.analysis import report
from olora_ray.data.benchmarks.olora import ORDERS
from tests.analysis.stores import Store, ablation
from tests.findings.pages import ROOT

pytestmark = pytest.mark.slow

WIDTH, HEIGHT = 1280, 800
PROGRAMS = ("chromium", "chromedriver", "pdftotext")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
]
HIDDEN = """
return [...document.querySelectorAll("td, th, img, pre")].filter(part => {
    const box = part.getBoundingClientRect();
    const frame = (part.closest(".grid") || document.body).getBoundingClientRect();
    const edge = Math.min(frame.right, document.documentElement.clientWidth) + 1;
    return box.width == 0 || box.right > edge || part.scrollWidth > part.clientWidth + 1;
}).map(part => part.textContent || part.alt);
"""
TOO_WIDE = """
const row = Array.from({length: 60}, (_, n) => `<td class="n">${n}.987654321</td>`).join("");
document.body.insertAdjacentHTML("beforeend", `<div class="grid"><table><tr>${row}</table></div>`);
"""


@pytest.fixture(scope="module")
def browser():
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        stop(f"not on PATH: {', '.join(missing)}")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS, *(["--no-sandbox"] if is_root else [])]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        screen = {"width": WIDTH, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        yield driver


def crowded(folder):
    """More arms than the opening holds, with long names, on generated data and six orders."""
    variants = {f"a variant with a rather long name, number {n}": {"rank": n} for n in range(1, 10)}
    variants["kept"] = {"lambda1": 5.0, "caveat": "keeps statistics of old tasks"}
    store = Store(folder, noise=1)
    shared = {"data_source": "generated", "splits": ("validation", "test")}
    ablation(store, range(3), variants, ORDERS[1], task_order="1", **shared)
    for order in range(2, 7):
        store.add(tasks=ORDERS[order][:4], task_order=str(order), study="orders", **shared)
    return analysis.load(folder)


@pytest.fixture(scope="module", params=["orders", "kinds", "constraints", crowded])
def file(request, tmp_path_factory, browser):
    folder = tmp_path_factory.mktemp("page")
    if isinstance(request.param, str):
        # Of the small studies there, that with the most arms stands for the others.
        studies = ["order5", "penalty"] if request.param == "constraints" else None
        results = analysis.load(ROOT / "findings" / request.param, studies)
    else:
        results = request.param(folder)
    (folder / "report.html").write_text(report.render(results))
    return folder / "report.html"


@pytest.fixture
def page(browser, file):
    browser.get(file.as_uri())
    return browser


def lost_in_print(page, folder):
    """The words and numbers of the tables that an A4 PDF of the page has fewer of."""
    a4 = PrintOptions()
    a4.set_page_size(PrintOptions.A4)
    a4.shrink_to_fit = False
    (folder / "page.pdf").write_bytes(base64.b64decode(page.print_page(a4)))
    command = ["pdftotext", "-raw", folder / "page.pdf", "-"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    cells = "return [...document.querySelectorAll('th, td.n')].map(cell => cell.textContent)"
    shown = " ".join(page.execute_script(cells))
    wanted, found = (Counter(re.findall(r"\d+\.\d+|[a-z]{3,}", text)) for text in (shown, printed))
    assert wanted.total() > 100
    return wanted - found


def test_the_answer_its_settings_figure_and_table_fit_the_first_screen(page):
    for part in (".answer", ".use pre", "img", "table"):
        box = page.find_element("css selector", f"article > .opening {part}").rect
        assert box["height"] > 15 and box["y"] + box["height"] <= HEIGHT, part
        assert box["x"] >= 0 and box["x"] + box["width"] <= WIDTH, part


def test_no_result_is_hidden_or_needs_scrolling_sideways(page):
    assert page.execute_script(HIDDEN) == []
    assert page.execute_script("return [...document.images].every(i => i.naturalWidth > 0)")


def test_every_column_survives_on_a4(page, tmp_path):
    assert lost_in_print(page, tmp_path) == {}


@pytest.mark.parametrize("file", ["orders"], indirect=True)
def test_the_checks_notice_a_table_that_is_too_wide(page, tmp_path):
    page.execute_script(TOO_WIDE)
    assert "59.987654321" in page.execute_script(HIDDEN)
    assert "59.987654321" in lost_in_print(page, tmp_path)


@pytest.mark.parametrize("file", ["orders"], indirect=True)
def test_a_click_saves_a_table_or_a_figure_or_goes_to_a_section(page, tmp_path):
    behaviour = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    for name in ("arms.csv", "answer.svg"):
        page.find_element("css selector", f"a[download='{name}']").click()
        WebDriverWait(page, 120).until(lambda _, name=name: (tmp_path / name).exists())
    saved = pd.read_csv(tmp_path / "arms.csv").set_index("arm").average_accuracy
    runs = analysis.load(ROOT / "findings/orders").metrics.query("split == 'test'")
    assert saved["no constraint"] == pytest.approx(
        runs.average_accuracy[runs.label == "base"].mean()
    )
    assert (tmp_path / "answer.svg").read_text().startswith("<?xml")
    page.find_elements("css selector", "header nav a")[-1].click()
    assert page.execute_script("return scrollY") > HEIGHT
