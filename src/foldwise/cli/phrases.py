"""The report's advice, where it names the Python interface, in the command line's terms."""

_NEST = "Use nested_cv to measure the optimism."

PHRASES = {
    _NEST: "Add --nested to measure the optimism.",
    "Score by neg_mean_squared_error or neg_mean_absolute_error, or use nested_cv.": (
        "Use --scoring rmse or mae, or add --nested."
    ),
    "Run it again with a store to resume.": "Run the same `foldwise tune` again to resume.",
    "See search.failures_.": "Correct the causes above, and search again to see these.",
    "Search again with error_score='raise' to see why.": "Check that --scoring suits the model and every fold.",
    "Raise max_iter or scale the features": "Raise max_iter under [fixed] in a --search spec",
    "such as numpy.logspace or scipy.stats.loguniform": 'with scale = "log" or distribution = "loguniform" in the spec',
    "Drop it from the search": "Leave it out of a --search spec",
    "Drop them from the search": "Leave them out of a --search spec",
    "Search a finer grid around it": "Give --search a finer grid around it",
    ", outliers, or sorted rows that need shuffling": ", or outliers",
    "use 5 or more.": "use --cv 5 or more.",
    "confirm it on the latest rows.": "confirm it on the latest rows, with `foldwise assess`.",
}
AFTER_NESTING = PHRASES | {_NEST: "Go by the nested score.", ", or add --nested.": ", or go by the nested score."}
