"""Save a model with skops, and load it against our own list of types, never the file's."""

import json
import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import Pipeline

from foldwise.cli.messages import UserError, listed, option, warn
from foldwise.cli.models.search_spec import PREPARE, SearchSpec
from foldwise.cli.runs.cleaning_steps import CLEANING_STEPS, on_typed_columns
from foldwise.cli.runs.folder import RunFolder, read_rows, replacing

_LIBRARIES = ("scikit-learn", "skrub", "skops", "numpy", "scipy", "pandas")
# What fitted models hold beyond scikit-learn's estimators, which skops trusts by itself.
# A file can call whatever is listed with arguments of its own, so list nothing that calls or looks up other things.
_TRUSTED_BY_MODULE = {
    "collections": ("OrderedDict",),
    "functools": ("partial",),
    "numpy": ("dtype",),
    "sklearn._loss.loss": ("HalfTweedieLoss", "HalfTweedieLossIdentity"),
    "sklearn.calibration": ("_CalibratedClassifier", "_SigmoidCalibration"),
    "sklearn.ensemble._hist_gradient_boosting.predictor": ("TreePredictor",),
    "sklearn.gaussian_process._gpc": ("_BinaryGaussianProcessClassifierLaplace",),
    "sklearn.gaussian_process.kernels": ("ConstantKernel", "Product", "RBF"),
    "sklearn.metrics._dist_metrics": (
        "ChebyshevDistance64",
        "EuclideanDistance64",
        "ManhattanDistance64",
        "MinkowskiDistance64",
    ),
    "sklearn.neighbors._ball_tree": ("BallTree",),
    "sklearn.neighbors._kd_tree": ("KDTree",),
    "sklearn.neural_network._stochastic_optimizers": ("AdamOptimizer", "SGDOptimizer"),
    "sklearn.tree._tree": ("Tree",),
    "sklearn.utils._bunch": ("Bunch",),
    "sklearn.utils.validation": ("check_array",),
    "skrub._datetime_encoder": ("DatetimeEncoder", "_CircularEncoder"),
    "skrub._string_encoder": ("StringEncoder",),
    "skrub._to_str": ("ToStr",),
    "lightgbm.basic": ("Booster",),
    "lightgbm.sklearn": ("LGBMClassifier", "LGBMRegressor"),
    "xgboost.core": ("Booster",),
    "xgboost.sklearn": ("XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor"),
}
TRUSTED = frozenset(f"{module}.{name}" for module, names in _TRUSTED_BY_MODULE.items() for name in names)
_TRUSTED_PACKAGES = ("sklearn", "xgboost", "lightgbm")


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def save_model(model: Pipeline, path: Path) -> None:
    from skops import io

    _use_python_integers(model)
    try:
        content = io.dumps(model, compression=ZIP_DEFLATED, compresslevel=1)
    except (TypeError, ValueError, RecursionError) as error:
        warn(f"skops cannot save this model ({error}), so `assess` and `predict` will fit it again from the record.")
        return
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def _use_python_integers(model: Pipeline) -> None:
    """skops writes each NumPy integer as a file of its own, and a vocabulary has one for every word."""
    for encoder in model[PREPARE].named_transformers_.values():
        vectorizer = getattr(encoder, "vectorizer_", encoder)
        if hasattr(vectorizer, "vocabulary_"):
            vectorizer.vocabulary_ = {term: int(index) for term, index in vectorizer.vocabulary_.items()}


def load_model(folder: RunFolder, record: Mapping[str, Any], trust: Sequence[str]) -> Pipeline:
    """Give the run's model for typed columns. If the installed libraries cannot load it, fit it from the record."""
    if "winner" not in record:
        raise UserError(f"The search in {folder.path} has not finished. Run the same `foldwise tune` to resume it.")
    model = _load(folder, record, trust)
    if any(folder.read_record().get(part) != record[part] for part in ("design", "winner")):
        raise UserError(f"Another `foldwise tune` has just changed the search in {folder.path}. Try again.")
    return model


def _load(folder: RunFolder, record: Mapping[str, Any], trust: Sequence[str]) -> Pipeline:
    from skops import io

    try:
        content = _without_cleaning(folder.model)
        with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
            return on_typed_columns(io.loads(content, trusted=[*TRUSTED, *trust]))
    except io.exceptions.UntrustedTypesFoundException as error:
        if record["versions"] == library_versions():
            unknown = set(io.get_untrusted_types(data=content)) - TRUSTED - set(trust)
            raise _untrusted(folder.model, sorted(unknown)) from error
        reason = "it comes from other library versions"
    except Exception as error:  # A file from other versions can fail in any way.
        reason = type(error).__name__
    return _refit(folder, record, trust, reason)


def _without_cleaning(path: Path) -> bytes:
    """A skops file less its cleaning steps. Typed columns need none, and `map` and the like must not be trusted."""
    names = [json.dumps(name) for name in CLEANING_STEPS]

    def is_cleaning(node: dict[str, Any]) -> bool:
        return node["__loader__"] == "TupleNode" and any(part.get("content") in names for part in node["content"][:1])

    def pruned(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("__loader__") == "ListNode":
            node["content"] = [item for item in node["content"] if not is_cleaning(item)]
        return node

    with ZipFile(path) as saved, ZipFile(content := BytesIO(), "w") as rest:
        for name in saved.namelist():
            part = saved.read(name)
            rest.writestr(name, json.dumps(json.loads(part, object_hook=pruned)) if name == "schema.json" else part)
    return content.getvalue()


def _refit(folder: RunFolder, record: Mapping[str, Any], trust: Sequence[str], reason: str) -> Pipeline:
    spec, winner = trusted_spec(folder, record, trust), record["winner"]
    _check_estimators(folder, winner["settings"], trust)
    model_spec = next(model for model in spec.models if model.name == winner["model"])
    warn(f"Cannot load {folder.model} ({reason}), so the model is fitted again from the record.")
    rows = read_rows(folder.development)
    return spec.pipeline(model_spec, winner["settings"]).fit(rows.X, spec.target.encode(rows.y))


def trusted_spec(folder: RunFolder, record: Mapping[str, Any], trust: Sequence[str]) -> SearchSpec:
    """Give a record's search, once the classes that building it would import are known to be trusted."""
    _check_estimators(folder, record["design"]["recipes"], trust)
    return SearchSpec.from_json(record["design"])


def _check_estimators(folder: RunFolder, described: Any, trust: Sequence[str]) -> None:
    named = set(_estimators_in(described)) - set(trust)
    if unknown := sorted(name for name in named if name.partition(".")[0] not in _TRUSTED_PACKAGES):
        raise _untrusted(folder.record, unknown)


def _estimators_in(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        own = [value["estimator"]] if isinstance(value.get("estimator"), str) else []
        return own + _estimators_in(list(value.values()))
    return [name for item in value for name in _estimators_in(item)] if isinstance(value, list) else []


def _untrusted(path: Path, types: Sequence[str]) -> UserError:
    options = " ".join(option("trust", name) for name in types)
    return UserError(
        f"{path} holds types that foldwise does not trust, since loading them could run any code: {listed(types)}. "
        f"If they are your own, give {options}."
    )
