"""A second suite, written after the rules: other tables, shapes, scorers and families, from 15 fits to 500,000 rows."""

import numpy as np
from lightgbm import LGBMRegressor
from scipy.stats import loguniform, randint, uniform
from sklearn import datasets, ensemble, linear_model, metrics, naive_bayes, neighbors, svm, tree
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GroupKFold, KFold, RepeatedStratifiedKFold, TimeSeriesSplit
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from tables import Search, encoded, preprocessor, table, texts
from xgboost import XGBClassifier

SHUFFLED = KFold(5, shuffle=True, random_state=1)
AMES = ("ames", "SalePrice", ["Order", "PID"])


def _weights(y):
    return {"sample_weight": np.random.default_rng(0).uniform(0.5, 2, len(y))}


def _cost(model, X, y):
    predicted = model.predict(X)
    return -(5 * ((y == 1) & (predicted == 0)).mean() + ((y == 0) & (predicted == 1)).mean())


def forest_many_classes():
    space = {"n_estimators": [50, 100], "max_depth": [6, 12, None], "criterion": ["gini", "entropy"]}
    return Search(
        ensemble.RandomForestClassifier(random_state=0), space, datasets.load_digits(return_X_y=True), {"cv": 3}
    )


def forest_adult_random():
    space = {"n_estimators": randint(20, 120), "max_depth": randint(4, 25), "min_samples_leaf": randint(1, 10)}
    data = encoded("adult", "income", rows=8000)
    return Search(
        ensemble.RandomForestClassifier(random_state=1), space, data, {"cv": 3, "scoring": "roc_auc"}, n_iter=10
    )


def forest_balanced_custom_scorer():
    space = {"n_estimators": [30, 60], "class_weight": [None, "balanced"], "min_samples_leaf": [1, 3, 10]}
    data = encoded("mammography", "class", rows=6000)
    return Search(ensemble.RandomForestClassifier(random_state=2), space, data, {"cv": 3, "scoring": _cost})


def forest_wide_regression():
    space = {"n_estimators": [20, 40, 80], "max_features": ["sqrt", 0.2], "max_depth": [8, None]}
    return Search(ensemble.RandomForestRegressor(random_state=3), space, encoded(*AMES, rows=1500), {"cv": 3})


def forest_missing_values_train_scores():
    X, y = table("penguins", "species", ["island", "sex"])
    space = {"n_estimators": [25, 50, 100], "max_depth": [2, 4, None], "min_samples_split": [2, 10]}
    return Search(ensemble.RandomForestClassifier(random_state=4), space, (X, y), {"return_train_score": True})


def forest_weighted():
    X, y = encoded("spambase", "spam", rows=2500)
    space = {"n_estimators": [40, 80], "max_depth": [5, 15, None], "max_features": ["sqrt", "log2"]}
    return Search(ensemble.RandomForestClassifier(random_state=5), space, (X, y), {"cv": 3}, fit_params=_weights(y))


def forest_sparse_text():
    model = make_pipeline(TfidfVectorizer(min_df=3), ensemble.RandomForestClassifier(random_state=6))
    space = {"randomforestclassifier__n_estimators": [20, 40], "randomforestclassifier__max_depth": [10, 30, None]}
    return Search(model, space, texts("sms_spam", rows=3000), {"cv": 3})


def extra_trees_regression():
    space = {"n_estimators": [25, 50, 100], "min_samples_leaf": [1, 5], "max_depth": [10, None]}
    return Search(
        ensemble.ExtraTreesRegressor(random_state=7), space, encoded("diamonds", "price", rows=2000), {"cv": 3}
    )


def tree_pruned():
    space = {"ccp_alpha": np.geomspace(1e-4, 1e-1, 12), "criterion": ["gini", "entropy"]}
    return Search(
        tree.DecisionTreeClassifier(random_state=0), space, encoded("wine_quality", "quality"), {"cv": SHUFFLED}
    )


