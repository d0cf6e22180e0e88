"""One module or folder for each family of estimators, with its rules, self-checks and kernels."""
