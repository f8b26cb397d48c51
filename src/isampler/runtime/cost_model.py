"""The cost model: the time of each elementary operation, the planner's time budgets, and `Cost`.

Times are seconds on one reference core (Zen 3, AVX2). Methods multiply them by operation counts and never
read the clock, so a seed selects the same plan on every machine. They affect choices, never a guarantee.
"""

import math
from dataclasses import dataclass

# Time budgets.
CHEAP_EXACT_SECONDS = 1.3  # an exact answer within this is preferred to a faster proven one
MAX_EXACT_SECONDS = 90.0  # for an exact answer where no other method gives a guarantee
MAX_PROOF_SECONDS = 300.0  # for a proof by truncated elimination, beyond a multiple of its cost estimate
MAX_ONLY_METHOD_SECONDS = 3600.0  # for either, where the user selected the method
UNPROVEN_BOUNDS_SECONDS = 20.0  # for tightening the bounds where no proof is possible
GAP_REDUCTION_SECONDS = 1.5  # the time that dividing the gap between those bounds by e is worth
MAX_COST_ESTIMATE_FACTOR = 50  # that multiple of the cost estimate, in MAX_PROOF_SECONDS

# The fractions of a cost that planning may spend on reducing it.
SEARCH_FRACTION_OF_BEST = 0.3  # the search for an elimination order, of the best plan found so far
SEARCH_FRACTION_WITHOUT_PROGRESS = 0.1  # the same, after two rounds without an improvement
SEARCH_FRACTION_OF_BUDGET = 0.1  # the same, of the time budget
PILOT_BUDGET_FRACTION = 0.1  # the pilots of truncated elimination, of the best alternative's time

# Variable elimination, for each join, decision-diagram node, pass, or byte that is touched the first time.
JOIN_SECONDS = 150e-9
DIAGRAM_NODE_SECONDS = 40e-9
EXACT_PASS_SECONDS = 1e-4
FIRST_TOUCH_BYTE_SECONDS = 0.5e-9
# Clearing and storing one table word is interpolated between these, by log2 of the table's word count.
TABLE_SIZE_BITS, TABLE_WORD_SECONDS = (19, 26), (0.1e-9, 1e-9)

# One multiply-add in each semiring.
INTEGER_TERM_SECONDS = 0.5e-9
LIMB_PRODUCT_SECONDS = 0.5e-9  # added for each pair of limbs
FLOAT_TERM_SECONDS = 1e-9
EXTENDED_FLOAT_TERM_SECONDS = 2.5e-9
MOMENTS_TERM_SECONDS = 4e-9
LEADING_TERM_SECONDS = 2e-9
RESIDUES_TERM_SECONDS = 1e-9
INTERPOLATION_TERM_SECONDS = 4e-9  # for each prime and pair of points

# Branching, for each visited vertex, word of its adjacency row, and limb of its value.
BRANCH_VERTEX_SECONDS = 2e-9
BRANCH_WORD_SECONDS = 0.7e-9
BRANCH_LIMB_SECONDS = 0.15e-9

# The search for an exact plan.
CLASSIFY_VERTEX_SECONDS = 1e-8
CIRCUIT_SECONDS, CIRCUIT_VERTEX_SECONDS = 5e-4, 2e-6
TREE_ROTATION_SECONDS = 120e-9
PROBE_VERTEX_SECONDS = 20e-6

# Samples from exact tables: for each vertex of a bag, and typically for each vertex of the graph.
SAMPLE_BAG_VERTEX_SECONDS = 8e-9
TYPICAL_EXACT_SAMPLE_VERTEX_SECONDS = 8e-8

