"""The model as it is saved, and its loading against our own list of types, never the file's.

It is library steps alone, from a table as pandas reads it to the target's own labels. The search and `predict` give
the winning pipeline typed columns. The steps put in front of it here make the same columns out of pandas' ones, and
raise on a cell for which they cannot.
"""

import json
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, LabelEncoder

from foldwise.cli.data.target import Target
from foldwise.cli.messages import UserError, listed, option, warn
from foldwise.cli.models.search_spec import MODEL, PREPARE, SearchSpec
from foldwise.cli.options import DecimalMark, FileOptions
from foldwise.cli.runs.folder import RunFolder, read_rows, replacing
from foldwise.cli.tables.columns import MISSING, NO_VALUE, PANDAS_MISSING, ColumnKind, ColumnSpec, marker_values
from foldwise.cli.tables.notations import (
    CleaningStep,
    category_steps,
    date_steps,
    each,
    substitute,
    survive_parsing,
    unit_pattern,
)

_READ, _NAME, _LABEL = "clean cells", "name columns", "label"
_SHAPE = "newshape" if np.__version__.startswith("2.0.") else "shape"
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


def with_cleaning(
    winner: Pipeline, spec: SearchSpec, file_options: FileOptions, headers: Mapping[str, str], X: pd.DataFrame
) -> Pipeline:
    """Put the cleaning around a fitted pipeline. `headers` gives each column's name as pandas reads it."""
    numbers = defaultdict(list)
    for column in (column for column in spec.columns if column.kind is ColumnKind.NUMBER):
        # Where the decimal mark is a comma, pandas takes 1.234 for a fraction.
        is_whole = column.notation == DecimalMark.COMMA and bool((X[column.name].dropna() % 1 == 0).all())
        numbers[is_whole, column.unit].append(column.name)
    branches = [
        *((names, _number_steps(file_options, *notation)) for notation, names in numbers.items()),
        *(
            ([column.name], _text_steps(column, file_options))
            for column in spec.columns
            if column.kind is not ColumnKind.NUMBER
        ),
    ]
    read = ColumnTransformer(
        [
            (f"cells_{number}", _on_cells(steps, len(names)), [headers[name] for name in names])
            for number, (names, steps) in enumerate(branches)
        ]
    )
    read.set_output(transform="default").fit(pd.DataFrame([[""] * X.shape[1]], columns=[headers[name] for name in X]))
    order = [name for names, _ in branches for name in names]
    name = FunctionTransformer(partial(pd.DataFrame, columns=order, dtype=object))
    for branch, encoder in winner[PREPARE].named_transformers_.items():
        if branch.startswith("date_") and _READ not in encoder.named_steps:
            encoder.steps.insert(0, (_READ, FunctionTransformer(partial(pd.to_datetime, format="mixed", utc=True))))
    return Pipeline([(_READ, read), (_NAME, name), winner.steps[0], _labelled(winner, spec.target, X)])


def _on_typed_columns(saved: Pipeline) -> Pipeline:
    """Take the pipeline that was searched out of a saved model."""
    model = saved[_LABEL].estimators_[0] if _LABEL in saved.named_steps else saved[MODEL]
    return Pipeline([(PREPARE, saved[PREPARE]), (MODEL, model)])


def _on_cells(steps: Sequence[CleaningStep], n_columns: int) -> Pipeline:
    as_array = partial(np.asarray, dtype=object)
    by_row = [list, as_array, partial(np.reshape, **{_SHAPE: (-1, n_columns)})]
    every_step = [as_array, np.ravel, *steps, *by_row]
    return Pipeline([(f"step_{number}", FunctionTransformer(step)) for number, step in enumerate(every_step)])


def _number_steps(file_options: FileOptions, whole: bool, unit: str | None) -> list[CleaningStep]:
    refuse_fractions = [substitute(r".*\.\d*[1-9].*", r"\g<0> (the point separates thousands)")] if whole else []
    strip_unit = [substitute(unit_pattern(unit), "")] if unit else []
    return [each(str), *strip_unit, _blank(file_options, [*MISSING, *NO_VALUE], "nan"), *refuse_fractions, each(float)]


def _text_steps(column: ColumnSpec, file_options: FileOptions) -> list[CleaningStep]:
    # Where pandas' reading loses a difference, `normalize` is left to raise on every cell that is not text.
    is_lossy = set(file_options.not_missing) & set(PANDAS_MISSING) or not survive_parsing(column.categories)
    steps = [] if is_lossy and column.kind is not ColumnKind.DATE else [each(str)]
    steps += [each(unicodedata.normalize, "NFC"), substitute(r'(?s)^ +"(.*)"$', r"\1"), substitute(r"^\s+|\s+$", "")]
    if column.kind is ColumnKind.DATE:
        return [*steps, _blank(file_options, [*MISSING, *NO_VALUE], ""), *date_steps(column.notation)]
    steps.append(_blank(file_options, MISSING, ""))
    return steps + category_steps(column.categories) if column.kind is ColumnKind.CATEGORY else steps


def _blank(file_options: FileOptions, markers: Sequence[str], replacement: str) -> CleaningStep:
    """Replace the marks of a missing value, also those that pandas has read as numbers."""
    own = [marker.strip() for marker in file_options.missing]
    values = [str(value).rstrip("0") for value in marker_values(own)]
    spellings = "".join(rf"|{re.escape(value)}0*|{re.escape(value.rstrip('.'))}" for value in values)
    kept = "".join(rf"(?!\s*{re.escape(text)}\s*$)" for text in file_options.not_missing)
    return substitute(
        rf"^{kept}\s*(?:(?i:{_any_of([*markers, *own])})|{_any_of(PANDAS_MISSING)}{spellings})\s*\Z", replacement
    )


def _any_of(texts: Sequence[str]) -> str:
    return "|".join(map(re.escape, texts))


def _labelled(winner: Pipeline, target: Target, X: pd.DataFrame) -> tuple[str, Any]:
    """Give the last step. A `VotingClassifier` of one model is scikit-learn's only way to rename its classes."""
    model = winner[MODEL]
    if all(repr(value) == repr(known) for value, known in zip(target.values, target.classes, strict=True)):
        return MODEL, model
    follows_probabilities = hasattr(model, "predict_proba") and np.array_equal(
        model.classes_[winner.predict_proba(X).argmax(axis=1)], winner.predict(X)
    )
    vote = VotingClassifier([(MODEL, model)], voting="soft" if follows_probabilities else "hard")
    vote.estimators_, vote.le_ = [model], LabelEncoder()
    vote.classes_ = vote.le_.classes_ = np.asarray(target.values)
    return _LABEL, vote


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
            return _on_typed_columns(io.loads(content, trusted=[*TRUSTED, *trust]))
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
    names = [json.dumps(name) for name in (_READ, _NAME)]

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
