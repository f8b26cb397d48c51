import math
import re

import numpy as np
import pytest

from isampler.errors import InputError
from isampler.runtime.validation import validate_choice, validate_fraction, validate_integer

NON_NUMBERS = [None, "1", True, np.True_, [1], np.array([1, 2]), 1j, math.nan, np.float64("nan")]


@pytest.mark.parametrize("value", [1, 1e6, np.int32(7), np.uint64(7), np.float32(3), 2**62])
def test_integer_is_returned_as_int(value):
    result = validate_integer("samples", value, 1)
    assert type(result) is int and result == value


@pytest.mark.parametrize("value", [*NON_NUMBERS, 0, 1.5, math.inf, -math.inf, 2**62 + 1])
def test_invalid_integer_is_rejected(value):
    with pytest.raises(InputError, match=re.escape("`samples` must be an integer in [1, 2**62], got ")):
        validate_integer("samples", value, 1)


@pytest.mark.parametrize("value", [*NON_NUMBERS, 0, 1, -0.5, math.inf])
def test_invalid_fraction_is_rejected(value):
    with pytest.raises(InputError, match="`eps` must be a number strictly between 0 and 1, got "):
        validate_fraction("eps", value)


@pytest.mark.parametrize("value", [*NON_NUMBERS, "c"])
def test_invalid_choice_is_rejected(value):
    with pytest.raises(InputError, match="`chain` must be one of a, b, got "):
        validate_choice("chain", value, {"a": 1, "b": 2})


@pytest.mark.parametrize(
    ("value", "expected"),
    [(np.float64(-1.5), "-1.5"), ("`x`", r"'\x60x\x60'"), (1 << 20_000, "an integer of 20,001 bits")],
    ids=["numpy", "backticks", "huge"],
)
def test_message_gives_the_value(value, expected):
    with pytest.raises(InputError, match=f"got {re.escape(expected)}$"):
        validate_integer("steps", value)
