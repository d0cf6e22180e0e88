"""Two ways to grow exactly the trees of scikit-learn 1.6 to 1.10, each compiled only if it is used.

`histogram_builder` is for sums of whole numbers (class counts, bootstrap counts, integer targets). Their order
cannot matter, so it sums into histograms, and candidates reuse each other's nodes and best splits.

    histogram_builder -> histogram, cuts, memo

`sort_builder` is for all other sums, whose last bit depends on the order of the rows. It keeps the rows in
the order in which scikit-learn's unstable sort would leave them, but mispredicts few branches.

    sort_builder -> splitter, missing_apart -> criterion, sorting

Both take features as `ranks`, draw them with `feature_sampler`, and judge splits by `impurity`.
"""
