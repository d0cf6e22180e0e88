"""The decorators of `kernels.jit`, tuned for short loops.

Most nodes hold a handful of rows. An unrolled loop has a head, a body and a tail to mispredict there, and
takes longer to compile, so these ask LLVM for small code.
"""

from typing import Any

from numba.core.compiler import Compiler
from numba.extending import register_jitable

from foldwise.jit.decorators import STEP_OPTIONS, Function, jit


class _ForSize(Compiler):
    def define_pipelines(self) -> Any:
        # A numba without this hook would only make larger code.
        self.state.targetctx.apply_target_attributes = lambda function, *_: function.attributes.add("optsize")
        return super().define_pipelines()


def entry(function: Function) -> Function:
    return jit(function, pipeline_class=_ForSize)


def step(function: Function) -> Function:
    """Registered, not compiled, so that it is not compiled again for each constant that it is called with."""
    return register_jitable(pipeline_class=_ForSize, **STEP_OPTIONS)(function)
