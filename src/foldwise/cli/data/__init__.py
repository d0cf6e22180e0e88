"""From a table to features, a target, folds and sealed test rows."""
