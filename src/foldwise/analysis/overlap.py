"""Whether test rows that equal training rows are ordinary duplicates or a leak."""

from scipy.stats import hypergeom

_BY_CHANCE = 1e-4  # strict, since twins come in pairs and so vary more than the test assumes


def leaked_share(n_matching: int, n_test: int, n_with_twin: int, n_train: int) -> float:
    """Estimate the share of test rows that were taken from the training rows. 0.0 unless beyond chance.

    A fresh row equals some training row about as often as a training row equals another (Good, 1953).
    Only matches beyond that rate count, and only if Fisher's exact test finds them too many. Where
    every training row has a twin, a leak cannot be seen.
    """
    usual, seen = n_with_twin / n_train, n_matching / n_test
    if seen <= usual or hypergeom.sf(n_matching - 1, n_train + n_test, n_with_twin + n_matching, n_test) > _BY_CHANCE:
        return 0.0
    return (seen - usual) / (1 - usual)
