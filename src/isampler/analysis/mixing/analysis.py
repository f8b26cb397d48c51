"""Selection of the analyses of a chain's mixing time, and the combination of their bounds.

The mixing time τ(ε) is the least number of steps after which the chain's distribution is within total
variation distance ε of the stationary distribution, from every initial state.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from isampler.analysis.mixing import exact, lower_bounds, state_space
from isampler.analysis.mixing.coupling import bound_by_coupling, summarize_coalescence
from isampler.analysis.mixing.result import MixingResult
from isampler.arrays import Array
from isampler.errors import CutShort, InputError, Interrupted
from isampler.graphs.model import Model
from isampler.mcmc.transition_rules import build_transition_rule
from isampler.option_types import CHAINS
from isampler.runtime.context import ExecutionContext
from isampler.runtime.limits import get_memory_limit
from isampler.runtime.validation import validate_choice, validate_fraction

MAX_AUTO_STATE_COUNT = 2500  # above this, "auto" analyzes the matrix only if coupling proves no bound
UPPER_ONLY_BUDGET_FRACTION = 0.1  # of the budgets, where no lower bound is requested

TOGGLE_REASON = (
    "coupling cannot bound `chain='toggle'`: at fugacity 1 each of its moves is a bijection, so coupled "
    "copies never coalesce; use its lazy version `chain='metropolis'`, or `method='exact'` on a small graph"
)
TIMEOUT_REASON = "the bounding chain did not coalesce, so the chain may mix slowly from some initial state"
PERIODIC_REASON = "the toggle chain is periodic here: each step changes the parity of the set's size"


def analyze_mixing(
    model: Model,
    context: ExecutionContext,
    *,
    chain: str = "glauber",
    eps: float = 0.25,
    delta: float = 0.05,
    method: str = "auto",
    is_two_sided: bool = True,
    max_bytes: int | None = None,
) -> MixingResult:
    """Bound τ(`eps`). Unless `is_two_sided`, seek only an upper bound, with a smaller budget."""
    validate_choice("chain", chain, CHAINS)
    validate_choice("method", method, ("auto", "coupling", "exact"))
    validate_fraction("eps", eps)
    validate_fraction("delta", delta)
    if method == "coupling" and chain == "toggle":
        raise InputError(TOGGLE_REASON)
    graph = model.graph
    # Every chain has a self-loop, except toggle where each step must change the parity of the set's size.
    is_periodic = chain == "toggle" and graph.vertex_count and not (graph.edges or model.log_weights.any())
    result = MixingResult(
        guarantee="unproven",
        chain=chain,
        eps=eps,
        delta=delta,
        seed=context.seed,
        method="exact" if method == "exact" else "coupling",
        irreducible=True,  # with positive fugacities, every state communicates with the empty set
        aperiodic=not is_periodic,
        period=2 if is_periodic else 1,
        name=graph.name,
        vertices=graph.vertex_count,
        edges=graph.edges,
        chain_vertices=graph.vertex_count,
    )
    analysis = _Analysis(model, context, is_two_sided, max_bytes or get_memory_limit() // 2, result)
    try:
        analysis.run_method(method)
    except CutShort as error:
        analysis.update_result(reason=str(error))
    except KeyboardInterrupt:
        analysis.update_result(reason="interrupted")
        raise Interrupted(analysis.finalize_result()) from None
    return analysis.finalize_result()


@dataclass
class _Analysis:
    """`result` is valid after every update, so an interrupted analysis keeps its bounds."""

    model: Model
    context: ExecutionContext
    is_two_sided: bool
    max_bytes: int
    result: MixingResult
    is_upper_simulated: bool = False

    def run_method(self, method: str) -> None:
        model, context, chain, eps = self.model, self.context, self.result.chain, self.result.eps
        budget_fraction = 1.0 if self.is_two_sided else UPPER_ONLY_BUDGET_FRACTION
        log_delta = math.log(self.result.delta) - math.log(2 if self.is_two_sided else 1)  # for each bound
        max_dense_count = exact.get_max_dense_state_count(self.max_bytes)
        tree = state_space.require_states(model.graph, self.max_bytes, context) if method == "exact" else None
        starts = lower_bounds.find_distant_starts(model.graph)
        if model.graph.vertex_count:
            lower = lower_bounds.bound_by_start_size(model, starts[0], eps)
            self.update_result(lower=lower, lower_method="the size of an initial state")
            rule = build_transition_rule(model, chain)
            lower, curve = lower_bounds.bound_by_bottleneck(model, rule, starts, eps)
            self.update_result(lower=lower, lower_method="a bottleneck", lower_curve=curve)
        if tree is None:  # a graph without vertices has one state, and cannot be simulated
            tree = state_space.list_states(model.graph, max_dense_count if method == "auto" else 1, context)
        if tree is not None and (method == "exact" or len(tree) <= budget_fraction * MAX_AUTO_STATE_COUNT):
            self._analyze_matrix(tree)
        can_mix = not exact.is_never_mixed(self.result)
        if can_mix and self.result.upper is None and chain != "toggle":
            upper, times = bound_by_coupling(model, chain, eps, log_delta, budget_fraction, context)
            fields, curve = summarize_coalescence(times)
            self.update_result(upper=upper, reason=TIMEOUT_REASON, curve=self.result.curve or curve, **fields)
            self.is_upper_simulated = upper is not None
        if can_mix and self.result.upper is None and tree is not None and self.result.states is None:
            self._analyze_matrix(tree)
        if can_mix and self.is_two_sided and (self.result.states or math.inf) > max_dense_count:
            lower, curve = lower_bounds.bound_by_statistic(model, starts, self.result, log_delta, context)
            self.update_result(lower=lower, lower_method="a distinguishing statistic", lower_curve=curve)

    def update_result(self, **fields: Any) -> None:
        """Set `fields`, but keep the largest lower bound with its method and curve."""
        if fields.get("lower", math.inf) < (self.result.lower or 0):
            fields = {name: value for name, value in fields.items() if not name.startswith("lower")}
        self.result = replace(self.result, **fields)

    def finalize_result(self) -> MixingResult:
        result = replace(self.result, seconds=self.context.elapsed_seconds)
        if exact.is_never_mixed(result):
            return replace(result, guarantee="exact", lower=None, lower_method=None, reason=PERIODIC_REASON)
        if result.upper is None:
            return replace(result, reason=result.reason or TOGGLE_REASON)
        lower = min(result.lower or 0, result.upper)  # they cross with probability at most `delta`
        is_exact = lower == result.upper and not self.is_upper_simulated
        return replace(result, guarantee="exact" if is_exact else "proven", lower=lower, reason=None)

    def _analyze_matrix(self, tree: Array) -> None:
        arguments = self.model, tree, self.result, self.max_bytes, self.context, self.is_two_sided
        for fields in exact.analyze_matrix(*arguments):
            self.update_result(**fields)
