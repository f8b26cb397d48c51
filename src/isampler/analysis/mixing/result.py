"""The result of `mixing`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from isampler.analysis.mixing.markov import Sparse
from isampler.arrays import Array
from isampler.results import Guarantee, non_json_field


@dataclass(frozen=True)
class Curve:
    """A distance or a probability as a function of the number of steps.

    Attributes
    ----------
    label : str
        The name of the quantity.
    steps : tuple of int
        The step counts, in increasing order.
    values : tuple of float
        The quantity, in [0, 1], at each of `steps`.

    Examples
    --------
    >>> curve = isampler.mixing([("a", "b"), ("b", "c")], method="exact").curve
    >>> curve.steps[:3], round(curve.values[0], 6)
    ((0, 1, 2), 0.8)
    """

    label: str
    steps: tuple[int, ...]
    values: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class MixingResult:
    """Bounds on the mixing time τ(eps). A field is None where it was not computed.

    Attributes
    ----------
    guarantee : {"exact", "proven", "unproven"}
        "exact" if τ is known, "proven" if there is an upper bound, and otherwise "unproven". A periodic
        chain that never mixes is "exact", with neither bound.
    chain : str
        The name of the chain.
    lower, upper : int or None
        `lower` ≤ τ(`eps`) ≤ `upper`, in steps, with probability at least 1 - `delta`.
    eps, delta : float
        The total variation distance that defines τ, and the probability that a bound fails.
    seed : int
        The seed that reproduces the result.
    method : {"exact", "coupling"}
        "exact" if the transition matrix was analyzed.
    reason : str or None
        Why there is no upper bound.
    lower_method : str or None
        The argument that proves `lower`.
    runs, runs_met : int or None
        The number of runs of the bounding chain, and the number that coalesced.
    meeting_min, meeting_median, meeting_max : int or None
        Quantiles of the coalescence time, in steps. A quantile is None if that run timed out.
    states : int or None
        The number of independent sets.
    irreducible, aperiodic : bool
        The chain's ergodicity properties.
    period : int
        The chain's period, 1 or 2.
    spectral_gap : float or None
        1 minus the second largest eigenvalue. It is also None if floating point cannot resolve it.
    conductance, conductance_lower, conductance_upper : float or None
        The conductance (bottleneck ratio), for at most 20 states, and bounds on it.
    name : str
        The name of the graph.
    vertices, edges : int
        The graph's vertex count and edge count.
    chain_vertices : int
        The number of vertices that a step selects from: all whose occupancy is not fixed.
    notes : tuple of str
        Remarks on how the input was interpreted.
    seconds : float
        The elapsed time.
    curve : Curve or None
        The worst-case total variation distance, or the fraction of runs that have not coalesced.
    lower_curve : Curve or None
        The lower bound on the distance from which `lower` follows.
    matrix : scipy.sparse.csr_array or None
        The transition matrix.
    sets : scipy.sparse.csr_array or None
        Row i is the indicator vector of state i.
    labels : sequence
        The vertex label of each column of `sets`.
    stationary : numpy.ndarray or None
        The stationary distribution.

    Examples
    --------
    >>> result = isampler.mixing([("a", "b"), ("b", "c")], method="exact", eps=0.01)
    >>> result.guarantee, result.lower, result.upper, result.states
    ('exact', 30, 30, 5)
    """

    guarantee: Guarantee
    chain: str
    lower: int | None = None
    upper: int | None = None
    eps: float
    delta: float
    seed: int
    method: str
    reason: str | None = None
    lower_method: str | None = None
    runs: int | None = None
    runs_met: int | None = None
    meeting_min: int | None = None
    meeting_median: int | None = None
    meeting_max: int | None = None
    states: int | None = None
    irreducible: bool | None = None
    aperiodic: bool | None = None
    period: int | None = None
    spectral_gap: float | None = None
    conductance: float | None = None
    conductance_lower: float | None = None
    conductance_upper: float | None = None
    name: str = ""
    vertices: int
    edges: int
    chain_vertices: int
    notes: tuple[str, ...] = ()
    seconds: float = field(default=0.0, compare=False)
    curve: Curve | None = non_json_field()
    lower_curve: Curve | None = non_json_field()
    matrix: Sparse = non_json_field()
    sets: Sparse = non_json_field()
    labels: Sequence[Hashable] = non_json_field(())
    stationary: Array = non_json_field()
