"""The contract of an exact engine, and the sampler for a partition function that is a sum of subproblems."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from isampler.arrays import Array
from isampler.jit.ops import LANES
from isampler.methods.base import SampleGenerator, get_word_count
from isampler.methods.exact.kernels.ancestral_sampling import SampleBuffer
from isampler.methods.exact.query import Query
from isampler.methods.exact.semirings.base import Semiring, Term
from isampler.methods.exact.semirings.extended_float import ExtendedFloat, ExtendedFloats
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import Cost

STAGE = "counting exactly"
INLINE_SECONDS = 0.005  # shorter work runs on the calling thread
RANDOM_WORD_COUNT = 512  # drawn at once by a sampling kernel; a power of two
UNDERFLOW_ERROR = 1e-100  # covers the terms that were dropped as negligible, and floats that underflowed


class Engine(ABC):
    """Evaluates the partition function of one query's graph in any semiring."""

    query: Query
    predicted_seconds: float  # for the entire query, on one thread
    count_seconds: float  # the prediction for a plain count of the same graph
    peak_bytes: int
    max_bytes: int
    retained_bytes: int = 0  # the part of `peak_bytes` that stays allocated while other engines run
    lane_count = 0  # of the residues for integer results, or 0 for multiple-precision integers
    uses_floats = False  # whether ln Z is tried in native floats first
    rounding_count: float  # after a pass, the maximum number of roundings of any term of Z

    @property
    @abstractmethod
    def cost(self) -> Cost:
        """`predicted_seconds`, with its parallelism."""

    @property
    def exceeds_memory(self) -> bool:
        return self.peak_bytes > self.max_bytes

    def remove_cutset(self) -> Engine:
        """Return the engine that unlimited memory would allow."""
        return self

    @abstractmethod
    def iter_passes[Value](
        self, semirings: Iterable[Semiring[Value]], pass_count: int, context: ExecutionContext
    ) -> Iterator[Value]:
        """Yield Z in each of the `pass_count` semirings."""

    def evaluate_semiring[Value](self, semiring: Semiring[Value], context: ExecutionContext) -> Value:
        (value,) = self.iter_passes([semiring], 1, context)
        return value

    @abstractmethod
    def compute_marginals(self, context: ExecutionContext) -> Array:
        """Return the marginals. `rounding_count` then covers both sides of each ratio."""

    @abstractmethod
    def create_sampler(self, context: ExecutionContext) -> SampleGenerator:
        """Return a sampler for the weights of `query.extended_floats`."""

    @abstractmethod
    def reweight_engine(self, query: Query, max_bytes: int) -> Engine | None:
        """Return an engine with the same plan for `query`, which differs only in its weights."""


def select_fastest(engines: list[Engine]) -> Engine:
    """Return the fastest engine that fits its memory limit, or the fastest of all if none does."""
    return min(engines, key=lambda engine: (engine.exceeds_memory, engine.predicted_seconds))


class MarginalMixture:
    """The running mean of the subproblems' marginals, each weighted by its term of Z."""

    def __init__(self, semiring: ExtendedFloats) -> None:
        self.semiring, self.marginals, self.rounding_count = semiring, np.zeros(len(semiring.weights)), 0.0
        self._total: ExtendedFloat | None = None

    def add_subproblem(self, term: Term, indices: Array, marginals: Array, rounding_count: float) -> None:
        """`marginals` are those of the vertices `indices`, conditional on the subproblem's decisions."""
        previous, value = self._total, ExtendedFloat.from_term(self.semiring, term)
        self._total = total = ExtendedFloat.from_sum([previous, value]) if previous else value
        self.marginals *= previous.divide_by(total) if previous else 0
        self.marginals[indices] += value.divide_by(total) * marginals
        self.marginals[list(term.included)] += value.divide_by(total)
        self.rounding_count = max(self.rounding_count, rounding_count + len(term.included)) + 6


def create_sample_buffer(vertex_count: int, generator: Array, sample_count: int) -> SampleBuffer:
    """Return a buffer of `sample_count` empty sets."""
    words = np.zeros((get_word_count(sample_count), vertex_count, 8), np.uint64)
    random_words = np.empty(RANDOM_WORD_COUNT, np.uint64)
    return SampleBuffer(words, np.arange(sample_count), np.arange(vertex_count), generator, random_words)


def derive_numpy_generator(generator: Array) -> np.random.Generator:
    """Return a NumPy generator seeded by `generator`, whose state is replaced so that it is not reused."""
    rng = np.random.default_rng(generator.ravel().tolist())
    generator[:] = rng.bit_generator.random_raw(generator.shape)
    return rng


class MixtureSampler[Undecided]:
    """Selects a subproblem by its fraction of Z. `draw_vertices` then samples its undecided vertices."""

    is_picklable = False
    seconds_per_sample = 0.0  # negligible beside the recount of a subproblem, so batches should be large

    def __init__(
        self,
        semiring: ExtendedFloats,
        subproblems: list[tuple[Undecided, Term]],
        draw_vertices: Callable[[Undecided, SampleBuffer, CancellationToken], None],
    ) -> None:
        values = [ExtendedFloat.from_term(semiring, term) for _, term in subproblems]
        total, self.vertex_count = ExtendedFloat.from_sum(values), len(semiring.weights)
        self.subproblems, self.draw_vertices = subproblems, draw_vertices
        self.probabilities = np.array([value.divide_by(total) for value in values])

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken) -> Array:
        rng = derive_numpy_generator(generator)
        choices = rng.choice(len(self.subproblems), sample_count, p=self.probabilities)
        buffer = create_sample_buffer(self.vertex_count, generator, sample_count)
        for index in np.unique(choices).tolist():
            (undecided, term), lane_mask = self.subproblems[index], np.zeros(LANES * len(buffer.words), bool)
            lane_mask[:sample_count] = choices == index
            words = np.packbits(lane_mask, bitorder="little").view(np.uint64).reshape(-1, 1, 8)
            buffer.words[:, list(term.included)] |= words
            self.draw_vertices(undecided, buffer._replace(lanes=np.flatnonzero(lane_mask)), token)
        return buffer.words
