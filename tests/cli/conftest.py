import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from foldwise.cli.app import app


class Foldwise:
    """Runs commands in this process, on one core."""

    def __call__(self, *arguments, stdin=None, code=0):
        cores = ["--jobs", "1"] if arguments[0] in ("tune", "plan") and "--jobs" not in arguments else []
        result = CliRunner().invoke(app, [*map(str, arguments), *cores], input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **options):
        last_line = self(*arguments, code=2, **options).stderr.splitlines()[-1]
        assert last_line.startswith("Error: ")
        return last_line


@pytest.fixture(scope="session")
def foldwise():
    return Foldwise()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def make_churn():
    def make(n_rows=120):
        rng = np.random.default_rng(0)
        age, plan = rng.integers(18, 80, n_rows), rng.choice(["básico", "plus", "größer"], n_rows)
        leaves = (age - 50) / 15 + (plan == "plus") + rng.normal(size=n_rows) > 0.5
        return pd.DataFrame(
            {
                "customerID": [f"C-{number}" for number in rng.permutation(9000)[:n_rows]],
                "age": age,
                "balance": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(0, 900, n_rows).round(2)),
                "plan": plan,
                "Churn": np.where(leaves, "Yes", "No"),
            }
        )

    return make


@pytest.fixture
def churn(make_churn):
    """A small table, also written to churn.csv."""
    frame = make_churn()
    frame.to_csv("churn.csv", index=False)
    return frame