def tree_time_series():
    X, y = encoded("beijing_pm25_timeseries", "pm2.5", ["No"])
    space = {"max_depth": [4, 8, 12, 16], "min_samples_leaf": [1, 20, 100]}
    options = {"cv": TimeSeriesSplit(4), "scoring": "neg_mean_absolute_error"}
    return Search(tree.DecisionTreeRegressor(random_state=0), space, (X, y), options)


def tree_half_million_rows():
    data = datasets.make_classification(500_000, 8, n_informative=5, random_state=0)
    return Search(tree.DecisionTreeClassifier(random_state=0), {"max_depth": [3, 6, 9]}, data, {"cv": 3})


def xgboost_random():
    space = {
        "n_estimators": randint(30, 200),
        "max_depth": randint(2, 7),
        "learning_rate": loguniform(0.02, 0.3),
        "subsample": uniform(0.6, 0.4),
    }
    data = encoded("telco_churn", "Churn", ["customerID"])
    return Search(XGBClassifier(random_state=0), space, data, {"cv": 3, "scoring": "neg_log_loss"}, n_iter=12)


def xgboost_many_classes():
    space = {"n_estimators": [25, 50, 100], "max_depth": [2, 4, 8], "learning_rate": [0.1, 0.3]}
    return Search(XGBClassifier(random_state=0), space, datasets.load_wine(return_X_y=True))


def lightgbm_regression():
    space = {"n_estimators": [50, 100, 200], "num_leaves": [15, 63], "subsample": [0.8, 1.0]}
    return Search(
        LGBMRegressor(random_state=0, verbose=-1), space, encoded("diamonds", "price", rows=10_000), {"cv": 3}
    )


def gradient_boosting_regression():
    space = {"n_estimators": [50, 100, 150], "max_depth": [2, 3], "subsample": [0.7, 1.0]}
    return Search(ensemble.GradientBoostingRegressor(random_state=0), space, datasets.load_diabetes(return_X_y=True))


def histogram_boosting_weighted():
    X, y = encoded("adult", "income", rows=6000)
    space = {"max_iter": [30, 60, 120], "max_leaf_nodes": [8, 31]}
    model = ensemble.HistGradientBoostingClassifier(random_state=0)
    return Search(model, space, (X, y), {"cv": 3, "scoring": "average_precision"}, fit_params=_weights(y))


def bagging():
    space = {"n_estimators": [10, 20, 40], "max_samples": [0.5, 1.0]}
    return Search(ensemble.BaggingClassifier(random_state=0), space, datasets.load_breast_cancer(return_X_y=True))


def svm_iris_fifteen_fits():
    return Search(svm.SVC(), {"C": [0.1, 1, 10]}, datasets.load_iris(return_X_y=True))


def svm_digits_after_pca():
    space = {"pca__n_components": [15, 30], "svc__C": [1, 10, 100], "svc__gamma": [1e-4, 1e-3]}
    return Search(make_pipeline(PCA(), svm.SVC()), space, datasets.load_digits(return_X_y=True), {"cv": 3})


def svm_regression():
    space = {"svr__C": [0.3, 3, 30], "svr__epsilon": [0.1, 1], "svr__gamma": ["scale", 0.02]}
    return Search(make_pipeline(StandardScaler(), svm.SVR()), space, encoded("abalone", "rings", rows=1500))


def linear_svm_text():
    space = {
        "tfidfvectorizer__ngram_range": [(1, 1), (1, 2)],
        "tfidfvectorizer__sublinear_tf": [False, True],
        "linearsvc__C": [0.1, 1, 10],
    }
    model = make_pipeline(TfidfVectorizer(), svm.LinearSVC(random_state=0))
    return Search(model, space, texts("sms_spam"), {"scoring": "f1_macro"})


