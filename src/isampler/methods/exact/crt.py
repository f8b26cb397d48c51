"""Integers and polynomials from their residues, by the Chinese remainder theorem and interpolation."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, islice

import numpy as np

from isampler.arrays import Array
from isampler.jit.modular import MODULUS_BITS
from isampler.methods.exact.engine import Engine
from isampler.methods.exact.kernels.arithmetic import interpolate_polynomial, subtract_polynomial
from isampler.methods.exact.semirings.residues import Residues
from isampler.runtime.context import ExecutionContext

WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23)  # they detect every composite below 3.8e18 (Jiang and Deng)
PRIME_BITS = MODULUS_BITS - 0.01  # a lower bound on log2 of every prime that is used


def _is_prime(number: int) -> bool:
    """The Miller-Rabin test, which is deterministic with these WITNESSES."""
    zero_count = ((number - 1) & (1 - number)).bit_length() - 1
    return math.gcd(number, math.prod(WITNESSES)) == 1 and all(
        (power := pow(witness, number >> zero_count, number)) == 1
        or any(pow(power, 1 << shift, number) == number - 1 for shift in range(zero_count))
        for witness in WITNESSES
    )


def reconstruct_count(engine: Engine, bits: float, context: ExecutionContext) -> int:
    """Return Z at the query's integer weights, given that it is in [0, 2 ** `bits`]."""
    weights, count, modulus = engine.query.get_integer_weights(-1)[:, None], np.zeros(1, object), 1
    for prime, row in _iter_residues(engine, lambda _: weights, [1] * (int(bits / PRIME_BITS) + 1), context):
        count, modulus = _lift_residues(count, modulus, row, prime), modulus * prime
    return count[0]


def reconstruct_polynomial(engine: Engine, bits: Array, context: ExecutionContext) -> list[int]:
    """Return the coefficients of Z(x), given that number i is in [0, 2 ** `bits[i]`]. Guards weigh -1.

    The first primes determine the short coefficients, so each later prime needs fewer points.
    """
    is_guard = engine.query.guard_mask[:, None] if engine.query.model.maximal else np.zeros((1, 1), bool)
    last_primes = bits.clip(0) // PRIME_BITS
    spans = [np.flatnonzero(last_primes >= i)[[0, -1]].tolist() for i in range(int(last_primes.max()) + 1)]
    point_counts = [last + 1 - first for first, last in spans]
    residues = _iter_residues(engine, lambda points: np.where(is_guard, -1, points), point_counts, context)
    counts, modulus = np.zeros(len(bits), object), 1
    for (prime, row), (first, last) in zip(residues, spans, strict=True):
        resolved, span = (counts % prime).astype(np.float64), slice(first, last + 1)
        resolved[span] = 0
        scales = np.array([pow(point, -first, prime) for point in range(1, len(row) + 1)], np.float64)
        subtract_polynomial(row, resolved, scales, float(prime))
        interpolate_polynomial(row, _compute_inverse_factorials(len(row), prime), float(prime))
        counts[span], modulus = _lift_residues(counts[span], modulus, row, prime), modulus * prime
    return list(counts)


def _iter_residues(
    engine: Engine, get_weights: Callable[[Array], Array], point_counts: list[int], context: ExecutionContext
) -> Iterator[tuple[int, Array]]:
    """Yield the largest primes, each with Z at the points 1, 2, ... up to its item of `point_counts`."""
    primes: list[int] = []
    for prime in islice(filter(_is_prime, range((1 << MODULUS_BITS) - 1, 0, -2)), len(point_counts)):
        context.check_deadline()
        primes.append(prime)
    moduli, width = np.repeat(primes, point_counts), engine.lane_count
    points = np.concatenate([1 + np.arange(point_count) for point_count in point_counts])
    groups = np.arange(-(-len(points) // width) * width).reshape(-1, width) % len(points)  # padded cyclically
    semirings = (Residues.from_weights(get_weights(points[group]), moduli[group]) for group in groups)
    values = np.array(list(engine.iter_passes(semirings, len(groups), context)), np.float64).ravel()
    for prime, row in zip(primes, np.split(values, np.cumsum(point_counts)), strict=False):
        context.check_deadline()
        yield prime, row


def _compute_inverse_factorials(last: int, prime: int) -> Array:
    initial = pow(math.factorial(last), -1, prime)
    values = accumulate(range(last, 0, -1), lambda product, factor: product * factor % prime, initial=initial)
    return np.array(list(values)[::-1], np.float64)


def _lift_residues(integers: Array, modulus: int, residues: Array, prime: int) -> Array:
    """Return the least integers that equal `integers` modulo `modulus`, and `residues` modulo `prime`."""
    differences = residues.astype(np.int64).astype(object) - integers % prime
    return integers + modulus * (differences * pow(modulus, -1, prime) % prime)
