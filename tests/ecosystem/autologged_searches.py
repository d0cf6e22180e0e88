"""Prints, as JSON, what MLflow logs of some searches. It patches scikit-learn, so it runs in a process of its own."""

import json

import mlflow
from sklearn import metrics, model_selection
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge

X, y = load_iris(return_X_y=True)
GRID = {"alpha": [0.1, 1, 10]}
OPTIONS = {"log_models": False, "silent": True}
_seen = set()


def new_runs():
    runs = [run for run in mlflow.search_runs(output_format="list") if run.info.run_id not in _seen]
    _seen.update(run.info.run_id for run in runs)
    return [
        {
            "is_child": "mlflow.parentRunId" in run.data.tags,
            "params": run.data.params,
            "metrics": {name: value for name, value in run.data.metrics.items() if not name.endswith("_time")},
            "files": [file.path for file in mlflow.MlflowClient().list_artifacts(run.info.run_id)],
        }
        for run in runs
    ]


def main():
    mlflow.sklearn.autolog(**OPTIONS)
    model_selection.GridSearchCV(Ridge(), GRID).fit(X, y)
    seen = {"theirs": new_runs()}

    from foldwise import GridSearchCV, RandomizedSearchCV, cross_val_score, nested_cv, patch
    from foldwise.compat.scorers import scorer_spec
    from foldwise.scoring.metrics import quick_version

    search = GridSearchCV(Ridge(), GRID, store="store.db").fit(X, y)
    seen |= {"ours": new_runs(), "work": search.record_["work"]}
    scorers = metrics.get_scorer("r2"), metrics.make_scorer(metrics.r2_score)
    seen["is quick"] = [quick_version(scorer_spec(scorer).metric, {}) is not None for scorer in scorers]

    search.plan(X, y).estimate()
    search.cross_val_predict(X, y)
    search.assess(X + 0.01, y, train=(X, y), n_resamples=200)
    nested_cv(GridSearchCV(Ridge(), GRID, cv=2), X, y, cv=2)
    cross_val_score(Ridge(), X, y, cv=2)
    seen["auxiliary"] = new_runs()

    mlflow.sklearn.autolog(max_tuning_runs=1, **OPTIONS)
    patch()
    RandomizedSearchCV(Ridge(), GRID, n_iter=2).fit(X, y)
    seen["enabled again"] = new_runs()

    mlflow.sklearn.autolog(max_tuning_runs=1, **OPTIONS)
    model_selection.GridSearchCV(Ridge(), GRID).fit(X, y)
    seen["enabled under the patch"] = new_runs()

    mlflow.sklearn.autolog(disable=True)
    search.fit(X, y)
    seen |= {"disabled": new_runs(), "resumed work": search.record_["work"]}
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
