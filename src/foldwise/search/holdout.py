"""The plain train / validation form of a search."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, train_test_split

from foldwise.compat.search import count_rows
from foldwise.utils.public import public


class Holdout(BaseCrossValidator):
    """One split into training and validation rows. See `holdout`."""

    __metadata_request__split = {"groups": True}

    def __init__(
        self, test_size: float | None, train_size: float | None, random_state: Any, shuffle: bool, stratify: bool
    ) -> None:
        self.test_size, self.train_size = test_size, train_size
        self.random_state, self.shuffle, self.stratify = random_state, shuffle, stratify

    def __reduce__(self) -> tuple[Any, ...]:
        return holdout, (), vars(self)  # the class has no public name

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self.stratify and (y is None or groups is not None):
            raise ValueError(
                f"holdout(stratify=True) {'needs y' if y is None else 'cannot also keep groups apart'}. "
                "Leave stratify out or, for groups, use StratifiedGroupKFold."
            )
        if groups is None:
            yield self._divide(np.arange(count_rows(X)), y if self.stratify else None)
            return
        _, first_rows, codes = np.unique(groups, return_index=True, return_inverse=True)
        train, test = self._divide(np.argsort(first_rows))
        yield np.flatnonzero(np.isin(codes, train)), np.flatnonzero(np.isin(codes, test))

    def _divide(self, items: np.ndarray, classes: Any = None) -> tuple[np.ndarray, np.ndarray]:
        sizes = {"test_size": self.test_size, "train_size": self.train_size}
        return tuple(
            train_test_split(items, **sizes, random_state=self.random_state, shuffle=self.shuffle, stratify=classes)
        )


@public
def holdout(
    test_size: float | None = None,
    *,
    train_size: float | None = None,
    random_state: Any = None,
    shuffle: bool = True,
    stratify: bool = False,
) -> Holdout:
    """A `cv` of one split, with the rows that `train_test_split` would give, in its order.

    If the search is given `groups`, whole groups go to one side, and the sizes count groups.

    Parameters
    ----------
    test_size, train_size : float or int, optional
        A share or a number of rows. By default a quarter is for validation and the rest for training.
    random_state : int, RandomState instance or None, default=None
    shuffle : bool, default=True
        False validates on the last rows.
    stratify : bool, default=False
        Whether both sides keep the class shares of `y`.

    Returns
    -------
    splitter : Holdout
    """
    if not isinstance(stratify, (bool, np.bool_)):
        raise TypeError(
            f"stratify must be True or False, got a {type(stratify).__name__}. Pass stratify=True: "
            "the splitter gets y from the search."
        )
    return Holdout(test_size, train_size, random_state, shuffle, stratify)
