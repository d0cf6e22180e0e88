"""Hyperparameter search with scikit-learn's answers, many times sooner."""
