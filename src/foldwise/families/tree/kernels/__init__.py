"""Two ways to grow exactly the trees that scikit-learn grows, each compiled only if it is used.

`counted` is for sums of whole numbers (class counts, bootstrap counts, integer targets). Their order
cannot matter, so it sums into histograms, and candidates share one memo of split searches.

    counted -> histogram, cuts
            -> memo

`ordered` is for all other sums, whose last bit depends on the order of the rows. It keeps the rows in
the order in which scikit-learn's unstable sort would leave them, but mispredicts few branches.

    ordered -> splitting -> sums, sorting
            -> frontier, progress

Both take features as `ranks`, pick them as in `drawing`, and judge splits by `impurity`.
"""
