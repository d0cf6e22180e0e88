"""Users' own rules. docs/adding-a-rule.md has one that works."""

import pytest
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA

from foldwise import GridSearchCV
from foldwise.rules import Decline, Fit, Rule, register, rule_for, unregister
from foldwise.testing import check_rule

X, y = load_iris(return_X_y=True)
GRID = {"reg_param": [0.1, 0.5, 0.9]}


@pytest.fixture
def use():
    rules = []

    def use(**methods):
        rules.append(type("Mine", (Rule,), {"estimators": (QDA,), "free": ("reg_param",), **methods})())
        register(rules[-1])

    yield use
    for rule in rules:
        unregister(rule)
    assert rule_for(QDA) is None


def test_the_contract_test_catches_a_wrong_merge(use):
    use(canonical=lambda self, blueprint, needs: {"reg_param": 0.1})
    with pytest.raises(AssertionError, match="differs for 2 candidates|differs for 1 candidates"):
        check_rule(QDA(), GRID, X, y)


def test_the_contract_test_catches_an_invalid_candidate_that_succeeds(use):
    use(fit=lambda self, group, fold: ((at, fold.fit(each.replace(solver="eigen"))) for at, each in enumerate(group)))
    with pytest.raises(AssertionError):
        check_rule(QDA(shrinkage=0.5), GRID, X, y)


def raising(error):
    def method(*arguments):
        raise error

    return method


@pytest.mark.parametrize("method", ["canonical", "group", "check_data", "fit"])
def test_a_rule_that_declines_or_crashes_leads_to_ordinary_fits(use, method):
    use(**{method: raising(Decline("not today"))})
    assert check_rule(QDA(), GRID, X, y).declined == {"QuadraticDiscriminantAnalysis: not today": 9}
    assert method == "fit" or "not today" in str(GridSearchCV(QDA(), GRID).plan(X, y))

    use(**{method: raising(KeyError("a bug"))})
    assert (
        GridSearchCV(QDA(), GRID).fit(X, y).best_score_ == GridSearchCV(QDA(), GRID, share=False).fit(X, y).best_score_
    )
    with pytest.raises(AssertionError, match="a bug"):
        check_rule(QDA(), GRID, X, y)


def test_a_fit_that_cannot_predict_is_done_again_ordinarily(use):
    use(fit=lambda self, group, fold: ((at, Fit(raising(KeyError()), 0.0)) for at in range(len(group))))
    assert check_rule(QDA(), GRID, X, y).ordinary == {"QuadraticDiscriminantAnalysis": 9}


@pytest.mark.parametrize(("rule", "error"), [(Rule, TypeError), (Rule(), ValueError)])
def test_what_is_no_rule_is_refused(rule, error):
    with pytest.raises(error, match="Rule"):
        register(rule)
