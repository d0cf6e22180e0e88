"""Bayesian search: Optuna's proposals, each with its nearly free submodels."""
