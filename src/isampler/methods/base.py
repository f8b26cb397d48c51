"""The contract between the planner and the methods.

The planner passes a `Method` a submodel, a `Task` and `ResourceLimits`. The method yields a `CandidatePlan`
for each group of components that it can solve, and `NotApplicable` for the others. The `Solver` of an
accepted candidate then does the work. A method never calls another method: it asks its `PlanningContext`
for a subtask. docs/architecture.md has an example.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.jit.ops import LANES
from isampler.methods.bounds import Bounds
from isampler.results import Guarantee
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import Cost

SAMPLER_ROUNDING_PER_VERTEX = 2.0**-33  # in total variation; derived in docs/guarantees.md, under Rounding

Goal = Literal[
    "count",  # the partition function Z, with every digit if the weights are integers and the method is exact
    "log count",  # ln Z
    "samples",
    "marginals",
    "moments",  # ln Z, and the mean and the variance of the set's size
    "polynomial",  # the independence polynomial
    "largest",  # its leading coefficients
    "largest samples",  # samples of the maximum independent sets
    "heaviest",  # the largest sums of `Model.integer_weights` over a set, and the number of sets with each
    "maximum",  # one set with the largest such sum, and an upper bound on the sum
]


class Task(NamedTuple):
    """What the planner is asked to compute for a model.

    Parameters
    ----------
    goal : str
        "count", "log count", "samples", "marginals", "moments", "polynomial", "largest", "largest samples",
        "heaviest" or "maximum".
    eps, delta : float
        The permitted error, and the permitted probability of exceeding it.
    sample_count : int
        The expected number of samples.
    level_count : int
        The number of sizes that "largest" counts, or of total weights that "heaviest" counts.

    Examples
    --------
    >>> isampler.Task("log count", eps=0.01).delta
    0.05
    """

    goal: Goal
    eps: float = 0.1
    delta: float = 0.05
    sample_count: int = 1
    level_count: int = 1


class ResourceLimits(NamedTuple):
    """The limits that a method's candidates must meet together.

    Parameters
    ----------
    max_seconds : float
        The predicted time of the best alternative method, or infinity if none remains.
    max_bytes : int
        The memory limit.
    is_only_method : bool
        Whether the method never had an alternative, so that the user expects a long run.

    Examples
    --------
    >>> isampler.ResourceLimits(max_seconds=2.0, max_bytes=2**30).is_only_method
    False
    """

    max_seconds: float
    max_bytes: int
    is_only_method: bool = False


class SampleGenerator(Protocol):
    """A generator of independent samples of one model. Threads share it."""

    @property
    def seconds_per_sample(self) -> float:
        """The predicted time on one thread."""

    @property
    def is_picklable(self) -> bool:
        """Whether it can be sent to other processes."""

    def draw_samples(self, generator: Array, sample_count: int, token: CancellationToken, /) -> Array:
        """Return words of shape (⌈sample_count / 512⌉, vertex_count, 8), with one sample in each lane."""


def get_word_count(sample_count: int) -> int:
    """Return the number of words that hold one lane for each sample."""
    return -(-sample_count // LANES)


class Marginals(NamedTuple):
    """Each vertex's occupation probability, and a bound on the absolute error of any of them."""

    values: Array
    error: float


class Moments(NamedTuple):
    """The mean and the variance of the set's size, with bounds on their absolute errors."""

    log_count: Bounds
    mean: float
    mean_error: float
    variance: float
    variance_error: float


class Coefficients(NamedTuple):
    """`counts[i]` independent sets have the size `min_size + i`."""

    min_size: int
    counts: list[int]


class Incumbent(NamedTuple):
    """The mask of the best known independent set, and an upper bound on the total weight of any set."""

    is_member: Array
    upper_bound: int


