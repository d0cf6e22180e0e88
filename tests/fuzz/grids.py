"""Random estimators and grids, drawn from the families."""

import numpy as np
from fuzz import families
from fuzz.drawing import pick
from imblearn.pipeline import Pipeline as SamplingPipeline
from sklearn.base import clone
from sklearn.pipeline import Pipeline

SCALAR_TYPES = {
    bool: [np.bool_, int],
    int: [np.int64, np.int32, np.int8, np.uint8, float, bool],
    float: [np.float64, np.float32, np.float32, np.float16],
    str: [np.str_],
}


def as_other_type(rng, value):
    """Much the same value, as a NumPy scalar or as another kind of number."""
    if type(value) not in SCALAR_TYPES:
        return value
    scalar_type = pick(rng, SCALAR_TYPES[type(value)])
    return value if scalar_type in (np.int8, np.uint8) and not 0 <= value < 128 else scalar_type(value)


def draw_step(rng, family, n_searched, prefix=""):
    """An estimator with some settings fixed, and a grid over others."""
    estimator, values = clone(family[0]), family[1]
    if rng.random() < 0.3:
        values = {
            name: [as_other_type(rng, value) if rng.random() < 0.6 else value for value in options]
            for name, options in values.items()
        }
    names = rng.permutation(list(values)).tolist()
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=pick(rng, [0, 1, np.int64(2), np.random.RandomState(3)]))
    for fixed in names[n_searched : n_searched + rng.integers(3)]:
        estimator.set_params(**{fixed: pick(rng, values[fixed][:-1])})
    chosen = {name: rng.permutation(len(values[name]))[: pick(rng, [2, 2, 3])] for name in names[:n_searched]}
    return estimator, {prefix + name: [values[name][at] for at in places] for name, places in chosen.items()}


def draw_model(rng, family, leading):
    """The family's estimator, alone or as the step "model" after one of each leading family, and a grid."""
    if not leading:
        return draw_step(rng, family, pick(rng, [1, 2, 3]))
    steps, grid = [], {}
    for position, each in enumerate([*leading, family]):
        name = "model" if each is family else f"step{position}"
        step, values = draw_step(rng, each, 2 if each is family else rng.integers(2), prefix=f"{name}__")
        steps.append((name, step))
        grid |= values
    return (SamplingPipeline if any(each is families.SAMPLER for each in leading) else Pipeline)(steps), grid
