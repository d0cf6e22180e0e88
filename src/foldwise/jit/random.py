"""The libraries' random generators."""

import numpy as np

from foldwise.jit.decorators import compact_step

RAND_R_MAX = 2**31 - 1


@compact_step
def our_rand_r(state: np.ndarray) -> int:
    """Marsaglia's 32-bit xorshift less its top bit, as in sklearn/utils/_random.pxd. `state[0]` must not be zero."""
    bits = state[0]
    bits ^= (bits << 13) & 0xFFFFFFFF
    bits ^= bits >> 17
    bits ^= (bits << 5) & 0xFFFFFFFF
    state[0] = bits
    return bits & RAND_R_MAX
