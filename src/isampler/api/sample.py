"""`isampler.sample` and `isampler.Sampler`."""

import os
from collections.abc import Generator, Hashable, Iterable, Iterator
from contextlib import closing
from typing import Any, Literal, Unpack

import numpy as np

from isampler.analysis.sampling import packing
from isampler.analysis.sampling.batches import (
    PlannedSampler,
    SamplerFactory,
    iter_packed_batches,
    validate_size,
)
from isampler.api.options import Options, create_request, resolve_methods, validate_tolerances
from isampler.api.problem import GraphSource, find_vertex_indices
from isampler.api.signatures import expand_options
from isampler.arrays import Array
from isampler.errors import InputError, UnprovenError
from isampler.methods.base import Method
from isampler.option_types import CHAINS, Chain, SampleMethod
from isampler.results import Guarantee, Samples
from isampler.runtime.context import ExecutionContext
from isampler.runtime.limits import get_memory_limit
from isampler.runtime.validation import validate_choice, validate_integer
lazy from isampler.analysis.mixing.analysis import analyze_mixing
lazy from isampler.mcmc.simulation import EVENTS, run_chains, trace_chain


class SampleOptions(Options, total=False):
    """The arguments of `Sampler`."""

    method: SampleMethod | Method
    size: int | Literal["max"] | None
    steps: int | None
    eps: float | None
    chain: Chain | None
    start: Iterable[Hashable] | None
    best_effort: bool


