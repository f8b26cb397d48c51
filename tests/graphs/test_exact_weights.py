import numpy as np
import pytest

from isampler.errors import InputError
from isampler.graphs.exact_weights import format_scaled_total, to_scaled_integers


@pytest.mark.parametrize(
    ("weights", "expected", "expected_places"),
    [
        ([0.1, 0.2, 0.3, 0.1], [1, 2, 3, 1], 1),
        ([100.0, 0.0, 3.0], [100, 0, 3], 0),
        ([1e-7, 2.5], [1, 25_000_000], 7),
        ([2**53 + 1, 1], [2**53 + 1, 1], 0),
        ([], [], 0),
    ],
)
def test_weights_are_scaled_by_the_smallest_power_of_ten(weights, expected, expected_places):
    integers, decimal_places = to_scaled_integers(np.array(weights))
    assert (integers.tolist(), integers.dtype, decimal_places) == (expected, np.int64, expected_places)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1 / 3, 1000.0], "16 decimal places.*round them"),
        ([1e18] * 5, "scale them down"),
        ([np.inf], "finite"),
    ],
)
def test_unrepresentable_weights_are_rejected(weights, message):
    with pytest.raises(InputError, match=message):
        to_scaled_integers(np.array(weights))


@pytest.mark.parametrize(
    ("total", "decimal_places", "expected"),
    [(0, 0, "0"), (0, 2, "0"), (100, 0, "100"), (1000, 1, "100"), (5, 3, "0.005"), (-1250, 3, "-1.25")],
)
def test_total_is_formatted_as_its_exact_decimal(total, decimal_places, expected):
    assert format_scaled_total(total, decimal_places) == expected
