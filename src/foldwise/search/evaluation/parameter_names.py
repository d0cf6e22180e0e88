"""A misspelt or unprefixed parameter, answered before any fit with the name that was probably meant."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from foldwise.analysis.ranges import owner_of
from foldwise.planning import Job, Plan, make_plan
from foldwise.utils.identity import is_estimator, value_key

Candidates = Sequence[Mapping[str, Any]]

_ALIKE, _NEARLY_EQUAL = 0.6, 0.8
# What XGBoost's "Parameters" page has beyond its estimators' signatures. It offers no list of them.
_XGBOOST_KEYWORDS = """
    aft_loss_distribution aft_loss_distribution_scale alpha disable_default_eval_metric eta expectile_alpha
    feature_selector huber_slope lambda lambdarank_bias_norm lambdarank_normalization lambdarank_num_pair_per_sample
    lambdarank_pair_method lambdarank_score_normalization lambdarank_unbiased max_cached_hist_node min_split_loss
    ndcg_exp_gain normalize_type nthread num_class num_target one_drop process_type quantile_alpha rate_drop
    refresh_leaf sample_type seed seed_per_iteration skip_drop top_k tweedie_variance_power updater
"""


def plan_with_checked_names(job: Job, candidates: Candidates) -> Plan:
    try:
        plan = make_plan(job, candidates)
    except (ValueError, AttributeError) as error:
        if hint := next(_hints(job.estimator, candidates), None):
            raise type(error)(f"{hint} {error}") from None
        raise
    if not sys.modules.keys().isdisjoint({"lightgbm", "xgboost"}):
        _check_booster_keywords(job.estimator, candidates)
    return plan


def _examples(candidates: Candidates) -> list[Mapping[str, Any]]:
    """One candidate for each choice of names and of the classes that own them."""
    shapes = {
        (*params, *(type(each) for each in params.values() if is_estimator(each))): params for params in candidates
    }
    return list(shapes.values())


def _hints(estimator: Any, candidates: Candidates) -> Iterator[str]:
    for params in _examples(candidates):
        known = set(estimator.get_params())
        for step, replacement in params.items():
            if is_estimator(replacement):
                known = {name for name in known if not name.startswith(f"{step}__")}
                known |= {f"{step}__{name}" for name in replacement.get_params()}
        for name in sorted(params.keys() - known):
            if not _booster_keywords(owner_of(name, estimator, params)) and (meant := _meant(name, known, _ALIKE)):
                yield f"Did you mean {meant} for {name!r}?"


def _meant(name: str, known: Collection[str], likeness: float) -> str:
    """The same parameter under another prefix or, failing that, the nearest spelling."""
    short = name.rpartition("__")[2]
    nearest = sorted(each for each in known if each.rpartition("__")[2] == short)[:3]
    return " or ".join(map(repr, nearest or get_close_matches(name, sorted(known), n=1, cutoff=likeness)))


def _check_booster_keywords(estimator: Any, candidates: Candidates) -> None:
    """These libraries take any keyword, and then ignore those that they do not know."""
    for params in _examples(candidates):
        for name in params:
            owner, (path, _, short) = owner_of(name, estimator, params), name.rpartition("__")
            if owner is None and _booster_keywords(estimator):  # a prefix, with no pipeline
                owner, path, short = estimator, "", name
            if not (known := _booster_keywords(owner)) or short in known:
                continue
            declared = type(owner)().get_params()  # before their aliases
            meant = _meant(short, declared, _NEARLY_EQUAL) or _meant(short, known, _NEARLY_EQUAL)
            is_searched = len({value_key(each[name]) for each in candidates if name in each}) > 1
            if meant or (is_searched and type(owner).__module__.startswith("lightgbm")):
                remedy = f"Did you mean {meant}{f' after {path}__' if path else ''}?" if meant else "Take it out."
                raise ValueError(f"Invalid parameter {name!r}: {type(owner).__name__} would ignore it. {remedy}")


def _booster_keywords(model: Any) -> set[str]:
    """All names that a booster knows, aliases included. Empty for others, and for subclasses, which may add some."""
    library = type(model).__module__.partition(".")[0]
    if library not in ("lightgbm", "xgboost"):
        return set()
    declared = set(type(model)().get_params())
    if library == "xgboost":
        return declared | set(_XGBOOST_KEYWORDS.split())
    from foldwise.compat.lightgbm_names import parameter_names

    return declared | names if (names := parameter_names()) else set()
