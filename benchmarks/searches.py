"""25 searches, mixed like the 147 calls in public projects that README.md describes."""

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import Pipeline as SamplingPipeline
from lightgbm import LGBMClassifier
from scipy.stats import loguniform, randint
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GroupKFold, StratifiedKFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from tables import Search, encoded, preprocessor, table, texts
from xgboost import XGBClassifier, XGBRegressor

TELCO = ("telco_churn", "Churn", ["customerID"])
TITANIC = ("titanic", "Survived", ["PassengerId", "Name", "Ticket", "Cabin"])


def forest_two_parameters():
    space = {"n_estimators": [50, 100, 200], "max_depth": [None, 10, 20]}
    return Search(RandomForestClassifier(random_state=42), space, encoded("phoneme", "class", rows=3300))


def forest_four_parameters():
    space = {
        "n_estimators": [50, 100, 200],
        "max_depth": [None, 5, 10],
        "min_samples_split": [2, 5, 10],
        "min_samples_leaf": [1, 2],
    }
    return Search(
        RandomForestClassifier(random_state=42), space, datasets.load_breast_cancer(return_X_y=True), {"cv": 3}
    )


def forest_wide_f1():
    space = {
        "n_estimators": [100, 200],
        "max_depth": [10, 20],
        "min_samples_leaf": [1, 4],
        "max_features": ["sqrt", "log2"],
    }
    return Search(RandomForestClassifier(random_state=42), space, encoded(*TELCO), {"cv": 3, "scoring": "f1"})


def forest_in_pipeline():
    model = Pipeline([("pre", preprocessor()), ("model", RandomForestClassifier(random_state=42))])
    space = {
        "model__n_estimators": [10, 25, 50, 100],
        "model__max_depth": [2, 3, 5, 10],
        "model__min_samples_leaf": [5, 20],
    }
    return Search(model, space, table(*TITANIC), {"cv": 4, "scoring": "accuracy"})


def forest_unseeded_random():
    space = {
        "n_estimators": randint(50, 300),
        "max_depth": [None, 10, 20, 30],
        "min_samples_split": randint(2, 15),
        "min_samples_leaf": randint(1, 8),
        "criterion": ["gini", "entropy"],
        "bootstrap": [True, False],
    }
    return Search(RandomForestClassifier(), space, encoded("credit_g", "class"), n_iter=12, seeded=False)


def forest_unseeded_regression():
    space = {"n_estimators": [20, 50, 100], "max_depth": [5, 10, None], "max_features": ["sqrt", 1.0]}
    return Search(RandomForestRegressor(), space, encoded("abalone", "rings"), {"cv": 3}, seeded=False)


def forest_real_target():
    X, y = encoded("california_housing", "median_house_value", rows=3000)
    space = {"n_estimators": [30, 60, 90], "max_depth": [8, 16, None], "min_samples_split": [2, 10]}
    return Search(
        RandomForestRegressor(max_features=4, random_state=42),
        space,
        (X, np.log(y)),
        {"cv": 3, "scoring": "neg_root_mean_squared_error"},
    )


def xgboost_two_metrics():
    space = {"n_estimators": [100, 200, 500], "max_depth": [3, 6], "learning_rate": [0.01, 0.1]}
    return Search(
        XGBRegressor(random_state=1),
        space,
        encoded("abalone", "rings"),
        {"scoring": ["r2", "neg_root_mean_squared_error"], "refit": "r2"},
    )


def xgboost_after_sampler():
    model = SamplingPipeline(
        [("pre", preprocessor()), ("smote", SMOTE(random_state=0)), ("model", XGBClassifier(random_state=42))]
    )
    space = {
        "model__n_estimators": [100, 200, 300],
        "model__max_depth": [3, 5, 7],
        "model__learning_rate": [0.01, 0.05, 0.1],
        "model__subsample": [0.7, 1.0],
    }
    return Search(model, space, table(*TITANIC), {"scoring": "recall"}, n_iter=20)


def lightgbm():
    space = {"learning_rate": [0.01, 0.1], "n_estimators": [100, 200, 500], "max_depth": [2, 8, 35]}
    return Search(LGBMClassifier(random_state=0, verbose=-1), space, encoded("credit_g", "class"))


def svm_log_grid():
    space = {"svc__C": np.logspace(-2, 3, 6), "svc__gamma": np.logspace(-4, 1, 6)}
    return Search(make_pipeline(StandardScaler(), SVC()), space, datasets.load_breast_cancer(return_X_y=True))


def svm_three_kernels():
    space = {"C": (0.1, 1, 10), "kernel": ("linear", "rbf", "poly"), "gamma": (0.1, 1, "scale", "auto")}
    return Search(SVC(), space, datasets.load_wine(return_X_y=True))


