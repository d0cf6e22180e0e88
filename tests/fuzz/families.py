"""Estimators, and the values to draw for their parameters. Some values, and some combinations, are invalid."""

from imblearn.over_sampling import RandomOverSampler
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectFdr, SelectFpr, SelectFwe, SelectKBest, SelectPercentile
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

BOTH = [True, False]
WEIGHTED = {"class_weight": [None, "balanced", {0: 2, 1: 1}]}
TREE = {
    "max_depth": [None, 1, 2, 4, 30, 0],
    "min_samples_split": [2, 3, 8, 0.2, 1],
    "min_samples_leaf": [1, 2, 5, 0.1],
    "max_features": ["sqrt", "log2", None, 1, 1.0, 0.5, 99, "auto"],
    "max_leaf_nodes": [None, 2, 5, 100],
    "ccp_alpha": [0.0, 0.005, 0.05],
    "min_impurity_decrease": [0.0, 0.01],
    "min_weight_fraction_leaf": [0.0, 0.1],
}
FOREST = TREE | {"n_estimators": [1, 3, 6, 0], "bootstrap": BOTH, "max_samples": [None, 0.5, 10], "oob_score": BOTH}
SPLITTER = {"splitter": ["best", "random"]}
IMPURITY = {"criterion": ["gini", "entropy", "log_loss"]} | WEIGHTED
ERROR = {"criterion": ["squared_error", "absolute_error", "poisson"]}
ROUNDS = {"n_estimators": [1, 3, 7, 0], "learning_rate": [0.1, 1.0]}
GRADIENT = TREE | ROUNDS | {"subsample": [1.0, 0.6], "n_iter_no_change": [None, 1], "init": [None, "zero"]}
HISTOGRAM = {
    "max_iter": [1, 3, 7],
    "learning_rate": [0.1, 1.0],
    "max_depth": [None, 2, 5],
    "max_leaf_nodes": [3, 31, None, 1],
    "min_samples_leaf": [1, 5, 20],
    "max_bins": [8, 255],
    "max_features": [1.0, 0.5],
    "l2_regularization": [0.0, 1.0],
    "early_stopping": BOTH,
}
BAGGING = {
    "n_estimators": [1, 3, 5, 30],
    "max_samples": [1.0, 0.5],
    "max_features": [1.0, 2],
    "bootstrap": BOTH,
    "bootstrap_features": BOTH,
    "oob_score": BOTH,
}
BOOSTER = ROUNDS | {"subsample": [1.0, 0.6, 2], "colsample_bytree": [1.0, 0.5], "reg_lambda": [0, 1]}
XGBOOST = BOOSTER | {
    "max_depth": [1, 3, 20],
    "max_bin": [8, 256],
    "n_estimators": [1, 3, 8, 15],  # with 0, XGBoost can corrupt its own memory
    "tree_method": ["hist", "approx", "exact"],
    "gamma": [0, 1],
    "reg_alpha": [0, 0.3],
    "min_child_weight": [0, 1, 2.7],
    "random_state": [0, 1],
}
LIGHTGBM = BOOSTER | {
    "max_depth": [-1, 2, 9],
    "num_leaves": [3, 31, 1],
    "min_child_samples": [1, 5, 20],
    "reg_alpha": [0, 0.3],
    "min_split_gain": [0.0, 0.1],
    "subsample_freq": [0, 1],
}
COST = {"C": [0.01, 1, 30, -1]}
NU = {"nu": [0.1, 0.3, 0.9, 2]}
MULTICLASS = {"decision_function_shape": ["ovr", "ovo"], "break_ties": BOTH}
KERNEL = {
    "kernel": ["linear", "rbf", "poly", "sigmoid"],
    "gamma": ["scale", "auto", 0.1, -1],
    "degree": [2, 3],
    "coef0": [0.0, 1.0],
    "shrinking": BOTH,
    "max_iter": [5, 3000],
}
NEIGHBOURS = {
    "n_neighbors": [1, 2, 3, 8, 25, 999],
    "weights": ["uniform", "distance"],
    "p": [1, 2, 3],
    "algorithm": ["auto", "brute", "kd_tree", "ball_tree"],
    "metric": ["minkowski", "cosine", "chebyshev"],
}
LINEAR = {"alpha": [0, 0.001, 0.1, 10, -1], "fit_intercept": BOTH, "max_iter": [2, 20, 300], "tol": [1e-4, 0.1]}
RIDGE = LINEAR | {"solver": ["auto", "cholesky", "svd", "lsqr", "sag", "lbfgs"], "positive": BOTH}
LASSO = LINEAR | {"selection": ["cyclic", "random"], "precompute": BOTH, "positive": BOTH}
PENALISED = {"C": [0.01, 1, 100, 0], "fit_intercept": BOTH, "max_iter": [2, 20, 100]}
SOLVERS = {"solver": ["lbfgs", "liblinear", "saga", "newton-cg"], "l1_ratio": [0, 0.5, 1]}
SGD = LINEAR | {
    "penalty": ["l2", "l1", "elasticnet", None],
    "l1_ratio": [0.15, 0.9],
    "learning_rate": ["optimal", "constant", "adaptive", "invscaling"],
    "eta0": [0.01, 0.1],
    "average": BOTH,
    "early_stopping": BOTH,
}
COUNTS = {"alpha": [0, 0.1, 1, -1], "fit_prior": BOTH}
PERCEPTRON = {
    "hidden_layer_sizes": [(3,), (4, 2), 5],
    "activation": ["relu", "tanh", "logistic"],
    "solver": ["adam", "sgd", "lbfgs"],
    "max_iter": [2, 5, 12],
    "learning_rate": ["constant", "adaptive"],
    "batch_size": ["auto", 16],
    "early_stopping": BOTH,
    "tol": [1e-4, 1.0],
}

