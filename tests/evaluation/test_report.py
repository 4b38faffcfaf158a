import csv
import re
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from tests.helpers import write_sequence
from tracker.evaluation.intervals import Estimate
from tracker.evaluation.tables import Table


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(run, frames, scene, tmp_path):
    name, truth = "<script>a&b", np.array([scene.box(index) for index in range(30)])
    write_sequence(tmp_path / "set" / name, frames[:30], truth)
    (tmp_path / "set" / name / "attrs.txt").write_text("IV, <blink>")
    (tmp_path / "set/empty/img").mkdir(parents=True)
    cv2.imwrite("set/empty/img/1.png", frames[0])
    stored = tmp_path / "_$\\x$<marquee>"
    stored.mkdir()
    np.savetxt(stored / f"{name}.txt", truth + (np.arange(30) >= 7)[:, None] * [0, 60, 0, 0])
    assert run(f"eval set --preset mosse --results {stored.name} --protocol tre --protocol reset --eao 2-9")[0] == 1

    page = Page(tmp_path / "results/report.html")
    assert (page.tags.count("script"), "marquee" in page.tags, "blink" in page.tags) == (1, False, False)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    for text in (f"{name} lost on frame 8", stored.name, "illumination", "partial: 1 of 2", "empty has images but no"):
        assert text in page.text
    assert sum(link.startswith("data:image/jpeg") for link in page.links) == 3
    plots = {path.stem: path.read_bytes() for path in (tmp_path / "results/plots").iterdir()}
    assert {"ope-success", "ope-precision", "ope-speed", "ope-attributes", "reset-expected-overlap"} <= plots.keys()
    assert all(data.startswith(b"%PDF") and not re.search(rb"/Type3", data) for data in plots.values())


def test_tables_sort_and_timelines_show_the_overlap_in_a_browser(browser, run, tmp_path):
    for directory in ("truth", "theirs"):
        (tmp_path / directory).mkdir()
    for name, lost_from in (("seq2", 15), ("seq10", 5), ("seq1", 10)):
        np.savetxt(f"truth/{name}.txt", [[5, 5, 9, 9]] * 20)
        np.savetxt(f"theirs/{name}.txt", [[5 if index < lost_from else 50, 5, 9, 9] for index in range(20)])
    assert run("eval truth --results theirs")[0] == 0
    browser.get((tmp_path / "results/report.html").as_uri())
    table = browser.find_element("css selector", "#ope details table")

    def sort_by(column):
        table.find_elements("tag name", "button")[column].click()
        return [cell.text for cell in table.find_elements("css selector", "tbody th")]

    assert sort_by(2) == ["seq2", "seq1", "seq10"]
    assert sort_by(2) == ["seq10", "seq1", "seq2"]
    assert sort_by(0) == ["seq1", "seq2", "seq10"]
    curve = browser.find_element("css selector", "[aria-label$=seq10] path:last-child").get_attribute("d")
    assert [int(y) for y in re.findall(r" (\d+)", curve)] == [0] * 5 + [100] * 15
    with (tmp_path / "results/tables/ope-scores.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (float(row["AUC"]), float(row["Off target"])) == pytest.approx((0.5 * 20 / 21, 0.5))


def test_exported_names_stay_text():
    table = Table("t", "T", ["Tracker", "A&B"], [["=1+1", Estimate(-0.5, 0.25)], ["[a]_b%\\c", Estimate(np.nan)]])
    assert list(csv.reader(table.format_csv().splitlines())) == [
        ["Tracker", "A&B", "A&B margin"],
        ["'=1+1", "-0.5", "0.25"],
        ["[a]_b%\\c", "", ""],
    ]
    lines = table.format_latex().splitlines()
    assert [lines[2], *lines[4:6]] == [
        r"Tracker & A\&B \\",
        r"=1+1 & $-0.500 \pm 0.250$ \\",
        r"{[}a]\_b\%\textbackslash{}c & -- \\",
    ]
