"""Draw docs/benchmarks.png from what `race.py --json` wrote for the two suites.

python benchmarks/chart.py common.json wide.json
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

TITLES = ("The common searches", "The wide suite")
TICKS = (1, 2, 5, 10, 20, 50, 100)


def draw(axes, results, title):
    gains = {name: each["seconds"] / each["rivals"]["foldwise"]["seconds"] for name, each in results.items()}
    names = sorted(gains, key=gains.get)
    axes.barh(names, [gains[name] - 1 for name in names], left=1, color="#2b6cb0", height=0.7)
    for row, name in enumerate(names):
        axes.text(1.04 * max(gains[name], 1), row, f"{gains[name]:.1f}x", va="center", fontsize=8)
    axes.set(xscale="log", xlim=(0.9, 250), title=title, xlabel="times as fast as scikit-learn, on one core")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.minorticks_off()
    axes.margins(y=0.01)
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


if __name__ == "__main__":
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    for axes, path, title in zip(figure.subplots(1, 2), sys.argv[1:], TITLES, strict=True):
        draw(axes, json.loads(Path(path).read_text()), title)
    figure.savefig(Path(__file__).parents[1] / "docs" / "benchmarks.png", dpi=100)
