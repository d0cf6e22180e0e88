"""Bayesian search: Optuna's proposals, each with a ladder of nearly free values."""