def svm_random():
    space = {"svc__C": loguniform(0.1, 100), "svc__gamma": loguniform(1e-3, 0.1)}
    return Search(make_pipeline(StandardScaler(), SVC()), space, encoded("spambase", "spam", rows=2000), n_iter=15)


def logistic():
    model = Pipeline([("pre", preprocessor()), ("model", LogisticRegression(max_iter=1000))])
    space = {
        "pre__num__simpleimputer__strategy": ["mean", "median"],
        "model__C": [0.01, 0.1, 1, 10, 100],
        "model__class_weight": [None, "balanced"],
    }
    return Search(model, space, table(*TELCO), {"scoring": "roc_auc"})


def tree():
    space = {"max_depth": [2, 4, 6, 8, 10, 12], "min_samples_split": [2, 3, 4], "min_samples_leaf": [1, 2]}
    return Search(DecisionTreeClassifier(random_state=0), space, encoded("spambase", "spam", rows=3200))


def gradient_boosting():
    space = {"n_estimators": [50, 100, 200], "max_depth": [2, 4], "learning_rate": [0.05, 0.2]}
    return Search(GradientBoostingClassifier(random_state=0), space, encoded("credit_g", "class"), {"cv": 3})


def histogram_boosting_groups():
    X, y = table("parkinsons_grouped", "total_UPDRS", ["motor_UPDRS"])
    space = {"max_iter": [50, 100, 200], "learning_rate": [0.05, 0.2], "max_depth": [3, 7]}
    return Search(
        HistGradientBoostingRegressor(random_state=42),
        space,
        (X.drop(columns="subject"), y),
        {"cv": GroupKFold(3), "scoring": "neg_mean_absolute_error"},
        groups=X["subject"],
    )


def adaboost():
    space = {"n_estimators": [50, 100, 250], "learning_rate": [1, 0.5, 0.1]}
    return Search(AdaBoostClassifier(random_state=0), space, encoded("wine_quality", "quality", rows=1600), {"cv": 3})


def neighbours():
    space = {"model__n_neighbors": range(3, 26, 2), "model__weights": ["uniform", "distance"], "model__p": [1, 2]}
    return Search(
        Pipeline([("scale", StandardScaler()), ("model", KNeighborsClassifier())]),
        space,
        encoded("phoneme", "class"),
        {"cv": StratifiedKFold(5, shuffle=True, random_state=0), "scoring": "f1_weighted"},
    )


def ridge_polynomial():
    space = {"polynomialfeatures__degree": [1, 2, 3], "ridge__alpha": [0.001, 0.01, 0.1, 1, 10, 100]}
    return Search(make_pipeline(StandardScaler(), PolynomialFeatures(), Ridge()), space, encoded("abalone", "rings"))


def naive_bayes_text():
    space = {
        "countvectorizer__min_df": [1, 2, 4],
        "countvectorizer__ngram_range": [(1, 1), (1, 2)],
        "multinomialnb__alpha": [0.01, 0.1, 1],
    }
    return Search(make_pipeline(CountVectorizer(), MultinomialNB()), space, texts("sms_spam"))


def sgd_text():
    space = {
        "tfidfvectorizer__max_df": [0.5, 1.0],
        "sgdclassifier__alpha": [1e-5, 1e-4, 1e-3],
        "sgdclassifier__penalty": ["l2", "elasticnet"],
    }
    return Search(
        make_pipeline(TfidfVectorizer(), SGDClassifier(random_state=0)),
        space,
        texts("movie_reviews", rows=500),
        {"cv": 3},
    )


def perceptron_layers():
    space = {
        "mlpclassifier__hidden_layer_sizes": [(10,), (50,)],
        "mlpclassifier__activation": ["tanh", "relu"],
        "mlpclassifier__max_iter": [100, 200],
    }
    return Search(
        make_pipeline(StandardScaler(), MLPClassifier(random_state=0)), space, encoded("credit_g", "class"), {"cv": 3}
    )


def discriminant_after_pca():
    space = {"pca__n_components": [5, 10, 20, 40], "lineardiscriminantanalysis__shrinkage": [0.01, 0.1, 0.5]}
    return Search(
        make_pipeline(PCA(), LinearDiscriminantAnalysis(solver="lsqr")), space, datasets.load_digits(return_X_y=True)
    )


def density_unsupervised():
    X, _ = table("california_housing", "median_house_value", rows=2000)
    return Search(KernelDensity(), {"bandwidth": np.logspace(-1, 1, 20)}, (X[["latitude", "longitude"]], None))
