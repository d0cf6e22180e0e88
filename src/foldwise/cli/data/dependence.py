"""Find how rows depend on each other: by subject, by time, as neighbours or as copies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import signal, sparse, stats

from foldwise.cli.data.leaks import names_people, words_of
from foldwise.cli.data.splits import Folding, SplitChoice
from foldwise.cli.messages import UserError, counted, listed, option, quoted
from foldwise.cli.tables.notations import read_months

_TIME_WORDS = {"date", "datetime", "timestamp", "year", "epoch"}
_COUNTS_TIME = {"t", "time", "day", "week", "month", "period", "step"}
_DATE_PARTS = (("year", "yr"), ("month", "mo", "mnth"), ("day", "dy"), ("hour", "hr"), ("minute", "min"))
_PART_OF = {word: part for part, words in enumerate(_DATE_PARTS) for word in words}
_FEWEST_MOMENTS = 10
_STRETCHES, _SCATTERED = 100, 25
_TESTED_STRETCHES, _SHORTEST_TESTED = 20, 50
_FOLLOWS = 0.5  # the least correlation between neighbouring rows' targets
_SORTED = 0.9  # of the target's steps, in one direction
_FEWEST_SUBJECTS = 20
_FEWEST_ROWS_EACH = 2
_PANEL = 0.5  # the least share of the subjects that a moment has rows of, on average
_REPEATING = 0.8  # of the values: a quantity has a tail of values that occur once
_ALIKE = 0.3  # the least share of a column's variance that a subject's rows have in common
_ORDERED = 0.35  # a correlation between neighbouring values' means that marks a quantity
_CHANCE = 1e-6  # small, since every column is tested
_OVERRULE = "--split random overrules this"


def find_dependence(
    X: pd.DataFrame, y: pd.Series, may_be_ids: Sequence[str], row_ids: Sequence[pd.Series] = ()
) -> Iterator[SplitChoice]:
    """Give the sound ways to split these rows, best first. Rows that share one of the `row_ids` count as copies."""
    originals = first_copies(X)
    for ids in row_ids:
        originals = _joined(originals, by_subject(ids).groups)
    is_original = originals == np.arange(len(X))
    clocks = list(_clocks(X))
    candidates = [name for name in may_be_ids if not any(name in names for names, _ in clocks)]
    if name := _hidden_identifier(X[is_original], y[is_original], candidates):
        sign = f"Rows that share a value of {quoted(name)} are alike, as with a subject's ID"
        yield by_subject_or_time(X[name].mask(X[name] == ""), sign, X, y)
        return
    follows = _follows_neighbours(y[is_original])
    for names, times in clocks:
        is_in_order = _is_in_order(times)
        kept_ids = (pd.factorize(X[name])[0] for name in X if name not in {*may_be_ids, *names})
        if (
            is_in_order
            or _follows_in_time(y[is_original], times[is_original])
            or any(_move_together(y, subjects, times) for subjects in kept_ids)
        ):
            sign = "The rows are in order of" if is_in_order else "The target follows its neighbours' in order of"
            reason = f"{sign} {listed(names)}, so they are split as by {option('time', ','.join(names))}; {_OVERRULE}."
            yield replace(by_time(names, times), reason=reason)
            follows = follows or is_in_order
            break
    if follows:
        reason = f"Neighbouring rows are alike, so the table is split in stretches; --time or {_OVERRULE}."
        yield replace(in_stretches(originals), reason=reason)
        # Where classes come in long runs, each fold needs stretches from all over the table.
        yield SplitChoice(Folding.GROUPS, originals * _SCATTERED // len(X), "in scattered stretches", reason)
    elif not is_original.all():
        copies = "Copies of a row or of its ID" if row_ids else "Copies of a row"
        reason = f"{copies} stay on one side of each split ({np.sum(~is_original):,} found); {_OVERRULE}."
        yield SplitChoice(Folding.COPIES, originals, "with copies together", reason)
    else:
        yield SplitChoice()


def by_subject_or_time(subjects: pd.Series, sign: str, X: pd.DataFrame, y: pd.Series) -> SplitChoice:
    """Keep subjects apart, unless their targets move together in time, so that one gives away another's future."""
    grouped, name = by_subject(subjects, sign), str(subjects.name)
    groups = np.asarray(grouped.groups)
    for names, times in _clocks(X):
        if not _move_together(y, groups, times):
            continue
        finding = f"The values of {quoted(name)} repeat, and their targets move together over {listed(names)}"
        for_later, for_new = option("time", ",".join(names)), option("groups", name)
        n_observed = len(pd.MultiIndex.from_arrays([groups, times]).unique())
        reason = f"{finding}, so the rows are split as by {for_later}. To predict for new ones, give {for_new}."
        if n_observed == len(np.unique(groups)):  # each has one date, so time keeps subjects apart too
            return replace(by_time(names, times), reason=reason, identifier=name)
        is_panel = n_observed >= _PANEL * subjects.nunique() * (times.max() + 1)
        # Shops that all report every day are there to be forecast. A model of people is as often meant for new ones.
        if not is_panel or names_people(name):
            raise UserError(
                f"{finding}, so the sound split depends on what you will predict. Give {for_later} for later rows of "
                f"the same ones, or {for_new} for new ones in the same period."
            )
        return replace(by_time(names, times), reason=reason)
    return grouped


