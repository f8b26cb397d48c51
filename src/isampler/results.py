"""The results of the public functions. Their fields are the JSON keys, except for each `non_json_field`."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import Graph

Guarantee = Literal["exact", "proven", "unproven"]


def non_json_field(default: Any = None) -> Any:
    """Return a dataclass field that is omitted from JSON."""
    return field(default=default, metadata={"json": False}, repr=False, compare=False)


class EdgeRatio(NamedTuple):
    """One step of counting by edge ratios.

    Attributes
    ----------
    edge : int
        The edge's position in the order of insertion.
    u, v : hashable
        The labels of its endpoints.
    samples, apart : int
        The number of samples, and of those that do not contain both endpoints.
    ratio, log_product : float
        The estimated ratio of the partition functions, and the logarithm of the running product.

    Examples
    --------
    >>> len(isampler.count([("a", "b"), ("b", "c")], method="edges", seed=1).ratios)
    2
    """

    edge: int
    u: Hashable
    v: Hashable
    samples: int
    apart: int
    ratio: float
    log_product: float


@dataclass(frozen=True)
class Diagnostics:
    """The convergence diagnostics of an unproven estimate. They can detect a failure, but prove nothing.

    Each figure is the worst among the checked statistics in the last window, or None if none was completed.

    Attributes
    ----------
    converged : bool
        Whether all diagnostics passed. Otherwise the estimates are None.
    r_hat : float or None
        The potential scale reduction factor, which must be at most 1.05.
    effective_sample_size : float or None
        The number of independent samples that would give the same standard error.
    sweeps : int
        The number of sweeps that each of the 512 chains made, including those that were discarded.
    z_score : float or None
        The difference between start groups, or between the window's halves, in standard errors.
    replicas : int
        The number of fugacities between which the chains exchanged their states.

    Examples
    --------
    >>> isampler.Diagnostics(True, 1.002, 8000.0, 4096, 1.5, 1).converged
    True
    """

    converged: bool
    r_hat: float | None
    effective_sample_size: float | None
    sweeps: int
    z_score: float | None
    replicas: int


@dataclass(frozen=True)
class CountResult:
    """The partition function Z, which is the number of independent sets if every fugacity is 1.

    Attributes
    ----------
    guarantee : {"exact", "proven", "unproven"}
        If "proven", `count` is within a factor 1 ± `eps` of Z with probability 1 - `delta`.
    count : str or None
        Z as it is printed, or None if it is unproven.
    log_estimate : float or None
        The estimate of ln Z. An unproven one is None unless `best_effort` was set and `diagnostics` passed.
    log_lower, log_upper : float
        Bounds on ln Z that hold with probability 1 - `delta`, whatever the guarantee.
    eps, delta, seed, fugacity
        The parameters of the call.
    method : str
        The methods that ran, joined by +.
    name, vertices, edges
        The graph's name and size.
    seconds : float
        The elapsed time.
    updates : int
        The Markov chain updates behind the bounds.
    reason : str or None
        Why the result is unproven.
    notes : tuple of str
        What the reader dropped or decided.
    log_estimate_stderr : float or None
        The standard error of an unproven estimate.
    diagnostics : Diagnostics or None
        Those of an unproven estimate, if one was attempted.
    integer : int or None
        Z, if it is a known integer.
    ratios : sequence of EdgeRatio
        The steps of method "edges".

    Examples
    --------
    >>> isampler.count([("a", "b"), ("b", "c")]).count
    '5'
    """

    guarantee: Guarantee
    count: str | None
    log_estimate: float | None
    log_lower: float
    log_upper: float
    eps: float
    delta: float
    method: str
    seed: int
    name: str
    vertices: int
    edges: int
    fugacity: float
    seconds: float
    updates: int
    reason: str | None
    notes: tuple[str, ...]
    log_estimate_stderr: float | None = None
    diagnostics: Diagnostics | None = None
    integer: int | None = non_json_field()
    ratios: Sequence[EdgeRatio] = non_json_field(())


@dataclass(frozen=True)
class PolynomialResult:
    """The coefficients of the independence polynomial.

    Attributes
    ----------
    coefficients, integers : tuple of str, tuple of int
        The number of independent sets of each size, from 0.
    name, vertices, edges, seconds, notes, guarantee
        As in `CountResult`.

    Examples
    --------
    >>> isampler.polynomial([("a", "b"), ("b", "c")]).coefficients
    ('1', '3', '1')
    """

    coefficients: tuple[str, ...]
    name: str
    vertices: int
    edges: int
    seconds: float
    notes: tuple[str, ...]
    guarantee: Guarantee = "exact"
    integers: tuple[int, ...] = non_json_field(())


@dataclass(frozen=True)
class LargestResult:
    """The numbers of independent sets of the largest sizes, largest first.

    Examples
    --------
    >>> isampler.largest([("a", "b"), ("b", "c")]).sizes
    (2,)
    """

    sizes: tuple[int, ...]
    counts: tuple[str, ...]
    name: str
    vertices: int
    edges: int
    seconds: float
    notes: tuple[str, ...]
    guarantee: Guarantee = "exact"
    integers: tuple[int, ...] = non_json_field(())


@dataclass(frozen=True)
class MarginalsResult:
    """Each vertex's occupation probability.

    Attributes
    ----------
    guarantee : {"exact", "proven", "unproven"}
        If "proven", all marginals are within ± `eps` with probability 1 - `delta`.
    marginals : dict
        By label. An unproven one is None unless `best_effort` was set and `diagnostics` passed.
    intervals : dict
        Bounds by label, which all hold together with probability 1 - `delta`, whatever the guarantee.
    mean_size, mean_size_interval
        The sums of the marginals and of their bounds.
    samples : int
        The number of exact samples behind the bounds.
    eps, delta, seed, name, vertices, edges, seconds, reason, notes, diagnostics
        As in `CountResult`.
    marginals_stderr, mean_size_stderr
        The standard errors of unproven estimates, or None.
    graph : Graph
        The graph.

    Examples
    --------
    >>> round(isampler.marginals([("a", "b"), ("b", "c")]).mean_size, 9)
    1.0
    """

    guarantee: Guarantee
    marginals: dict[Hashable, float | None]
    intervals: dict[Hashable, tuple[float, float]]
    mean_size: float | None
    mean_size_interval: tuple[float, float]
    samples: int
    eps: float
    delta: float
    seed: int
    name: str
    vertices: int
    edges: int
    seconds: float
    reason: str | None
    notes: tuple[str, ...]
    marginals_stderr: dict[Hashable, float | None] | None = None
    mean_size_stderr: float | None = None
    diagnostics: Diagnostics | None = None
    graph: Graph = non_json_field()


@dataclass(frozen=True, eq=False)
class Samples:
    """A sequence of independent sets, each a frozenset of labels. `array` has them as booleans.

    Attributes
    ----------
    guarantee : {"exact", "proven", "unproven"}
        If "proven", each sample is within the requested total variation distance.
    steps : int or None
        The length of each sample's chain, if `steps` or `eps` was given.
    seed, notes, diagnostics
        As in `CountResult`.
    graph : Graph
        The graph.
    packed : ndarray of uint64
        A row for each sample, in which bit v is vertex v.

    Examples
    --------
    >>> isampler.sample([("a", "b"), ("b", "c")], samples=4).array.shape
    (4, 3)
    """

    guarantee: Guarantee
    seed: int
    steps: int | None
    notes: tuple[str, ...]
    graph: Graph = non_json_field()
    packed: Array = non_json_field()
    diagnostics: Diagnostics | None = None

    @cached_property
    def labels(self) -> list[Hashable]:
        """The vertex of each column of `array`."""
        return self.graph.get_labels()

    @cached_property
    def array(self) -> Array:
        """Booleans, a row for each sample and a column for each vertex."""
        bits = np.unpackbits(
            self.packed.view(np.uint8), axis=1, count=self.graph.vertex_count, bitorder="little"
        )
        return bits.view(bool)

    @cached_property
    def sets(self) -> list[frozenset[Hashable]]:
        labels = np.fromiter(self.labels, object, self.graph.vertex_count)
        return [frozenset(labels[row].tolist()) for row in self.array]

    def __repr__(self) -> str:
        """Show the first 5 samples, with at most 10 labels of each."""
        texts = []
        for row in np.unpackbits(self.packed[:5].view(np.uint8), axis=1, bitorder="little"):
            indices = np.flatnonzero(row)
            labels = [self.graph.labels[index] for index in indices[:10].tolist()]
            items = [repr(label.item() if isinstance(label, np.generic) else label) for label in labels]
            texts.append("{" + ", ".join(items + ["..."] * (len(indices) > 10)) + "}")
        sets = ", ".join(texts + ["..."] * (len(self) > 5))
        return f"Samples([{sets}], count={len(self)}, guarantee={self.guarantee!r}, seed={self.seed})"

    def __len__(self) -> int:
        return len(self.packed)

    def __iter__(self) -> Iterator[frozenset[Hashable]]:
        return iter(self.sets)

    def __getitem__(self, index: int) -> frozenset[Hashable]:
        return self.sets[index]


@dataclass(frozen=True)
class GraphInfo:
    """A graph's size, and the plan for counting its independent sets.

    Attributes
    ----------
    name, vertices, edges, notes
        As in `CountResult`.
    isolated, loops, components, max_degree : int
        The numbers of isolated vertices, self-loops and connected components, and the maximum degree.
    method, predicted_seconds
        The method that `count` would use, and its predicted time on one thread.

    Examples
    --------
    >>> isampler.info([("a", "b"), ("b", "c")]).components
    1
    """

    name: str
    vertices: int
    edges: int
    isolated: int
    loops: int
    components: int
    max_degree: int
    method: str
    predicted_seconds: float
    notes: tuple[str, ...]
