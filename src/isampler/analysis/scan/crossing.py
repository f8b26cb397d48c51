"""The crossing of the Binder cumulants of several sizes, which locates a continuous phase transition."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from isampler.analysis.scan.result import ScanRow

MIN_Z_SCORE = 2.0  # the curves must differ by this many standard errors on each side of a crossing
GRID_POINT_COUNT = 1001


@dataclass(frozen=True)
class BinderCrossing:
    """An unproven estimate of the critical fugacity.

    Attributes
    ----------
    fugacity, fugacity_stderr : float
        The crossing. Its error combines sampling, interpolation and the drift between the graphs' sizes.
    binder_cumulant : float
        The largest graph's cumulant there.

    Examples
    --------
    >>> isampler.BinderCrossing(3.79, 0.01, 0.61).fugacity
    3.79
    """

    fugacity: float
    fugacity_stderr: float
    binder_cumulant: float


def find_binder_crossing(series: Iterable[Iterable[ScanRow]]) -> BinderCrossing | None:
    """Estimate where the Binder cumulant of the largest graph rises above those of the smaller graphs.

    Parameters
    ----------
    series : iterable of iterable of ScanRow
        For each graph, the rows of a `scan` with `sublattices`, at the same fugacities.

    Returns
    -------
    BinderCrossing or None
        None unless the curves differ significantly on both sides of a crossing.

    Examples
    --------
    >>> isampler.find_binder_crossing([isampler.scan([("a", "b")], "1,2")]) is None
    True
    """
    curves = [
        {row.fugacity: row for row in rows if row.binder_cumulant_stderr and row.fugacity} for rows in series
    ]
    curves = sorted(filter(None, curves), key=_get_vertex_count)
    smaller = [curve for curve in curves if _get_vertex_count(curve) < _get_vertex_count(curves[-1])]
    if not (crossings := [each for curve in smaller if (each := _find_pair_crossing(curve, curves[-1]))]):
        return None
    # The pairs share the largest graph, so averaging leaves their errors. The last has the least bias.
    log_fugacities, stderrs, cumulants = np.transpose(crossings)
    mean, stderr, cumulant = np.average(
        [log_fugacities, stderrs, cumulants], axis=1, weights=stderrs**-2
    ).tolist()
    return BinderCrossing(
        math.exp(mean), math.exp(mean) * math.hypot(stderr, mean - log_fugacities[-1]), cumulant
    )


def _get_vertex_count(curve: dict[float, ScanRow]) -> int:
    return next(iter(curve.values())).vertices


def _find_pair_crossing(
    small: dict[float, ScanRow], large: dict[float, ScanRow]
) -> tuple[float, float, float] | None:
    """Return ln λ at the crossing, its error and the cumulant U. ln(2/3 - U) is nearly linear in ln λ."""
    fugacities = sorted(
        key
        for key in small.keys() & large
        if max(_get_cumulant(each[key]) for each in (small, large)) < 2 / 3
    )
    if len(fugacities) < 2:
        return None
    distances = np.array(
        [[2 / 3 - _get_cumulant(each[key]) for key in fugacities] for each in (small, large)]
    )
    errors = (
        np.array([[each[key].binder_cumulant_stderr for key in fugacities] for each in (small, large)])
        / distances
    )
    x, differences, stderrs = np.log(fugacities), np.log(distances[0] / distances[1]), np.hypot(*errors)
    z_scores = differences / stderrs
    # The cumulative sum is least at the last row before the differences turn positive.
    index = int(np.cumsum(z_scores).argmin())
    if z_scores[: index + 1].min() > -MIN_Z_SCORE or z_scores[index + 1 :].max(initial=0) < MIN_Z_SCORE:
        return None
    # The slope comes from the nearest rows that differ significantly, which noise cannot flatten.
    first = int(np.flatnonzero(z_scores[: index + 1] <= -MIN_Z_SCORE)[-1])
    last = index + 1 + int(np.flatnonzero(z_scores[index + 1 :] >= MIN_Z_SCORE)[0])
    slope, grid = (
        (differences[last] - differences[first]) / (x[last] - x[first]),
        np.linspace(x[first], x[last], GRID_POINT_COUNT),
    )

    def find_root(nodes: slice, max_degree: int) -> float:
        degree = min(len(x[nodes]) - 1, max_degree)
        curve = np.polynomial.Polynomial.fit(x[nodes], differences[nodes], degree, w=1 / stderrs[nodes])
        return float(grid[np.abs(curve(grid)).argmin()])

    root = find_root(slice(max(first - 1, 0), last + 2), 2)
    # Exchanges correlate the rows, so their errors are interpolated and not averaged.
    stderr = math.hypot(np.interp(root, x, stderrs) / slope, root - find_root(slice(first, last + 1), 1))
    return root, stderr, 2 / 3 - math.exp(np.interp(root, x, np.log(distances[1])))


def _get_cumulant(row: ScanRow) -> float:
    return row.binder_cumulant or 0.0
