"""No shortcut is lost on a supported stack, and an unknown release costs speed alone. Nothing here may be skipped."""

import sys

import pytest
import sklearn
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from foldwise.compat import parameters
from foldwise.rules import refusals, registry
from foldwise.rules.shortcuts import check_all_cases
from foldwise.scoring.scorers import QUICK_METRICS
from foldwise.testing import check_rule

X, y = load_iris(return_X_y=True)
FAMILIES = {family: registry.family_rules(family) for _, family in registry.FAMILIES}
RULES = [rule for rules, _ in FAMILIES.values() for rule in rules]
SHORTCUTS = dict.fromkeys([QUICK_METRICS, *(shortcut for rule in RULES for shortcut in rule.shortcuts)])


def test_every_family_is_imported():
    assert [str(refusal) for _, refusal in FAMILIES.values() if refusal] == []


@pytest.mark.parametrize("shortcut", SHORTCUTS, ids=lambda shortcut: shortcut.name)
def test_every_shortcut_is_on(shortcut, monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")
    assert [releases.why_unverified() for releases in shortcut.releases] == [None] * len(shortcut.releases)
    refusal = check_all_cases(shortcut)
    assert refusal is None or (sys.platform != "linux" and shortcut.platforms and "limited to" in refusal.reason)


def test_the_rules_know_every_parameter():
    """Handle a new one in its rule, then add it to compat/known_parameters.txt."""
    new = {
        cls: parameters.declared_defaults(cls).keys() - (parameters.known_parameters(cls) or set())
        for cls in [Pipeline, *(cls for rule in RULES for cls in rule.estimators)]
    }
    assert {cls: names for cls, names in new.items() if names} == {}


@pytest.mark.parametrize(("cls", "name"), [(SVC, "shrinking"), (Pipeline, "verbose")])
def test_a_new_parameter_is_declined_unless_at_its_default(cls, name, monkeypatch, request):
    monkeypatch.setitem(parameters._table(), f"sklearn.{cls.__name__}", parameters.known_parameters(cls) - {name})
    parameters.unknown_defaults.cache_clear()
    request.addfinalizer(parameters.unknown_defaults.cache_clear)
    model, grid = make_pipeline(SVC()), {"svc__C": [1, 2]}
    assert not check_rule(model, grid, X, y, cv=2).declined
    owner = model if cls is Pipeline else model[0]
    setattr(owner, name, not getattr(owner, name))
    assert f"{name} is newer than foldwise" in "".join(check_rule(model, grid, X, y, cv=2).declined)


def test_an_unknown_release_keeps_what_is_public_and_says_so_once(monkeypatch, caplog):
    monkeypatch.setattr(sklearn, "__version__", "9.9.0")
    monkeypatch.setattr(refusals, "_announced", set())
    model = make_pipeline(StandardScaler(), GradientBoostingClassifier(random_state=0))
    for _ in range(2):
        work = check_rule(model, {"gradientboostingclassifier__n_estimators": [1, 2, 2]}, X, y, cv=2)
    assert work.ordinary["StandardScaler"] == 2
    assert work.shared == {"GradientBoostingClassifier": 4} and list(work.shortcuts) == ["staged predictions"]
    (told,) = caplog.records
    assert "sklearn 9.9.0" in told.message and "show_versions" in told.message