def by_subject(values: pd.Series, sign: str = "") -> SplitChoice:
    """Group the rows by a column. A row without a value stands alone."""
    name, groups = str(values.name), pd.factorize(values, sort=True)[0]
    groups = np.where(groups < 0, len(groups) + np.arange(len(groups)), groups)
    reason = sign and (
        f"{sign} ({counted(values.nunique(), 'value')} in {counted(len(values), 'row')}), so they are split as by "
        f"{option('groups', name)}. If it is an ordinary feature, give {option('keep', name)}."
    )
    return SplitChoice(Folding.GROUPS, groups, f"grouped by {quoted(name)}", reason, name)


def by_time(names: Sequence[str], times: np.ndarray) -> SplitChoice:
    return SplitChoice(Folding.TIME, times, f"in order of {listed(names)}")


def in_stretches(originals: np.ndarray) -> SplitChoice:
    """Cut the table into runs of rows. A copy joins the run of its original."""
    distinct, ranks = np.unique(originals, return_inverse=True)
    return SplitChoice(Folding.STRETCHES, ranks * _STRETCHES // len(distinct), "in stretches")


def rank_in_time(parts: pd.DataFrame) -> np.ndarray:
    """Rank the rows by a date, or by its parts from the largest down."""
    return parts.groupby(list(parts), sort=True).ngroup().to_numpy()


def first_copies(X: pd.DataFrame) -> np.ndarray:
    """Give each row the position of the first that it is a copy of, or else its own."""
    positions = pd.Series(np.arange(len(X)))
    codes = np.column_stack([pd.factorize(X[name])[0] for name in X])
    equal, rng = positions.groupby(_row_hashes(codes)), np.random.default_rng(0)
    # Columns of few values make equal rows by chance, and a row that fills much of the table is a common case.
    n_repeats = len(X) - equal.ngroups
    n_expected = n_repeats and np.mean([_row_hashes(rng.permuted(codes, axis=0)).duplicated().sum() for _ in range(4)])
    if n_repeats <= 2 * n_expected + 3 * np.sqrt(n_expected):
        return positions.to_numpy()
    return equal.transform("first").mask(equal.transform("size") > max(len(X) / 20, 20), positions).to_numpy()


def _joined(originals: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Give each row the position of the first that it is linked to, through copies or groups."""
    positions = pd.Series(np.arange(len(originals)))
    links = np.tile(positions, 2), np.concatenate([originals, positions.groupby(groups).transform("first")])
    graph = sparse.csr_matrix((np.ones(2 * len(positions)), links), shape=(len(positions), len(positions)))
    _, components = sparse.csgraph.connected_components(graph, directed=False)
    return positions.groupby(components).transform("first").to_numpy()


def _row_hashes(codes: np.ndarray) -> pd.Series:
    return pd.util.hash_pandas_object(pd.DataFrame(codes), index=False)


def _clocks(X: pd.DataFrame) -> Iterator[tuple[list[str], np.ndarray]]:
    """Give each column, or set of a date's parts, that tells the time, with the rows' ranks in it."""
    dates: dict[tuple[str, ...], dict[int, pd.Series]] = defaultdict(dict)
    singles = []
    for name, column in X.loc[:, X.notna().all()].items():
        words = words_of(name)
        part = next((_PART_OF[word] for word in words if word in _PART_OF), None)
        if column.dtype.kind == "O" and part == 1:
            column = read_months(column)
        if column.dtype.kind == "O" or column.isna().any():
            continue
        if part is not None and column.dtype.kind != "M":
            dates[tuple(word for word in words if word not in {*_PART_OF, "of"})][part] = column
        if column.dtype.kind == "M" or words[-1] in _TIME_WORDS or name.lower() in _COUNTS_TIME:
            singles.append([column])
    in_parts = [[parts[part] for part in sorted(parts)] for parts in dates.values() if len(parts) > 1]
    for columns in in_parts + singles:
        times = rank_in_time(pd.concat(columns, axis=1))
        # A bare number may as well be an age, and a month without its year a season, unless the rows are in its order.
        has_year = any(_PART_OF.get(word) == 0 for word in words_of(str(columns[0].name)))
        is_date = columns[0].dtype.kind == "M" or (has_year and len(columns) > 1)
        if times.max() + 1 >= _FEWEST_MOMENTS and (is_date or _is_in_order(times)):
            yield [str(column.name) for column in columns], times


def _is_in_order(times: np.ndarray) -> bool:
    """Either way round, and but for a few late entries."""
    steps = np.diff(times)
    return bool(min(np.sum(steps < 0), np.sum(steps > 0)) <= 0.01 * np.count_nonzero(steps))


def _as_numbers(y: pd.Series) -> np.ndarray:
    """Give a target as columns: its ranks, or an indicator for each of its commonest classes."""
    if y.dtype.kind == "f":
        return stats.rankdata(y).reshape(-1, 1)
    return np.column_stack([y == label for label in y.value_counts().index[:10]]).astype(float)


def _follows_neighbours(y: pd.Series) -> bool:
    """Look within stretches and beyond their trends, which sorting by a feature would explain."""
    if len(y) < _SHORTEST_TESTED or _is_sorted(y):
        return False
    stretches = np.array_split(_as_numbers(y), min(_TESTED_STRETCHES, len(y) // _SHORTEST_TESTED))
    rests = [signal.detrend(stretch, axis=0) for stretch in stretches if np.ptp(stretch, axis=0).any()]
    if len(rests) < len(stretches) / 3:
        return False
    correlations = [np.sum(rest[1:] * rest[:-1]) / max(np.sum(rest**2), 1e-9) for rest in rests]
    lost_with_the_trend = 4 / len(rests[0])
    return bool(np.median(correlations) + lost_with_the_trend > _FOLLOWS)


def _follows_in_time(y: pd.Series, times: np.ndarray) -> bool:
    shuffled = np.random.default_rng(0).permutation(len(y))  # the order within a moment
    return _follows_neighbours(y.iloc[shuffled[np.argsort(times[shuffled], kind="stable")]])


def _move_together(y: pd.Series, subjects: np.ndarray, times: np.ndarray) -> bool:
    """Look at each subject's departures from its own mean and, for subjects that come and go, at those means."""
    rows = pd.DataFrame({"target": _as_numbers(y)[:, 0], "time": times})
    means = rows.groupby(subjects).mean()
    departures = rows["target"] - means["target"].loc[subjects].to_numpy()
    return _depends_on_time(departures, rows["time"]) or _depends_on_time(means["target"], means["time"])


def _depends_on_time(values: pd.Series, times: pd.Series) -> bool:
    stretches = times.rank(pct=True) * _TESTED_STRETCHES // 1
    are_alike = any(_are_alike_within(_by_value(values, periods)) for periods in (times, stretches))
    return are_alike or _follows_in_time(values, times.to_numpy())


def _is_sorted(y: pd.Series) -> bool:
    """Tell whether the table, or each of a few that were joined, is sorted by its target."""
    steps = np.diff(pd.factorize(y, sort=True)[0])
    n_changes = np.count_nonzero(steps)
    if y.dtype.kind != "f" and n_changes < 2 * y.nunique():  # classes may come in any order
        return True
    return bool(max(np.sum(steps > 0), np.sum(steps < 0)) >= _SORTED * n_changes)


def _hidden_identifier(X: pd.DataFrame, y: pd.Series, names: Sequence[str]) -> str | None:
    """Find whole numbers or codes that behave as a repeating ID, whatever their column is called."""
    codes = {name: X[name].mask(X[name] == "").rank(method="dense") for name in names if _holds_codes(X[name])}
    numbers = pd.concat([X.select_dtypes("number"), pd.DataFrame(codes, X.index)], axis=1)
    target = pd.Series(_as_numbers(y)[:, 0], X.index)
    suspects = [name for name in names if name in numbers and _acts_as_id(name, numbers, target)]
    return max(suspects, key=lambda name: X[name].nunique(), default=None)


def _holds_codes(column: pd.Series) -> bool:
    """Codes have digits or are all of one length. Names, as of towns, are ordinary categories."""
    if column.dtype.kind != "O":
        return False
    values = pd.Series(column[column != ""].unique(), dtype=object)
    if len(values) < _FEWEST_SUBJECTS or values.str.contains(r"\s.*\s").any():
        return False
    lengths = values.str.len()
    return bool(values.str.contains(r"\d").mean() > 0.8 or lengths.min() == lengths.max() > 3)


def _acts_as_id(name: str, numbers: pd.DataFrame, target: pd.Series) -> bool:
    """The target changes gradually along a quantity's values, but jumps about between IDs."""
    counts = numbers[name].value_counts()
    if not _FEWEST_SUBJECTS <= len(counts) <= counts.sum() / _FEWEST_ROWS_EACH or (counts.index % 1).any():
        return False
    if np.mean(counts > 1) < _REPEATING or not _are_alike_within(groups := _by_value(target, numbers[name])):
        return False
    if _jumps_about(groups):
        return True
    # Subjects may be numbered in order of their target. Their features still jump about.
    features = [_by_value(numbers[other].rank(), numbers[name]) for other in numbers.columns.drop(name)[:20]]
    return sum(_are_alike_within(groups) and _jumps_about(groups) for groups in features) > len(features) / 2


def _by_value(values: pd.Series, keys: pd.Series) -> pd.DataFrame:
    return values.groupby(keys).agg(["count", "mean", "var"]).query("count > 1")


def _jumps_about(groups: pd.DataFrame) -> bool:
    return bool(groups["mean"].autocorr() < _ORDERED)


def _are_alike_within(groups: pd.DataFrame) -> bool:
    """One-way analysis of variance: whether the intraclass correlation is both large and beyond chance."""
    if len(groups) < 3:
        return False
    sizes, means = groups["count"], groups["mean"]
    freedom = len(groups) - 1, sizes.sum() - len(groups)
    between = (sizes * (means - np.average(means, weights=sizes)) ** 2).sum() / freedom[0]
    within = ((sizes - 1) * groups["var"]).sum() / freedom[1]
    shared = (between - within) / sizes.mean()
    return bool(shared > _ALIKE * (shared + within) and between > stats.f.isf(_CHANCE, *freedom) * within)
