"""The Kikuchi (cluster variation) approximation with all cliques as regions. It is exact on chordal graphs.

The entropy at the marginals p is about -Σ p ln p + Σ c_K f(K), where K ranges over the cliques, c_K is its
Möbius number, and f(K) = -(1 - p_K) ln(1 - p_K) for the sum p_K over K. Minus its gradient is ln λ in closed
form (Van Houdt, 2017), and minus its Hessian is the inverse of the covariance matrix. Nothing here is proven.
"""

from functools import cached_property

import numpy as np

from isampler.analysis.fit.kernels import MAX_LOCAL_VERTEX_COUNT, CliqueTerms, list_clique_terms
from isampler.analysis.fit.state import Targets
from isampler.arrays import Array
from isampler.graphs.graph import Graph

MAX_MEMBERS_PER_ARC, MAX_MEMBER_COUNT = 64, 1 << 23  # with more terms, only the edges are regions
MIN_VACANCY_PROBABILITY = 1e-9
LANCZOS_STEP_COUNT = 80
MIN_EIGENVALUE, SHIFTED_EIGENVALUE = 0.001, 0.1  # of the inverse correlation matrix


class KikuchiApproximation:
    """The approximation at `targets`, in which a vertex without a target is absent."""

    def __init__(self, targets: Targets) -> None:
        self.targets, self.terms = targets, _build_terms(targets.graph)
        self.vacancies = (1 - self._sum_cliques(targets.values)).clip(MIN_VACANCY_PROBABILITY)
        self.values = targets.values[targets.is_fitted]
        self.variances = self.values * (1 - self.values)

    def compute_fugacities(self) -> Array:
        return self.targets.round_fugacities(np.log(self.values) - self._sum_terms(np.log(self.vacancies)))

    def compute_newton_step(self, residuals: Array) -> Array:
        """Return the change of ln λ that changes the marginals by `residuals`, on the fitted vertices."""
        step = self._apply_hessian(residuals) + self._eigenvalue_shift * residuals / self.variances
        return step if step @ residuals > 0 else residuals / self.variances

    def _apply_hessian(self, vector: Array) -> Array:
        embedded = np.zeros(len(self.targets.values))
        embedded[self.targets.is_fitted] = vector
        return vector / self.values + self._sum_terms(self._sum_cliques(embedded) / self.vacancies)

    @cached_property
    def _eigenvalue_shift(self) -> float:
        """The shift that makes the Hessian positive definite, which chordless cycles can prevent."""
        scales, diagonal, subdiagonal = np.sqrt(self.variances), [], [0.0]
        previous, vector = np.zeros_like(scales), np.random.default_rng(0).standard_normal(len(scales))
        for _ in range(min(LANCZOS_STEP_COUNT, len(scales))):
            vector /= np.linalg.norm(vector)
            product = scales * self._apply_hessian(scales * vector)
            diagonal.append(vector @ product)
            previous, vector = vector, product - diagonal[-1] * vector - subdiagonal[-1] * previous
            subdiagonal.append(float(np.linalg.norm(vector)))
            if subdiagonal[-1] < 1e-8:
                break
        tridiagonal = np.diag(diagonal) + np.diag(subdiagonal[1:-1], -1)
        eigenvalue = float(np.linalg.eigvalsh(tridiagonal).min(initial=1))
        return 0.0 if eigenvalue >= MIN_EIGENVALUE else SHIFTED_EIGENVALUE - eigenvalue

    def _sum_cliques(self, vector: Array) -> Array:
        """Return the sum of `vector` over each term's clique: with its owner in row 0, without in row 1."""
        sums = np.bincount(self.terms.rows, vector[self.terms.members], len(self.terms.owners))
        return np.stack((sums + vector[self.terms.owners], sums))

    def _sum_terms(self, clique_values: Array) -> Array:
        """Return each fitted vertex's signed sum of `clique_values` over the cliques that contain it."""
        (owners, signs, rows, members), vertex_count = self.terms, len(self.targets.values)
        member_sums = np.bincount(
            members, (signs * (clique_values[0] - clique_values[1]))[rows], vertex_count
        )
        owner_sums = np.bincount(owners, signs * clique_values[0], vertex_count)
        return (owner_sums + member_sums)[self.targets.is_fitted]


def _build_terms(graph: Graph) -> CliqueTerms:
    """Return the terms of all cliques or, if they are too many, those of the Bethe approximation."""
    vertex_count = graph.vertex_count
    capacity = min(MAX_MEMBERS_PER_ARC * (vertex_count + len(graph.indices)), MAX_MEMBER_COUNT)
    terms = CliqueTerms(*np.empty((4, capacity), np.int32))
    ranks = np.argsort(np.argsort(graph.degrees, kind="stable"))
    local = np.empty((MAX_LOCAL_VERTEX_COUNT, 2), np.int64)
    stack = np.empty((2 * MAX_LOCAL_VERTEX_COUNT**2, 3), np.int64)
    if (counts := list_clique_terms(graph.indptr, graph.indices, ranks, local, stack, terms)) >= 0:
        lengths = np.repeat(divmod(counts, 1 << 32), 2)
        return CliqueTerms(
            *(array[:length].astype(int) for array, length in zip(terms, lengths, strict=True))
        )
    tails, heads = graph.get_edge_endpoints()
    signs = np.append(np.ones(len(tails)), 1 - np.bincount(tails, minlength=vertex_count))
    return CliqueTerms(np.append(tails, np.arange(vertex_count)), signs, np.arange(len(tails)), heads)