@expand_options(Options)
class Sampler:
    """A sampler that plans once and then draws new samples, exact by default, on each call.

    Parameters
    ----------
    size : int or "max", optional
        Sample only sets of this size, or maximum independent sets.
    steps : int, optional
        Return the state of a separate chain after this many steps, without a guarantee.
    eps : float, optional
        Run each chain until it is proven to be within this total variation distance.
    start : iterable, optional
        The labels of the chains' initial state.

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If no guarantee is reached. With `best_effort`, only if the diagnostics fail too.

    Examples
    --------
    >>> len(isampler.Sampler([("a", "b"), ("b", "c")]).draw(3))
    3
    """

    def __init__(
        self,
        graph: GraphSource,
        *,
        method: SampleMethod | Method = "auto",
        size: int | Literal["max"] | None = None,
        steps: int | None = None,
        eps: float | None = None,
        chain: Chain | None = None,
        start: Iterable[Hashable] | None = None,
        best_effort: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self.chain = chain or "glauber"
        methods = resolve_methods(method, "largest samples" if size == "max" else "samples")
        validate_choice("chain", self.chain, CHAINS)
        _check_combination(method, size, steps, eps, bool(chain) or start is not None)
        self._size = validate_size(size)
        request = create_request(graph, options)
        self._instance, self._context = (
            request.problem.build_instance().require_satisfiable(),
            request.context,
        )
        self.graph, self.seed, self.notes = request.problem.graph, self._context.seed, request.problem.notes
        self._embedding = packing.Embedding(
            self.graph.vertex_count, self._instance.vertex_indices, self._instance.included
        )
        self._start = None if start is None else self._build_start_state(start)
        self.steps = (
            self._prove_step_count(eps) if eps is not None else steps and validate_integer("steps", steps)
        )
        factory = SamplerFactory(request.create_planner(methods), best_effort, self._context)
        self._planned = self._plan_sampler(factory, size == "max") if self.steps is None else None
        self.reason = (
            self._planned.reason if self._planned else "" if eps else "`steps` is not proven to be enough"
        )
        self.guarantee: Guarantee = "unproven" if self.reason else "proven" if eps else "exact"
        self.diagnostics = self._planned and self._planned.diagnostics
        self._has_drawn = False
        self._process_id = os.getpid() if options.get("seed") is None else None

    def __getstate__(self) -> dict[str, Any]:
        """Mark a pickled copy of an unseeded sampler as belonging to no process, so that it is reseeded."""
        return self.__dict__ | {"_process_id": self._process_id and -1}

    def _reseed_if_copied(self) -> None:
        """Give an unseeded sampler that was forked or unpickled a seed of its own."""
        if self._process_id not in (None, os.getpid()):
            self._process_id, self._context = os.getpid(), self._context.copy_with_reset_streams()
            self.seed = self._context.seed = ExecutionContext().seed

    def draw(self, samples: int = 1) -> Samples:
        """Return `samples` new samples."""
        column_count = packing.get_column_count(self.graph.vertex_count)
        if 8 * validate_integer("samples", samples) * column_count > get_memory_limit() // 2:
            raise InputError(f"{samples:,} samples do not fit in memory; take them from Sampler.blocks")
        packed = [np.empty((0, column_count), np.uint64), *(block.packed for block in self.blocks(samples))]
        return self._build_samples(np.concatenate(packed))

    def blocks(self, samples: int) -> Iterator[Samples]:
        """Yield the samples that `draw` would return, in blocks."""
        remaining_count = samples = validate_integer("samples", samples)
        self._reseed_if_copied()
        if self._has_drawn:
            self._context.restart_clock()
        self._has_drawn = True
        with closing(self._iter_packed_rows(samples)) as blocks:
            while remaining_count:
                block = next(blocks)[:remaining_count]
                remaining_count -= len(block)
                self._context.report_progress("sampling", samples - remaining_count, samples)
                yield self._build_samples(block)

    def follow(self) -> Iterator[tuple[Iterator[tuple[int, Hashable, str, int]], Samples]]:
        """Yield blocks of one chain's (step, vertex, event, size) rows, each with the state after it."""
        if self.steps is None:
            raise InputError("following a chain requires `steps` or `eps`")
        self._reseed_if_copied()
        labels, vertex_indices = self.graph.get_labels(), self._instance.vertex_indices
        for block in trace_chain(self._instance.model, self.chain, self.steps, self._context, self._start):
            vertices = [labels[vertex] for vertex in vertex_indices[block.vertices].tolist()]
            events = [EVENTS[event] for event in block.events.tolist()]
            state = packing.from_states(self._embedding.embed_samples(block.state[None]))
            sizes = (block.sizes + len(self._instance.included)).tolist()
            yield zip(block.steps.tolist(), vertices, events, sizes, strict=True), self._build_samples(state)

    def _build_samples(self, packed: Array) -> Samples:
        return Samples(
            self.guarantee, self.seed, self.steps, self.notes, self.graph, packed, self.diagnostics
        )

    def _plan_sampler(self, factory: SamplerFactory, is_maximum: bool) -> PlannedSampler:
        model = self._instance.model
        if self._size is None:
            return factory.create_sampler(model, "largest samples" if is_maximum else "samples")
        return factory.create_tilted_sampler(model, self._size - len(self._instance.included))

    def _prove_step_count(self, eps: float) -> int:
        """Return a step count within total variation distance `eps`, including the bound's own failure."""
        validate_tolerances(eps=eps)
        result = analyze_mixing(
            self._instance.model,
            self._context,
            chain=self.chain,
            eps=eps / 2,
            delta=eps / 2,
            is_two_sided=False,
        )
        if result.upper is None:
            raise UnprovenError(f"no number of steps is proven to be enough: {result.reason}", result)
        return result.upper

    def _build_start_state(self, labels: Iterable[Hashable]) -> Array:
        state = np.zeros(self.graph.vertex_count, np.uint8)
        state[find_vertex_indices(self.graph, labels)] = state[self._instance.included] = 1
        allowed = state[self._instance.vertex_indices]
        if (
            allowed.sum() + len(self._instance.included) < state.sum()
            or (state[self.graph.tails] & state[self.graph.indices]).any()
        ):
            raise InputError("`start` is not an independent set that meets the conditions", self.graph.name)
        return allowed

    def _iter_packed_rows(self, samples: int) -> Generator[Array]:
        if self._planned:
            yield from iter_packed_batches(
                self._planned.sampler, self._embedding, samples, self._size, self._context
            )
            return
        for states in run_chains(
            self._instance.model, self.chain, self.steps or 0, samples, self._context, self._start
        ):
            yield packing.from_states(self._embedding.embed_samples(states))


@expand_options(SampleOptions, Sampler)
def sample(graph: GraphSource, *, samples: int = 1, **options: Unpack[SampleOptions]) -> Samples:
    """Draw independent sets with probabilities proportional to their weights.

    Parameters
    ----------
    samples : int
        The number of samples.

    Returns
    -------
    Samples

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If no guarantee is reached. With `best_effort`, only if the diagnostics fail too.

    Examples
    --------
    >>> sorted(isampler.sample([("a", "b"), ("b", "c")], size="max")[0])
    ['a', 'c']
    """
    validate_integer("samples", samples)
    return Sampler(graph, **options).draw(samples)


def _check_combination(method: object, size: object, steps: object, eps: object, has_chain: bool) -> None:
    if [size, steps, eps].count(None) < 2:
        raise InputError("give only one of `size`, `steps` and `eps`")
    if steps is None and eps is None:
        if has_chain:
            raise InputError(
                "`chain` and `start` require `steps` or `eps`; exact samples do not depend on them"
            )
    elif method != "auto":
        raise InputError("`method` selects an exact sampler, so it excludes `steps` and `eps`")
