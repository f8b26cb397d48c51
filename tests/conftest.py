import pytest
from hypothesis import settings

from isampler.jit.backends import Backend

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def backend():
    return Backend(3)


@pytest.fixture
def color_small_graphs(monkeypatch):
    """Sweep every graph by color classes, as large graphs are swept."""
    monkeypatch.setattr("isampler.mcmc.kernels.coloring.MIN_PARALLEL_VERTEX_COUNT", 1)
    monkeypatch.setattr("isampler.methods.ais.vertex_classes.MIN_MEAN_SEGMENT_SIZE", 0.01)


@pytest.fixture(autouse=True, scope="session")
def disable_precompilation():
    """With an empty kernel cache, its background thread would run code that a test has patched."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("isampler.planner.selection.PRECOMPILED_METHOD_COUNT", 0)
        yield
