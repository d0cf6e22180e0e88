"""HistGradientBoostingClassifier and HistGradientBoostingRegressor."""
