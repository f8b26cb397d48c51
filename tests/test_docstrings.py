"""Every public name has an example that runs, and every parameter is documented."""

import doctest
import inspect
import re

import pytest

import isampler

NAMES = [name for name in isampler.__all__ if name != "compile_listeners"]  # a list has no docstring


@pytest.mark.parametrize("name", NAMES)
def test_examples_run(name):
    tests = doctest.DocTestFinder().find(getattr(isampler, name), name, globs={"isampler": isampler})
    results = [doctest.DocTestRunner().run(test) for test in tests]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("name", NAMES)
def test_parameters_are_documented(name):
    target = getattr(isampler, name)
    if inspect.isfunction(target) or name in ("Collection", "Sampler", "SampleWriter"):
        documented = re.findall(r"\w+", " ".join(re.findall(r"^([\w*, ]+) : ", target.__doc__, re.MULTILINE)))
        assert set(inspect.signature(target).parameters) <= set(documented) - {"options"}
    else:
        assert inspect.isclass(target) and target.__doc__
