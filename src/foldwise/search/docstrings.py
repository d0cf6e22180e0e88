"""The parts of the search classes' docstrings that are the same for all."""

from inspect import cleandoc
from typing import TypeVar

_PARTS = {
    "estimator": """
        estimator : estimator
            Any scikit-learn estimator or pipeline. It is cloned, never changed.
        """,
    "search_options": """
        scoring : str, callable, list, tuple or dict, default=None
            The metric or metrics, as in scikit-learn. None uses the estimator's `score`.
        n_jobs : int, default=None
            How many cores to use. None means one, and -1 means all. The scores do not depend on it.
        refit : bool, str or callable, default=True
            Whether to fit the winner on all rows. With several metrics, the name of the one that
            decides. A callable picks the winner's index from `cv_results_`, as `simplest_within` does.
        cv : int, splitter or iterable of splits, default=None
            As in scikit-learn: five folds by default, stratified for a classifier.
        verbose : int, default=0
            1 prints the number of fits, 2 a line for each, and 3 their scores too.
        error_score : "raise" or float, default=nan
            The score shown for a failed fit. A candidate that fails ranks last, whatever this is.
        return_train_score : bool
            Whether to score the training rows too.
        """,
    "pre_dispatch": """
        pre_dispatch : int or str, default="2*n_jobs"
            How many tasks are handed to a joblib backend ahead of time.
        """,
    "run_options": """
        share : bool, default=True
            False runs one ordinary fit for each candidate and fold. The scores are the same.
        progress : "auto" or bool, default="auto"
            "auto" shows a bar in a terminal or notebook once the work has taken two seconds.
        store : path, default=None
            An SQLite file that keeps each score as it comes. The same call then resumes.
        fit_timeout : float, default=None
            Seconds after which one candidate's fit on one fold is ended, and counts as failed.
        time_budget : float, default=None
            Seconds after which the search stops, and the best complete candidate wins.
        """,
    "race": """
        race : bool, default=False
            Whether to drop, between folds, candidates that a paired test shows to be worse
            than the leader, where that saves a fit. They keep their split scores, rank last, and are
            listed in `record_["dropped"]`. A narrow winner can be lost.
        """,
    "halving": """
        factor : int or float, default=3
            One in so many candidates goes on to the next round, with so many times the resource.
        resource : str, default="n_samples"
            What grows from round to round: the rows, or a parameter such as "n_estimators".
        max_resources : int or "auto", default="auto"
            The most that a candidate gets. "auto" is all rows.
        min_resources : int, "exhaust" or "smallest"
            What the first round gets. "exhaust" makes the last round as large as it can be.
        aggressive_elimination : bool, default=False
            Whether to repeat the first round's size until at most `factor` candidates reach the last.
        random_state : int, RandomState instance or None, default=None
            Seeds the subsamples of the rows, and any sample of candidates.
        """,
    "halving_attributes": """
        n_resources_, n_candidates_, n_remaining_candidates_, max_resources_, min_resources_, \\
        n_iterations_, n_possible_iterations_, n_required_iterations_
            As in scikit-learn. `cv_results_` has a row for each candidate in each round.
        """,
    "attributes": """
        Attributes
        ----------
        cv_results_, best_estimator_, best_score_, best_params_, best_index_, scorer_, n_splits_, \\
        refit_time_, multimetric_, classes_, n_features_in_, feature_names_in_
            As in scikit-learn. `mean_fit_time` estimates what each candidate would cost alone.
        splits_ : list of (train, test)
            The row positions of each fold.
        seed_ : int
            The source of the seeds given to unseeded steps that share work.
        failures_ : list of Failure
            Each failed fit or score: its `candidate`, `params`, `fold`, `stage`, `step` and `message`.
        warnings_ : list of RepeatedWarning
            Each distinct warning of the fits: its `category`, `message`, `count` and `candidates`.
        record_ : dict
            The space, splits, metric, versions, data hash and choice, ready for `json.dumps`.
        """,
}

Class = TypeVar("Class", bound=type)


def documented(cls: Class) -> Class:
    """Fill the `{part}` lines of a class's docstring."""
    if cls.__doc__:  # `python -OO` strips it
        cls.__doc__ = cleandoc(cls.__doc__).format_map({name: cleandoc(text) for name, text in _PARTS.items()})
    return cls
