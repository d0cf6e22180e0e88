"""Drawing, checking and pickling splits, and the `holdout` splitter."""