class Solver:
    """Solves one task on one model. A subclass overrides the methods that its goals need.

    Examples
    --------
    >>> class ConstantSolver(isampler.Solver):
    ...     def iter_bounds(self, eps, delta, context):
    ...         yield isampler.Bounds.from_integer(2)
    >>> next(ConstantSolver().iter_bounds(0.1, 0.05, isampler.ExecutionContext())).integer
    2
    """

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        """Yield bounds on ln Z, until they are at most 2 atanh(`eps`) apart or stop improving.

        All of them must hold together with probability 1 - `delta`, since the caller may stop at any one.
        """
        raise NotImplementedError

    def create_sampler(self, context: ExecutionContext) -> SampleGenerator:
        """Return the sampler for the goal "samples" or "largest samples"."""
        raise NotImplementedError

    def bound_rounding_error(self, model: Model) -> float:
        """Return a bound on the total variation distance that rounding adds to a sample of `model`.

        The default covers a sampler whose only error is a relative 2⁻³⁴ in each fugacity.
        """
        return SAMPLER_ROUNDING_PER_VERTEX * (len(model.log_weights) + float(np.abs(model.log_weights).sum()))

    def compute_marginals(self, context: ExecutionContext) -> Marginals:
        """Solve the goal "marginals"."""
        raise NotImplementedError

    def compute_moments(self, context: ExecutionContext) -> Moments:
        """Solve the goal "moments"."""
        raise NotImplementedError

    def compute_coefficients(self, context: ExecutionContext) -> Coefficients:
        """Solve the goal "polynomial" or "largest"."""
        raise NotImplementedError

    def compute_weight_levels(self, context: ExecutionContext) -> list[tuple[int, int]]:
        """Solve the goal "heaviest": return each total weight with its number of sets, largest first."""
        raise NotImplementedError

    def iter_incumbents(self, start: Incumbent, context: ExecutionContext) -> Iterator[Incumbent]:
        """Solve the goal "maximum": improve on `start` until the set's weight equals the upper bound."""
        raise NotImplementedError

    def propose_reweighted_plan(self, submodel: Submodel, limits: ResourceLimits) -> CandidatePlan | None:
        """Return a candidate for the same graph at other weights, or None if it must be planned again."""
        return None


@dataclass(frozen=True, eq=False)
class CandidatePlan:
    """A method's proposal to solve a task on a submodel.

    Parameters
    ----------
    method : str
        The method's name.
    submodel : Submodel
        The components that `solver` solves.
    guarantee : {"exact", "proven", "unproven"}
        The guarantee that `solver` is expected to reach. An unproven candidate is used only for its
        bounds, which must still be valid, and only if there is no other.
    cost : Cost
        The predicted time.
    solver : Solver
        The solver for `submodel.model`.
    reason : str
        Why the candidate is unproven.

    Examples
    --------
    >>> submodel = isampler.Submodel.from_model(isampler.Model.from_weights(isampler.generate("path", 3)))
    >>> isampler.CandidatePlan("custom", submodel, "exact", isampler.Cost(0.1), isampler.Solver()).reason
    ''
    """

    method: str
    submodel: Submodel
    guarantee: Guarantee
    cost: Cost
    solver: Solver
    reason: str = ""


class NotApplicable(NamedTuple):
    """A method's statement that it leaves some components unsolved.

    Parameters
    ----------
    reason : str
        The cause, for the user.
    predicted_seconds : float or None
        None if more time cannot help. Otherwise the time that the method would need, or infinity if that
        is unknown; the planner then asks again if the alternatives fail.

    Examples
    --------
    >>> isampler.NotApplicable("the graph has a cycle").predicted_seconds is None
    True
    """

    reason: str
    predicted_seconds: float | None = None


class PlanningContext(Protocol):
    """The planner's services to a method.

    Examples
    --------
    >>> def get_max_degree(graph, planning: isampler.PlanningContext):
    ...     return planning.get_cache(graph).setdefault("max degree", graph.degrees.max())
    """

    @property
    def context(self) -> ExecutionContext:
        """The seed, the workers and the deadline."""

    def get_cache(self, owner: object) -> dict[Any, Any]:
        """Return a dictionary for pilot results that lives as long as `owner`, a graph or a (sub)model."""

    def plan_subtask(
        self, submodel: Submodel, task: Task, limits: ResourceLimits
    ) -> CandidatePlan | NotApplicable:
        """Plan `task` on all of `submodel` with the registered methods other than the calling ones."""


class Method:
    """A way to count or sample. Its choices depend on operation counts and seeds, never on the clock.

    Attributes
    ----------
    name : str
        The value of `method` that selects it.
    goals : mapping
        Each goal that it supports, with the strongest guarantee that it can give for it.
    uses_reductions : bool
        Whether it receives the reduced model, whose weights are no longer integers.

    Examples
    --------
    >>> class TreeMethod(isampler.Method):
    ...     name, goals = "tree", {"count": "exact"}
    >>> TreeMethod().uses_reductions
    False
    """

    name: ClassVar[str]
    goals: ClassVar[Mapping[Goal, Guarantee]]
    uses_reductions: ClassVar[bool] = False

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        """Return the cost if the method suits the graph, without a pilot. It sets the order of proposals."""
        raise NotImplementedError

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterable[CandidatePlan | NotApplicable]:
        """Yield candidates for disjoint groups of components of `submodel`, which together meet `limits`."""
        raise NotImplementedError