CLASSIFIERS = [
    (tree.DecisionTreeClassifier(), TREE | IMPURITY | SPLITTER),
    (tree.ExtraTreeClassifier(), TREE | IMPURITY | SPLITTER),
    (ensemble.RandomForestClassifier(4), FOREST | IMPURITY),
    (ensemble.ExtraTreesClassifier(4), FOREST | IMPURITY),
    (ensemble.GradientBoostingClassifier(n_estimators=4), GRADIENT | {"loss": ["log_loss", "exponential"]}),
    (ensemble.HistGradientBoostingClassifier(max_iter=4, min_samples_leaf=3), HISTOGRAM | WEIGHTED),
    (
        ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=1), n_estimators=4),
        ROUNDS | {"estimator__max_depth": [1, 3]},
    ),
    (ensemble.BaggingClassifier(n_estimators=3), BAGGING),
    (XGBClassifier(n_estimators=4, n_jobs=1), XGBOOST),
    (
        LGBMClassifier(n_estimators=4, min_child_samples=3, n_jobs=1, verbose=-1),
        LIGHTGBM | WEIGHTED | {"sigmoid": [1.0, 10**-0.5]},
    ),
    (svm.SVC(max_iter=3000), KERNEL | COST | WEIGHTED | MULTICLASS),
    (svm.NuSVC(max_iter=3000), KERNEL | NU | WEIGHTED | MULTICLASS),
    (
        svm.LinearSVC(),
        PENALISED | WEIGHTED | {"penalty": ["l1", "l2"], "dual": ["auto", True], "loss": ["hinge", "squared_hinge"]},
    ),
    (neighbors.KNeighborsClassifier(), NEIGHBOURS),
    (linear_model.LogisticRegression(), PENALISED | SOLVERS | WEIGHTED),
    (linear_model.RidgeClassifier(), RIDGE | WEIGHTED),
    (linear_model.SGDClassifier(), SGD | WEIGHTED | {"loss": ["hinge", "log_loss", "modified_huber"]}),
    (
        LinearDiscriminantAnalysis("lsqr"),
        {"solver": ["lsqr", "eigen", "svd"], "shrinkage": [None, 0, 0.1, 1, "auto", 2], "n_components": [None, 1, 2]},
    ),
    (naive_bayes.GaussianNB(), {"var_smoothing": [0, 1e-9, 0.1, -1], "priors": [None, [0.5, 0.5]]}),
    (naive_bayes.MultinomialNB(), COUNTS),
    (naive_bayes.ComplementNB(), COUNTS | {"norm": BOTH}),
    (naive_bayes.BernoulliNB(), COUNTS | {"binarize": [0.0, 1.0, None]}),
    (naive_bayes.CategoricalNB(min_categories=12), COUNTS | {"min_categories": [12, 20, None]}),
    (neural_network.MLPClassifier((3,), max_iter=5), PERCEPTRON),
]
REGRESSORS = [
    (tree.DecisionTreeRegressor(), TREE | ERROR | SPLITTER),
    (tree.ExtraTreeRegressor(), TREE | ERROR | SPLITTER),
    (ensemble.RandomForestRegressor(4), FOREST | ERROR),
    (ensemble.ExtraTreesRegressor(4), FOREST | ERROR),
    (ensemble.GradientBoostingRegressor(n_estimators=4), GRADIENT | {"loss": ["squared_error", "huber", "quantile"]}),
    (
        ensemble.HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=3),
        HISTOGRAM | {"loss": ["squared_error", "absolute_error"]},
    ),
    (ensemble.AdaBoostRegressor(n_estimators=4), ROUNDS | {"loss": ["linear", "square"]}),
    (ensemble.BaggingRegressor(n_estimators=3), BAGGING),
    (XGBRegressor(n_estimators=4, n_jobs=1), XGBOOST),
    (XGBRegressor(n_estimators=4, n_jobs=1, tree_method="approx", max_bin=8, subsample=0.7), XGBOOST),
    (LGBMRegressor(n_estimators=4, min_child_samples=3, n_jobs=1, verbose=-1), LIGHTGBM),
    (svm.SVR(max_iter=3000), KERNEL | COST | {"epsilon": [0.1, 1.0]}),
    (svm.NuSVR(max_iter=3000), KERNEL | COST | NU),
    (
        svm.LinearSVR(),
        PENALISED | {"epsilon": [0.0, 0.1], "loss": ["epsilon_insensitive", "squared_epsilon_insensitive"]},
    ),
    (neighbors.KNeighborsRegressor(), NEIGHBOURS),
    (linear_model.Ridge(), RIDGE),
    (linear_model.Lasso(), LASSO),
    (linear_model.ElasticNet(), LASSO | {"l1_ratio": [0.1, 1.0, 2]}),
    (linear_model.SGDRegressor(), SGD),
    (neural_network.MLPRegressor(hidden_layer_sizes=(3,), max_iter=5), PERCEPTRON),
]
DENSITY = (
    neighbors.KernelDensity(),
    {
        "bandwidth": [0.05, 0.3, 1, 7.0, "scott", 0],
        "kernel": ["gaussian", "exponential", "tophat"],
        "algorithm": ["auto", "kd_tree", "ball_tree"],
        "leaf_size": [2, 40],
        "breadth_first": BOTH,
        "rtol": [0, 0.01],
    },
)
MODELS = [*CLASSIFIERS, *REGRESSORS, DENSITY]
TRANSFORMERS = [
    (SimpleImputer(), {"strategy": ["mean", "median", "none"]}),
    (StandardScaler(with_mean=False), {"with_mean": BOTH, "with_std": BOTH}),
    (MinMaxScaler().set_output(transform="pandas"), {"clip": BOTH}),
    (PolynomialFeatures(), {"degree": [1, 2]}),
    (PCA(), {"n_components": [1, 2, 0.9, 99], "whiten": BOTH, "svd_solver": ["auto", "full", "randomized"]}),
    (SelectKBest(k=2), {"k": [1, 3, "all", 99]}),
    (SelectPercentile(percentile=50), {"percentile": [34, 70.0, 100, 101]}),
    *((selector(alpha=0.5), {"alpha": [0.05, 0.9, 1, 2]}) for selector in (SelectFpr, SelectFdr, SelectFwe)),
    (make_pipeline(SimpleImputer(), MinMaxScaler()), {"minmaxscaler": [StandardScaler(), "passthrough"]}),
    (
        ColumnTransformer([("a", SimpleImputer(), [0, 1]), ("b", PCA(1, random_state=0), [1, 2])]),
        {"a__strategy": ["mean", "median"], "b__n_components": [1, 2, 3], "remainder": ["drop", "passthrough"]},
    ),
    (
        FeatureUnion([("a", PCA(random_state=0)), ("b", SelectKBest(k=1))]),
        {"a__n_components": [1, 2], "b__k": [1, 2], "transformer_weights": [None, {"a": 2}]},
    ),
]
VOCABULARY = {
    "min_df": [1, 2, 0.1, 999],
    "max_df": [1.0, 0.5],
    "max_features": [None, 5],
    "ngram_range": [(1, 1), (1, 2), (2, 1)],
    "stop_words": [None, "english"],
    "analyzer": ["word", "char_wb"],
    "binary": BOTH,
}
VECTORIZERS = [
    (CountVectorizer(), VOCABULARY),
    (TfidfVectorizer(), VOCABULARY | {"use_idf": BOTH, "sublinear_tf": BOTH, "norm": ["l1", "l2", None]}),
]
SAMPLER = (RandomOverSampler(), {"sampling_strategy": ["auto", "minority", "nobody"]})
