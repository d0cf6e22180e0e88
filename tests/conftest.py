import os

import pytest

# Test data is tiny, and tests run side by side: more threads only get in each other's way.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture(autouse=True)
def rules_serve_patched_classes(monkeypatch):
    """Tests count fits by wrapping estimators' methods, which would otherwise turn their rules off."""
    monkeypatch.setattr("foldwise.rules.registry.is_patch", lambda _: False)
