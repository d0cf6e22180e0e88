"""Heatmaps, plots and HTML."""

import html
import json
import os
import re
import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import loguniform
from score_tables import grid_table, line_table, numbered, table_of
from sklearn.linear_model import Ridge
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVR

from foldwise.analysis.analysis import Analysis
from foldwise.reporting import Failure, Halving, Metric, Report, ScoreTable
from foldwise.reporting.heatmaps import make_heatmaps
from foldwise.reporting.plots import make_curves

MARKUP = '</td></svg><script>document.title="ran"</script><img src=x> $\\nosuch$ {{ 7 * 7 }} 深さ'


def texts(heatmap):
    return [[f"{cell.mark}{cell.text}" for cell in row] for row in heatmap.cells]


def test_the_heatmap_shows_the_two_parameters_that_matter_at_their_best():
    grid = {"depth": [None, 2, 4], "idle": [1, 2], "kind": ["a", "b"]}
    by_depth = {2: 0.5, 4: 0.7, None: 0.7}
    table = grid_table(grid, lambda p: by_depth[p["depth"]] + 0.1 * (p["kind"] == "b") + 0.001 * p["idle"])
    (heatmap,) = make_heatmaps(Analysis(table))
    assert (heatmap.rows.labels, heatmap.columns.labels) == (["2", "4", "None"], ["a", "b"])
    assert texts(heatmap) == [["0.502", "0.602"], ["0.702", "●0.802"], ["0.702", "★0.802"]]
    assert "best over idle" in heatmap.caption


def test_each_grid_of_a_union_gets_a_heatmap_best_first():
    grids = [{"model": [Ridge()], "model__alpha": [1, 2]}, {"model": [SVR()], "model__C": [1, 2]}]
    table = grid_table(grids, lambda p: 0.5 + 0.1 * p["model__C"] if "model__C" in p else 0.4)
    assert [heatmap.title for heatmap in make_heatmaps(Analysis(table))] == ["model=SVR", "model=Ridge"]


def test_halvings_heatmap_has_the_first_rounds_scores_and_the_last_rounds_winner():
    params = [{"C": C} for C in (1, 2, 3, 2, 3)]
    table = table_of(params, [0.5, 0.7, 0.6, 0.8, 0.9], halving=Halving([0, 0, 0, 1, 1], [9, 9, 9, 27, 27]))
    assert texts(make_heatmaps(Analysis(table))[0]) == [["0.500"], ["0.700"], ["★0.600"]]


def test_a_curve_has_the_fold_scores_as_positive_errors():
    table = line_table("C", [10, "auto", 1], [-2, -3, -4], metric=Metric.named("neg_log_loss"))
    (curve,) = make_curves(Analysis(table))
    assert (curve.labels, curve.joined, curve.winner) == (["1", "10", "auto"], 2, 1)
    assert np.array_equal(curve.scores, -table.scores[[2, 0, 1]])


def test_a_few_samples_are_drawn_on_a_scale_and_not_as_labels():
    values = np.geomspace(0.01, 100, 12)
    table = table_of([{"C": C} for C in values], 0.8 + np.sin(values) / 10, spaces={"C": loguniform(0.01, 100)})
    (curve,) = make_curves(Analysis(table))
    assert curve.labels is None and curve.is_logarithmic and len(curve.others[0]) == 12


def test_a_page_for_several_models_compares_them_and_has_one_column_of_settings():
    grids = [{"model": ["a"], "u": [1, 2], "v": [3, 4]}, {"model": ["b"], "w": [5, 6], "x": [7, 8]}]
    page = Report(grid_table(grids, lambda p: 0.9 if p["model"] == "b" else 0.8, baseline=0.5)).to_html()
    assert re.findall(r"<dt>(\w+)</dt><dd>(0\.\d+)</dd>", page) == [
        ("b", "0.9000"),
        ("a", "0.8000"),
        ("dummy", "0.5000"),
    ]
    assert '<td class="text">w=5, x=7</td>' in page


def test_plot_gives_figures_that_draw(cancer_search):
    figures = Report.from_search(cancer_search).plot()
    assert [figure.get_label() for figure in figures] == ["heatmap", "curves", "best so far"]
    assert "★ 0.979" in [text.get_text() for text in figures[0].axes[0].texts]
    assert [axes.get_xlabel() for axes in figures[1].axes] == ["svc__gamma", "svc__C"]
    for figure in figures:
        figure.canvas.draw()
        plt.close(figure)


def test_the_page_is_whole_in_order_and_repeatable(cancer_search, tmp_path):
    report = Report.from_search(cancer_search)
    page = report.to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page == report.to_html()
    sections = ["result", "heatmap", "curves", "importance", "progress", "candidates", "record"]
    assert re.findall(r'<section id="(\w+)"', page) == sections
    assert not re.search(r"https?:|src=|href=\"[^#]|@import", page)
    assert plt.get_fignums() == []


