import base64
import io
import os
import re
import shutil
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import sync_playwright
from shapes import open_tube, save

import nnmat
from nnmat.io.groups import strip_plot
from nnmat.io.plots import round_ticks
from nnmat.io.svg import svg
from nnmat.verification.references.sacs import small_sac

NAME = "</script><script>window.hacked = 1</script>$x_$"
LAPTOP, PHONE = 1400, 390


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def opened(browser, path, width):
    """The page must load whole from its one file, fit the width, and raise no error."""
    page, complaints = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: request.url != path.as_uri() and complaints.append(request.url))
    page.goto(path.as_uri())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth) && !window.hacked")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    # The figures' text is 12 pixels high at their own size.
    zooms = page.locator("figure img:visible").evaluate_all("all => all.map(one => one.width / one.naturalWidth)")
    assert min(zooms) > 0.95
    yield page
    assert complaints == []
    page.close()


def pages(page, paper="A4"):
    return len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper)))


@pytest.fixture(scope="module")
def tube():
    """Its thickness is the same everywhere, and so is known under any pointer."""
    return nnmat.wall_stress(replace(nnmat.tube(around=24, along=20), source=NAME), samples=20)


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_report_turns_reads_values_and_keeps_names_as_text(width, browser, tube, tmp_path):
    with opened(browser, tube.write(tmp_path), width) as page:
        assert NAME in page.inner_text("h1") and "Dominant input" in page.text_content("body")
        view = page.locator("#view")
        view.hover()
        assert float(page.inner_text("#reading").split()[0]) == pytest.approx(
            tube.summary["median_stress_kPa"], rel=0.05
        )
        first = view.screenshot()
        page.select_option("#field", label="Wall thickness (mm)")
        assert page.inner_text("#reading").startswith("1.98 mm at")  # 2 mm at the corners of 24 flat sides
        assert (second := view.screenshot()) != first
        box = view.bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + 20, box["y"] + 20, steps=3)
        page.mouse.up()
        assert view.screenshot() != second


def test_the_view_pans_pinches_resets_and_follows_its_menu_after_back(browser, tube, tmp_path):
    (tmp_path / "other.html").write_text("x")
    (page := browser.new_page(has_touch=True)).goto(tube.write(tmp_path).as_uri())
    page.locator("#view").hover()
    box, drawn = page.locator("#view").bounding_box(), "canvas.toDataURL()"
    x, y, first = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, page.evaluate(drawn)
    page.keyboard.down("Shift")
    page.mouse.down()
    page.mouse.move(x + box["width"] / 10, y)
    page.mouse.up()
    assert page.evaluate("[centre[0], axes[0][0]]") == pytest.approx([900, 1], abs=2e-3, rel=2e-3)
    touch = page.context.new_cdp_session(page)
    for kind, half in ("touchStart", 40), ("touchMove", 60), ("touchMove", 80):
        touch.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x + h, "y": y} for h in (-half, half)]}
        )
    page.wait_for_function("Math.abs(zoom - 2) < 0.01")
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.get_by_role("button", name="Reset").click()
    assert page.evaluate(drawn) == first
    page.select_option("#field", label="Wall thickness (mm)")
    ticks = page.inner_text("#ticks")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    page.wait_for_function("ticks => document.getElementById('ticks').innerText == ticks && menu.value > 0", arg=ticks)


def test_a_lab_finds_its_worst_specimen_first_and_its_curves(browser, cohort, tmp_path):
    odd = cohort.subjects[4]
    noise = 1 + 0.3 * (cohort.subject == odd)[:, None] * np.random.default_rng(0).normal(size=cohort.cauchy.shape)
    fits = nnmat.fit_cohort(replace(cohort, cauchy=cohort.cauchy * noise), "human-aorta-synthetic")
    with opened(browser, fits.write(tmp_path), PHONE) as page:
        names = page.locator("table:has(button) td:first-child")
        assert names.first.inner_text() == odd and fits.figure(odd).axes
        assert odd in page.inner_text(names.first.get_by_role("link").get_attribute("href"))
        page.get_by_role("button", name="Subject").click()
        assert names.all_inner_texts() == sorted(cohort.subjects)


@pytest.mark.parametrize("layout", [lambda plot: plot, lambda plot: plot.narrow])
def test_no_label_of_a_plot_overprints_another(layout, browser):
    groups = {f"{name}, and watched for some years": [i] for i, name in enumerate(["ruptured", "intact", "repaired"])}
    titles = dict.fromkeys("abcd", "Whole vessel's stress, 99th percentile (kPa)")
    plot = strip_plot(dict.fromkeys("abcd", (1000, 1500, 2000)), groups, titles, "", "")
    (page := browser.new_page()).set_content(svg(layout(plot), {}))
    boxes = page.locator("text").evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")
    for a, b in combinations(boxes, 2):
        across, down = (min(a[j], b[j]) - max(a[i], b[i]) for i, j in (("left", "right"), ("top", "bottom")))
        assert min(across, down) < 2


