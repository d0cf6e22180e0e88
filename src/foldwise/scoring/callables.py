"""Whether a user's scoring function could tell shared predictions from a fitted estimator."""

import dis
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType
from typing import Any

from foldwise.scoring.prediction_proxy import RESPONSE_METHODS

_SERVED = frozenset({*RESPONSE_METHODS, "score", "classes_"})


def only_predicts(scorer: Any) -> bool:
    """Whether the code of `scorer(model, ...)` uses `model` only as in `model.predict(...)`.

    Passing the model on, keeping it or asking for its type cannot be noticed as it happens, so this
    reads the bytecode. In doubt the answer is no.
    """
    position = 0
    while not isinstance(scorer, FunctionType):
        if isinstance(scorer, partial):
            scorer, position = scorer.func, position + len(scorer.args)
        elif isinstance(scorer, MethodType):
            scorer, position = scorer.__func__, position + 1
        elif isinstance(call := vars(type(scorer)).get("__call__"), FunctionType):
            scorer, position = call, position + 1
        else:
            return False
    return _only_reads_served_attributes(scorer.__code__, position)


@lru_cache
def _only_reads_served_attributes(code: CodeType, position: int) -> bool:
    if position >= code.co_argcount or (name := code.co_varnames[position]) in code.co_cellvars:
        return False
    if not {"locals", "vars", "eval"}.isdisjoint(code.co_names):
        return False
    for instruction, following in pairwise(dis.get_instructions(code)):
        if "FAST" not in instruction.opname:
            continue
        # Newer Pythons fuse two instructions on local variables into one.
        *others, last = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        is_served = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _SERVED
        if name in others or (name == last and not is_served):
            return False
    return True
