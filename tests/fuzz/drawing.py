"""Seeded examples for every fuzz test.

FOLDWISE_FUZZ=5000 runs about that many fresh examples in place of the quick seeded slice. They go in batches, so that
a failure ends only its own batch. A failure shows the generator from which its example can be drawn again.
"""

import os
import zlib
from inspect import Parameter, signature

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

LONG_RUN = int(os.environ.get("FOLDWISE_FUZZ", 0))
EXAMPLES_IN_ALL_TESTS = 135  # in the quick slice, roughly
LONG_BATCH_FACTOR = 4
BATCHES = range(max(1, round(LONG_RUN / (EXAMPLES_IN_ALL_TESTS * LONG_BATCH_FACTOR))))


def fuzz(examples):
    """Run a test that many times in each batch, each time with another generator as its argument `rng`."""

    def decorate(test):
        @pytest.mark.parametrize("batch", BATCHES)
        def run(request, batch, **arguments):
            @settings(
                max_examples=examples * (LONG_BATCH_FACTOR if LONG_RUN else 1),
                derandomize=not LONG_RUN,
                deadline=None,
                database=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(seed=st.integers(0, 2**32))
            def example(seed):
                entropy = [seed, zlib.crc32(request.node.name.encode())]
                note(f"rng = np.random.default_rng({entropy})")
                test(rng=np.random.default_rng(entropy), **arguments)

            example()

        # pytest reads the signature to find fixtures and parameters.
        names = [name for name in signature(test).parameters if name != "rng"] + ["request", "batch"]
        run.__signature__ = signature(run).replace(
            parameters=[Parameter(name, Parameter.KEYWORD_ONLY) for name in names]
        )
        return run

    return decorate


def pick(rng, options):
    return options[rng.integers(len(options))]


def mostly(rng, usual, unusual):
    """One of the usual options, or, one time in four, of the unusual ones."""
    return pick(rng, unusual if rng.random() < 0.25 else usual)