# Truncated elimination. A batch is 512 lanes, and the typical values are those of a grid at fugacity 1.
TRUNCATED_STARTUP_SECONDS = 0.03
FRONT_ORDER_VERTEX_SECONDS = 6e-7
PASS_CALL_SECONDS, PASS_VERTEX_SECONDS = 3e-4, 3e-7
PASS_ENTRY_SECONDS, PASS_SCAN_SECONDS, PASS_TERM_SECONDS = 2e-8, 1e-10, 2.5e-8
PROPOSAL_CALL_SECONDS, PROPOSAL_VERTEX_SECONDS, PROPOSAL_TERM_SECONDS = 2e-4, 5e-7, 3e-8
NARROW_PROPOSAL_TERM_SECONDS = 1.8e-8  # with 32-bit sums
ACCEPTED_SAMPLE_VERTEX_SECONDS = 1.5e-9
TYPICAL_PASS_VERTEX_SECONDS = 2e-6
TYPICAL_PROPOSAL_VERTEX_SECONDS = 9e-7
TYPICAL_COALESCENCE_VERTEX_SECONDS = 8e-7
HUB_COST_FACTOR = 10  # multiplies the cost estimate on a graph with hubs
FIRST_PILOT_VERTEX_SECONDS = 1e-5  # the first pilot's budget, however cheap the alternative is
JOINT_GROUP_SECONDS, JOINT_GROUP_VERTEX_SECONDS = 0.5, 3e-5  # components that cost more together are split

# Sweeps of 512 lanes.
BOUNDING_SWEEP_SECONDS, BOUNDING_ARC_SECONDS = 20e-9, 1e-9
FAIR_DRAW_SECONDS, BIASED_DRAW_SECONDS = 3e-9, 35e-9  # a Bernoulli draw of probability 1/2, and of any other
SHORT_THRESHOLD_SECONDS = 14e-9  # comparing a clique's draw with a threshold of at most 8 binary digits
GLAUBER_VERTEX_SECONDS, GLAUBER_EDGE_SECONDS = 5e-9, 2e-9
GLAUBER_ARC_SECONDS = 0.6e-9  # with the draws counted separately
ANNEALING_VERTEX_SECONDS, ANNEALING_ARC_SECONDS, ANNEALING_CLASS_SECONDS = 8e-9, 0.8e-9, 600e-9
TYPICAL_ANNEALING_VERTEX_SECONDS = 10e-9
ANNEALING_BATCH_SECONDS = 5e-4

# Maximum-weight sets. HiGHS's time doubles with each MILP_DOUBLING_GAP vertices between the initial bounds.
LOCAL_SEARCH_ARC_SECONDS, BRANCH_AND_BOUND_WORD_SECONDS = 5e-9, 1.5e-9
MILP_STARTUP_SECONDS, MILP_EDGE_SECONDS, MILP_DOUBLING_GAP = 0.6, 1e-4, 1.0

FOURIER_LINK_SECONDS = 15e-9  # one link of a decision diagram, at one frequency

# A round of the search for a relaxation.
RELAXATION_ROUND_SECONDS, RELAXATION_ROUND_VERTEX_SECONDS, RELAXATION_ROUND_ARC_SECONDS = 1.5e-3, 1e-6, 1.8e-7

EDGE_RATIO_SECONDS = 1e-9  # times the cube of the edge count
FIT_STEP_SECONDS, FIT_VERTEX_SECONDS = 2e-3, 3e-6  # one optimizer step, excluding its plan


@dataclass(frozen=True)
class Cost:
    """The predicted time of a computation.

    Parameters
    ----------
    seconds : float
        The time on one thread. The planner compares only this, so the thread count never changes a plan.
    parallel_fraction : float
        The fraction of `seconds` that splits into independent tasks.
    task_count : float
        The number of those tasks.
    device_seconds : float
        The time of that fraction on an accelerator, or infinity if it cannot run on one.

    Examples
    --------
    >>> isampler.Cost(10.0, parallel_fraction=0.8, task_count=4).predict_elapsed(16)
    4.0
    """

    seconds: float
    parallel_fraction: float = 0.0
    task_count: float = math.inf
    device_seconds: float = math.inf

    def predict_elapsed(self, thread_count: int, has_device: bool = False) -> float:
        """Return the wall-clock seconds on `thread_count` threads, or on an accelerator if that is faster."""
        parallel_seconds = self.seconds * self.parallel_fraction if self.parallel_fraction else 0.0
        elapsed = parallel_seconds / min(thread_count, self.task_count)
        return self.seconds - parallel_seconds + min(elapsed, self.device_seconds if has_device else math.inf)
