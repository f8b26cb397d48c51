"""The result of `fit`."""

from collections.abc import Hashable
from dataclasses import dataclass

from isampler.graphs.graph import Graph
from isampler.results import Diagnostics, Guarantee, non_json_field


@dataclass(frozen=True)
class FitResult:
    """Fugacities that meet target marginals.

    Attributes
    ----------
    guarantee : {"exact", "proven", "unproven"}
        `largest_error` is deterministic if "exact", and otherwise holds with probability 1 - `delta`.
    fugacities : dict
        Each label's fugacity, to ten digits.
    marginals : dict
        Each label's marginal at `fugacities`, or None if the fit ended before it was computed.
    targets : dict
        Each label's target, or None for a vertex that kept its fugacity.
    largest_error : float
        A bound on the distance of any marginal from its target, also in an unproven result. If there is a
        `marginals_stderr`, it is instead the largest estimated distance plus two standard errors.
    reachable : bool
        Whether the targets were proven feasible. It is False only in an unproven result.
    samples : int
        The number of exact samples behind `largest_error`.
    marginals_stderr : dict or None
        Each marginal's standard error, if `best_effort` estimated them and the diagnostics passed.
    diagnostics : Diagnostics or None
        The convergence diagnostics, if `best_effort` tried to estimate the marginals.
    eps, delta, seed
        The parameters of the call.
    name, vertices, edges, seconds, reason, notes
        As in `CountResult`.
    graph : Graph
        The graph. JSON omits it.

    Examples
    --------
    >>> result = isampler.fit([("a", "b")], target=0.25)
    >>> result.reachable, result.largest_error < 1e-9
    (True, True)
    """

    guarantee: Guarantee
    fugacities: dict[Hashable, float]
    marginals: dict[Hashable, float | None]
    targets: dict[Hashable, float | None]
    largest_error: float
    reachable: bool
    samples: int
    marginals_stderr: dict[Hashable, float] | None
    diagnostics: Diagnostics | None
    eps: float
    delta: float
    seed: int
    name: str
    vertices: int
    edges: int
    seconds: float
    reason: str | None
    notes: tuple[str, ...]
    graph: Graph = non_json_field()