def test_the_notebook_display_has_the_verdict_and_the_first_rows(cancer_search):
    fragment = Report.from_search(cancer_search)._repr_html_()
    assert "Accuracy: 0.9789" in fragment
    assert fragment.count("<tr") == 6


def test_a_long_search_gets_a_page_of_bounded_size():
    generator = np.random.default_rng(0)
    params = [{"alpha": alpha} for alpha in 10 ** generator.uniform(-4, 2, 10_000)]
    page = Report(ScoreTable(params, generator.normal(size=(10_000, 5)))).to_html()
    assert "The best 1,000 candidates" in page
    assert len(page) < 1_000_000


@pytest.mark.parametrize(
    "table",
    [
        ScoreTable([{}], [[0.5]]),
        numbered(np.full((2, 3), np.nan)),
        numbered([[0.5, np.nan], [0.6, np.nan]], unfinished=[0, 1]),
    ],
    ids=["one score", "all failed", "none finished"],
)
def test_a_search_with_little_to_show_still_gets_a_page(table):
    page = Report(table).to_html()
    assert "All candidates" in page
    assert ("no winner" in page) == (table.winner is None)


values = st.lists(st.sampled_from([None, "auto", True, 0, 1, 1.0, -3, 0.01, 1e9, (2, 2)]), min_size=1, max_size=4)
grids = st.lists(st.dictionaries(st.sampled_from(["C", "max_depth", "x"]), values), min_size=1, max_size=3)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(grids, st.integers(1, 4), st.randoms(use_true_random=True))
def test_any_table_gets_a_coherent_report(grids, n_splits, random):
    params = list(ParameterGrid(grids))
    scores = [random.choices([0.5, 0.6, 0.9, np.nan], [5, 5, 5, 1], k=n_splits) for _ in params]
    report = Report(ScoreTable(params, scores, spaces=grids))
    analysis = Analysis(report.scores)
    assert sorted(report.table.index) == list(range(len(params)))
    assert report.ties[:1] == ([] if report.best_index is None else [report.best_index])
    assert 0 <= sum(report.importance.values()) <= 1 + 1e-9
    assert all(len(curve.x) == len(curve.scores) for curve in make_curves(analysis))
    assert sum(text.startswith("★") for each in make_heatmaps(analysis) for row in texts(each) for text in row) <= 1
    assert str(report)


@pytest.fixture(scope="module")
def marked_up():
    """A report with markup wherever a user's text can go."""
    grid = {"max_depth": [2, 10, 4, None], MARKUP: ["plain", MARKUP, "other"]}
    by_depth = {2: 0.6, 4: 0.9, 10: 0.7, None: 0.8}
    known = {"metric": Metric(MARKUP), "failures": [Failure(0, MARKUP, step=MARKUP)], "record": {MARKUP: MARKUP}}
    return Report(grid_table(grid, lambda p: by_depth[p["max_depth"]] + 0.05 * (p[MARKUP] == MARKUP), **known))


def test_a_users_text_stays_text(marked_up):
    for page in (marked_up.to_html(title=MARKUP), marked_up._repr_html_()):
        assert "<img" not in page
        assert "<script>document" not in page
        assert "&lt;img src=x&gt;" in page


# Headless Chromium has no window as narrow as a phone, so the page goes in a frame.
PHONE = """<iframe style="width: 375px; border: 0" srcdoc="%s" onload="
  const page = this.contentDocument, table = page.querySelector('table.sortable');
  const heading = [...table.tHead.rows[0].cells].find(cell => cell.textContent === 'max_depth');
  const sorted = () => {
    heading.click();
    return [...new Set([...table.tBodies[0].rows].map(row => row.cells[heading.cellIndex].textContent))];
  };
  document.body.textContent = JSON.stringify({
    title: page.title,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: [...page.querySelectorAll('svg')].map(chart => chart.getBoundingClientRect().width > 250),
    winners: page.querySelectorAll('.heatmap .winner').length,
    ascending: sorted(),
    descending: sorted(),
  });
"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser_the_page_fits_a_phone_and_sorts(marked_up, tmp_path):
    phone = tmp_path / "phone.html"
    phone.write_text('<meta charset="utf-8">' + PHONE % html.escape(marked_up.to_html()), encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", phone.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]) == {
        "title": "Search report",
        "overflow": 0,
        "charts": [True] * 3,
        "winners": 1,
        "ascending": ["2", "4", "10", "None"],
        "descending": ["None", "10", "4", "2"],
    }
