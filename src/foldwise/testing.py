"""The contract test that every rule passes, ours and yours."""

import warnings
import zlib
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import clone
from sklearn.metrics import get_scorer, make_scorer

from foldwise.compat import model_selection as originals
from foldwise.compat.scorers import scorer_spec
from foldwise.rules.fit_counts import FitCounts
from foldwise.search.grid_and_random import GridSearchCV
from foldwise.search.splits import keeping_global_generator

_RESPONSES = (("predict",), ("predict_proba", "predict"), ("decision_function", "predict"))


def check_rule(
    estimator: Any,
    param_grid: Any,
    X: Any,
    y: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    *,
    warnings_as_errors: str | None = None,
    **search_options: Any,
) -> FitCounts:
    """Assert that a grid search gives scikit-learn's answer, and return how its fits were made.

    Split scores, raw predictions with their dtypes, and failures must be equal bit for bit, and no rule may crash
    on a valid candidate. A search with unseeded steps is compared with `share=False`, which uses the same seeds.

    Parameters
    ----------
    estimator, param_grid, **search_options
        As for `GridSearchCV`. The defaults here are three folds and no refit.
    X, y, fit_params
        As for its `fit`.
    warnings_as_errors : str, optional
        A regular expression, as for `warnings.filterwarnings`. In both searches, warnings whose
        message matches it are raised. All others are ignored.

    Returns
    -------
    work : FitCounts
        Counters by class name of the `ordinary` and the `shared` fits, and of why rules `declined`.
        Assert on them, since a rule that always declines is always right.
    """
    pristine = deepcopy(estimator)  # XGBoost draws from a generator in `random_state` whenever it is cloned
    options = {"cv": 3, "refit": False, **search_options}
    if _can_add_fingerprints(deepcopy(pristine), param_grid, y, options):
        options["scoring"] = _with_fingerprints(options.get("scoring"))
    ours = GridSearchCV(estimator, param_grid, **options)
    our_error = _fit(ours, X, y, fit_params, warnings_as_errors)
    record = getattr(ours, "record_", {})
    if any(caution["kind"] == "unseeded" for caution in record.get("cautions", ())):
        theirs = GridSearchCV(pristine, param_grid, **options).set_params(share=False)
    else:
        common = {name: options[name] for name in options.keys() & signature(originals.GridSearchCV).parameters}
        theirs = originals.GridSearchCV(pristine, param_grid, **common | {"n_jobs": 1})
    their_error = _fit(theirs, X, y, fit_params, warnings_as_errors)
    if hasattr(theirs, "cv_results_"):
        assert record, f"Only foldwise raised {our_error!r}"
        assert_same_results(ours.cv_results_, theirs.cv_results_)
    else:
        assert type(our_error) is type(their_error), f"scikit-learn raised {their_error!r}, foldwise {our_error!r}"
    work = FitCounts(**{kind: Counter(counts) for kind, counts in record.get("work", {}).items()})
    assert not work.crashes, f"A rule crashed: {list(work.crashes)}"
    return work


def assert_same_results(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    """Assert that two `cv_results_` have the same keys, candidates and split scores, and so the same winner."""
    assert list(ours) == list(theirs), f"Other keys: {set(ours) ^ set(theirs)}"
    assert repr(list(ours["params"])) == repr(list(theirs["params"])), "Other candidates"
    for key in theirs:
        if key.startswith(("split", "mean_test")):
            mine, reference = ours[key], theirs[key]
            differing = np.flatnonzero((mine != reference) & ~(np.isnan(mine) & np.isnan(reference)))
            assert not differing.size, (
                f"{key} differs for {differing.size} candidates. For {theirs['params'][differing[0]]} "
                f"it is {mine[differing[0]]!r}, and should be {reference[differing[0]]!r}."
            )


def _fit(
    search: originals.GridSearchCV,
    X: Any,
    y: Any,
    fit_params: Mapping[str, Any] | None,
    warnings_as_errors: str | None,
) -> Exception | None:
    with keeping_global_generator(), warnings.catch_warnings(action="ignore"):
        if warnings_as_errors is not None:
            warnings.filterwarnings("error", warnings_as_errors)
        try:
            search.fit(X, y, **fit_params or {})
        except Exception as error:
            return error
    return None


def _can_add_fingerprints(estimator: Any, param_grid: Any, y: Any, options: Mapping[str, Any]) -> bool:
    """With several metrics, scikit-learn raises for a missing method, where with one it gives NaN."""
    scoring = options.get("scoring")
    spec = scorer_spec(get_scorer(scoring) if isinstance(scoring, str) else scoring)
    if y is None or options["refit"] or (scoring is not None and spec is None):
        return False
    models = (
        clone(estimator).set_params(**clone(each, safe=False)) for each in model_selection.ParameterGrid(param_grid)
    )
    return all(any(hasattr(model, name) for name in (spec.methods if spec else ["predict"])) for model in models)


def _with_fingerprints(scoring: Any) -> Any:
    """The scorer, joined by ones whose score changes with any bit of the predictions."""
    spec = None if scoring is None else scorer_spec(get_scorer(scoring))
    # With a named metric, asking for more would hide shortcuts that depend on what is asked.
    responses, pos_label = (_RESPONSES, None) if spec is None else ([spec.methods], spec.pos_label)
    return {"score": scoring} | {
        f"bits_of_{methods[0]}": make_scorer(_fingerprint, response_method=methods, pos_label=pos_label)
        for methods in responses
    }


def _fingerprint(y_true: Any, response: Any, pos_label: Any) -> float:
    values = np.asarray(response)
    if values.dtype.kind == "f":
        return zlib.crc32((values + 0.0).tobytes())  # -0.0 counts as 0.0
    return zlib.crc32(repr((values.dtype, values.tolist())).encode())
