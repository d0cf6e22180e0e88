"""Every reason for doing without a shortcut reaches the record, the log and the plan, and crashes fail `check_rule`."""

import json
import logging

import numpy as np
import pytest
import sklearn
from sklearn.dummy import DummyRegressor

from foldwise import GridSearchCV, show_versions
from foldwise.compat.releases import Releases
from foldwise.rules import Decline, Rule, probes, register, unregister
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.shortcuts import Shortcut
from foldwise.testing import check_rule

X, y = np.arange(24.0).reshape(12, 2), np.arange(12.0)
GRID = {"strategy": ["mean", "median"]}


class Subject(DummyRegressor):
    pass


class OrdinaryFits(Rule):
    estimators = (Subject,)
    free = ("strategy",)

    def fit(self, group, fold):
        for shortcut in self.shortcuts:
            fold.workspace.require(shortcut)
        for position, blueprint in enumerate(group):
            yield position, fold.fit(blueprint)


@pytest.fixture
def use_rule(caplog):
    caplog.set_level(logging.INFO, "foldwise")
    rule = OrdinaryFits()

    def use(**members):
        vars(rule).update(members)
        register(rule)

    yield use
    unregister(rule)


def crash(*_):
    raise NameError("no such thing")


def search(**options):
    return GridSearchCV(Subject(), GRID, cv=3, **options)


@pytest.mark.parametrize(
    ("declaration", "reason"),
    [
        ({"releases": (Releases("sklearn", ("0.1",)),)}, f"and {sklearn.__version__} is installed"),
        ({"platforms": ("plan9 mips",)}, "limited to plan9 mips"),
        ({"self_check": lambda: False}, "does not match the installed library"),
        ({"self_check": crash}, "its self-check failed with NameError"),
    ],
)
def test_a_refusal_is_recorded_logged_once_and_planned(use_rule, caplog, declaration, reason):
    use_rule(shortcuts=(Shortcut(**{"name": "it", "self_check": lambda: True, "releases": ()} | declaration),))
    work = search().fit(X, y).record_["work"]
    assert [count for text, count in work["declined"].items() if reason in text] == [6]
    assert not work["shared"] and not work["shortcuts"]
    assert caplog.text.count(reason) == 1
    assert reason in str(search().plan(X, y))


def test_a_shortcut_that_is_let_through_is_counted_and_checked_once(use_rule, caplog):
    checks = []
    use_rule(shortcuts=(Shortcut("it", lambda: checks.append(sklearn.get_config()) is None, releases=()),))
    with sklearn.config_context(assume_finite=True):
        work = check_rule(Subject(), GRID, X, y)
    assert (work.shortcuts, work.shared, work.declined) == ({"it": 3}, {"Subject": 6}, {})
    assert [config["assume_finite"] for config in checks] == [False]
    assert not caplog.text


@pytest.mark.parametrize("member", ["canonical", "group", "check_data", "fit"])
def test_a_crash_anywhere_in_a_rule(use_rule, caplog, member):
    use_rule(**{member: crash})
    fitted = search().fit(X, y)
    assert "NameError: no such thing" in json.dumps(fitted.record_["work"]["crashes"])
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "NameError: no such thing" in str(fitted.plan(X, y))
    with pytest.raises(AssertionError, match="A rule crashed"):
        check_rule(Subject(), GRID, X, y)


def test_a_probe_that_raises_is_a_crash(use_rule):
    use_rule(fit=lambda group, fold: probes.require(crash, "my shortcut"))
    with pytest.raises(AssertionError, match="my shortcut: its self-check failed with NameError"):
        check_rule(Subject(), GRID, X, y)


def test_each_member_can_have_its_own_reason(use_rule):
    use_rule(fit=lambda group, fold: [(0, Decline("too mean"))])
    work = check_rule(Subject(), GRID, X, y)
    assert work.declined == {"Subject: too mean": 3, "Subject: its rule does not cover some of the candidates": 3}


def test_the_estimators_own_error_is_no_crash(use_rule):
    use_rule()
    assert not check_rule(Subject(), {"strategy": ["mean", "constant"]}, X, y).crashes


def test_memory_is_given_back_on_exit_and_when_dropped():
    account = MemoryAccount(100)
    kept = account.reserve(30)
    with account.reserve(60):
        assert account.available == 10
        with pytest.raises(Decline, match="FOLDWISE_MEMORY"):
            account.reserve(11)
    assert account.available == 70
    del kept
    assert account.available == 100


def test_show_versions_says_why_shortcuts_are_off(monkeypatch, capsys):
    monkeypatch.setattr(sklearn, "__version__", "9.9.0")
    monkeypatch.setenv("FOLDWISE_KERNELS", "never")
    show_versions()
    shown = capsys.readouterr().out
    assert f"numpy {np.__version__}" in shown
    assert "the SVM kernel: off, it was verified on sklearn" in shown
    assert "the XGBoost kernel: off, FOLDWISE_KERNELS is 'never'" in shown
    assert "XGBoost's shared matrix: on" in shown