def test_each_map_marks_its_own_peak_and_says_when_its_scale_is_clipped(tmp_path):
    def thickness(points):
        return 2 + 2 * np.exp(-((points - (12, 0, 30)) ** 2).sum(1) / 20)

    path = save(open_tube(radius=12, length=90), tmp_path / "tube.stl")
    fields = nnmat.wall_stress(path, size="3mm", thickness=thickness).fields
    thickest, stressed = (fields.points[fields.faces[fields.peak(name)]].mean(0) for name in ("thickness", "principal"))
    assert np.linalg.norm(thickest - (12, 0, 30)) < 4 < np.linalg.norm(stressed - (12, 0, 30))
    assert fields.scale("thickness").labels[-1][0].isdigit()
    spiked = replace(fields, values={"thickness": np.where(fields["thickness"] == fields["thickness"].max(), 9, 2.0)})
    assert spiked.scale("thickness").labels[-1] == "\N{GREATER-THAN OR EQUAL TO}2"


def test_the_fullest_report_prints_on_two_pages(browser, tmp_path):
    segments = {f"part {i}": (10 * i, 10 * i + 10) for i in range(10)}
    result = nnmat.wall_stress(small_sac(tmp_path), segments=segments, sweep="140 mmHg", strength=(900, 800))
    with opened(browser, result.write(tmp_path), LAPTOP) as page:
        assert pages(page) == pages(page, "Letter") == 2
        page.emulate_media(media="print")
        assert all(words in page.inner_text("body") for words in ("99th percentile", "Assumptions", "nnmat 0."))
    for file in (tmp_path / "figures").iterdir():
        assert result.figure(file.stem).axes


def test_figures_are_files_of_300_dpi_that_say_they_are_synthetic(tube, tmp_path):
    tube.write(tmp_path)
    root = ElementTree.parse(tmp_path / "figures/map.svg").getroot()
    picture = root.find("{*}image")
    data = base64.b64decode(picture.get("{http://www.w3.org/1999/xlink}href").split(",")[1])
    assert Image.open(io.BytesIO(data)).width / (float(picture.get("width")) / 96) >= 300
    assert "synthetic" in "".join(root.itertext())
    tube.figure("map", "thickness").savefig(tmp_path / "map.png")
    assert Image.open(tmp_path / "map.png").info["dpi"][0] == pytest.approx(300, abs=0.1)


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_index_sorts_and_links_to_each_report(width, browser, tmp_path):
    for radius in 9, 14, 4:
        nnmat.tube(radius=radius, around=16, along=12).write(tmp_path / f"{radius}.vtu")
    (tmp_path / "bad.stl").write_text("x")
    rows = f"patient,geometry,group,date\nZo\u00eb #1,9.vtu,{NAME},28.03.2021\nlost,bad.stl,a,\n"
    rows += f"{NAME},14.vtu,a,01.02.2022\nsmall,4.vtu,a,30.12.2019\n"
    (tmp_path / "p.csv").write_text(rows, encoding="utf-8")
    with opened(browser, nnmat.study(tmp_path / "p.csv", tmp_path / "out").index, width) as page:
        for expected in ["small", "Zo\u00eb #1", NAME, "lost"], [NAME, "Zo\u00eb #1", "small", "lost"]:
            page.get_by_role("button", name="Whole vessel's diameter").click()
            assert page.locator("table:has(button) td:first-child").all_inner_texts() == expected
        link = page.get_by_role("link", name="Zo\u00eb").evaluate("link => link.href")
        (other := browser.new_page()).goto(link)
        assert "9.vtu" in other.title() and other.inner_text("h1").startswith("Zo\u00eb #1, 2021-03-28")
        other.get_by_role("link", name="Back to the study").click()
        assert other.url == page.url
        page.get_by_role("button", name="Date").click()
        assert page.locator("table:has(button) td:first-child").all_inner_texts() == [
            "small",
            "Zo\u00eb #1",
            NAME,
            "lost",
        ]
        assert "3 scan(s) of 3 patient(s) solved" in page.inner_text(".flows")


@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e4))
def test_ticks_are_round_and_cover_the_range(low, span):
    ticks = round_ticks(low, low + span)
    step = ticks[1] - ticks[0]
    assert f"{step:.3e}"[:5] in ("1.000", "2.000", "5.000") and len(ticks) <= 8
    assert ticks[0] <= low + 1e-6 * step and ticks[-1] >= low + span - 1e-6 * step
    assert ticks / step == pytest.approx(np.round(ticks / step), rel=1e-6)
