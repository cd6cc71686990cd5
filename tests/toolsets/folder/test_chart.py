import io
from datetime import date, datetime
from xml.etree import ElementTree

import pytest
from matplotlib.image import imread

ROWS = [{"day": date(2025, n, 1), "name": name, "sold": n * 10, "kept": n} for n, name in [(1, "Tent"), (3, "Lamp")]]


def words(desk, rows, x, y, kind):
    desk.call("chart", rows, x, y, kind, "Sales", "chart.svg")
    return {text.text for text in ElementTree.parse(desk.root / "chart.svg").iterfind(".//{*}text")}


def test_bars_are_as_tall_as_their_values(desk):
    assert desk.call("chart", ROWS, "name", "sold")["path"] == "chart.png"
    pixels = imread(io.BytesIO(desk.contents()["chart.png"]))
    heights = (pixels[..., 2] - pixels[..., 0] > 0.4).sum(axis=0)  # The bars are blue.
    short, tall = heights[len(heights) // 4], heights[len(heights) * 3 // 4]
    assert tall / short == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(
    ("kind", "x", "y", "expected"),
    [
        ("bar", "name", ["sold", "kept"], {"Tent", "Lamp", "name", "sold", "kept"}),
        ("line", "day", "sold", {"day", "sold", "Feb"}),
        ("scatter", "kept", "sold", {"kept", "sold", "1", "3"}),
        ("pie", "name", "sold", {"Tent (25.0%)", "Lamp (75.0%)"}),
    ],
)
def test_each_kind_is_labelled(desk, kind, x, y, expected):
    assert words(desk, ROWS, x, y, kind) >= {"Sales", *expected}


def test_months_and_large_numbers_read_easily(desk):
    rows = [{"month": datetime(2025, 1, 1), "sum": 3_000_000}]
    assert words(desk, rows, "month", "sum", "bar") >= {"2025-01-01", "2,000,000"}


def test_labels_stay_text(desk):
    labels = ["$5 to $10", "<script>&", r"$\broken{$"]
    assert words(desk, [{"x": label, "y": 1} for label in labels], "x", "y", "bar") >= set(labels)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rows": []}, "no rows"),
        ({"y": "sould"}, "Did you mean 'sold'?"),
        ({"y": "name"}, "'Tent' in row 1"),
        ({"rows": [{"name": "a", "sold": float("inf")}]}, "finite numbers"),
        ({"rows": [{"name": "a", "sold": None}]}, "no numbers"),
        ({"rows": [{"name": "a", "sold": -1}], "kind": "pie"}, "none negative"),
        ({"rows": ROWS * 51}, "chart_labels=100"),
        ({"path": "chart.txt"}, ".png"),
    ],
)
def test_what_cannot_be_drawn_is_explained(desk, change, cause):
    assert cause in desk.refusal("chart", **{"rows": ROWS, "x": "name", "y": "sold", **change})
    assert desk.contents() == {}