def logistic_many_classes():
    space = {"logisticregression__C": loguniform(1e-3, 1e2)}
    model = make_pipeline(StandardScaler(), linear_model.LogisticRegression(max_iter=300))
    return Search(model, space, datasets.load_digits(return_X_y=True), {"scoring": "neg_log_loss"}, n_iter=12)


def logistic_two_solvers():
    space = {"C": [0.01, 0.1, 1, 10], "solver": ["lbfgs", "liblinear"], "l1_ratio": [0, 1]}
    options = {"cv": RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0), "return_train_score": True}
    return Search(linear_model.LogisticRegression(random_state=0), space, encoded("credit_g", "class"), options)


def elastic_net_wide():
    X, y = table(*AMES)
    space = {"model__alpha": np.geomspace(1e-3, 1, 7), "model__l1_ratio": [0.2, 0.8]}
    model = Pipeline([("pre", preprocessor()), ("model", linear_model.ElasticNet())])
    return Search(model, space, (X, np.log(y)), {"cv": 3, "scoring": "neg_root_mean_squared_error"})


def ridge_selected_groups():
    X, y = table("parkinsons_grouped", "total_UPDRS", ["motor_UPDRS"])
    space = {"selectkbest__k": [3, 6, 12, "all"], "ridge__alpha": np.geomspace(0.01, 1e4, 7)}
    model = make_pipeline(StandardScaler(), SelectKBest(f_regression), linear_model.Ridge())
    return Search(model, space, (X.drop(columns="subject"), y), {"cv": GroupKFold(5)}, groups=X["subject"])


def ridge_half_million_rows():
    data = datasets.make_regression(500_000, 30, noise=20, random_state=0)
    return Search(linear_model.Ridge(), {"alpha": np.geomspace(0.01, 1e4, 7)}, data)


def neighbours_regression_two_scalers():
    space = {
        "scale": [StandardScaler(), MinMaxScaler()],
        "model__n_neighbors": [3, 5, 10, 20, 40],
        "model__weights": ["uniform", "distance"],
    }
    model = Pipeline([("scale", "passthrough"), ("model", neighbors.KNeighborsRegressor())])
    return Search(model, space, encoded("california_housing", "median_house_value", rows=8000))


def neighbours_custom_metric():
    scoring = metrics.make_scorer(metrics.cohen_kappa_score, weights="quadratic")
    data = datasets.load_digits(return_X_y=True)
    return Search(neighbors.KNeighborsClassifier(), {"n_neighbors": range(1, 21)}, data, {"scoring": scoring})


def naive_bayes_gaussian():
    space = {"var_smoothing": np.logspace(-12, 0, 40)}
    return Search(naive_bayes.GaussianNB(), space, encoded("spambase", "spam"), {"scoring": "balanced_accuracy"})


def perceptron_regression():
    space = {
        "mlpregressor__alpha": [1e-4, 1e-2],
        "mlpregressor__learning_rate": ["constant", "adaptive"],
        "mlpregressor__hidden_layer_sizes": [(16,), (32, 16)],
    }
    model = make_pipeline(StandardScaler(), MLPRegressor(max_iter=60, random_state=0))
    return Search(model, space, encoded("abalone", "rings", rows=2000), {"cv": 3})


def several_families():
    space = [
        {"model": [linear_model.LogisticRegression(max_iter=500)], "model__C": [0.1, 1, 10]},
        {"model": [svm.SVC()], "model__C": [0.1, 1, 10]},
        {"model": [ensemble.RandomForestClassifier(random_state=0)], "model__n_estimators": [50, 100]},
    ]
    model = Pipeline([("pre", preprocessor()), ("model", svm.SVC())])
    options = {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"}
    return Search(model, space, table("penguins", "species"), options)


def no_rule_clustering():
    X, _ = datasets.load_digits(return_X_y=True)
    return Search(KMeans(random_state=0), {"n_clusters": [5, 10, 15, 20], "n_init": [1, 3]}, (X, None))
