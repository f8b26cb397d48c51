"""Count and sample the independent sets of a graph, with proven error bounds."""

__version__ = "0.3.0"

# Each name is imported on first use, so that a command loads only what it needs.
lazy from isampler.analysis.fit.result import FitResult
lazy from isampler.analysis.mixing.markov import metropolis, total_variation
lazy from isampler.analysis.mixing.result import Curve, MixingResult
lazy from isampler.analysis.sampling.sample_writer import SampleWriter
lazy from isampler.analysis.scan.crossing import BinderCrossing, find_binder_crossing
lazy from isampler.analysis.scan.result import ScanRow
lazy from isampler.api.batch import Collection, Outcome
lazy from isampler.api.blocks import ResultBlock
lazy from isampler.api.count import count, count_at, samples_needed
lazy from isampler.api.enumeration import Enumeration, enumerate_sets
lazy from isampler.api.fit import fit
lazy from isampler.api.fugacities import fugacity_list
lazy from isampler.api.generate import generate, write_graph
lazy from isampler.api.graphs import info, read_graph, read_graphs
lazy from isampler.api.largest import WeightLevelsResult, largest
lazy from isampler.api.marginals import marginals
lazy from isampler.api.maximum import MaximumResult, maximum
lazy from isampler.api.mixing import CoupledStep, mixing, trace_coupling
lazy from isampler.api.options import Options
lazy from isampler.api.polynomial import polynomial
lazy from isampler.api.sample import Sampler, sample
lazy from isampler.api.scan import scan
lazy from isampler.errors import CutShort, InputError, Interrupted, IsamplerError, UnprovenError
lazy from isampler.graphs.graph import Graph
lazy from isampler.graphs.model import Model
lazy from isampler.graphs.submodel import Submodel
lazy from isampler.jit.dispatcher import compile_listeners
lazy from isampler.methods.base import (
    CandidatePlan,
    Method,
    NotApplicable,
    PlanningContext,
    ResourceLimits,
    Solver,
    Task,
)
lazy from isampler.methods.bounds import Bounds
lazy from isampler.methods.registry import register_method
lazy from isampler.results import (
    CountResult,
    Diagnostics,
    EdgeRatio,
    GraphInfo,
    LargestResult,
    MarginalsResult,
    PolynomialResult,
    Samples,
)
lazy from isampler.runtime.context import ExecutionContext, Progress
lazy from isampler.runtime.cost_model import Cost
lazy from isampler.runtime.dask_executor import connect

__all__ = [
    "BinderCrossing",
    "Bounds",
    "CandidatePlan",
    "Collection",
    "Cost",
    "CountResult",
    "CoupledStep",
    "Curve",
    "CutShort",
    "Diagnostics",
    "EdgeRatio",
    "Enumeration",
    "ExecutionContext",
    "FitResult",
    "Graph",
    "GraphInfo",
    "InputError",
    "Interrupted",
    "IsamplerError",
    "LargestResult",
    "MarginalsResult",
    "MaximumResult",
    "Method",
    "MixingResult",
    "Model",
    "NotApplicable",
    "Options",
    "Outcome",
    "PlanningContext",
    "PolynomialResult",
    "Progress",
    "ResourceLimits",
    "ResultBlock",
    "SampleWriter",
    "Sampler",
    "Samples",
    "ScanRow",
    "Solver",
    "Submodel",
    "Task",
    "UnprovenError",
    "WeightLevelsResult",
    "compile_listeners",
    "connect",
    "count",
    "count_at",
    "enumerate_sets",
    "find_binder_crossing",
    "fit",
    "fugacity_list",
    "generate",
    "info",
    "largest",
    "marginals",
    "maximum",
    "metropolis",
    "mixing",
    "polynomial",
    "read_graph",
    "read_graphs",
    "register_method",
    "sample",
    "samples_needed",
    "scan",
    "total_variation",
    "trace_coupling",
    "write_graph",
]
