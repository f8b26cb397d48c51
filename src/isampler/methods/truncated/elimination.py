"""One pass of truncated elimination: its strips, its limits, and the sums for its deterministic bounds.

Each strip starts with empty buckets, as if the earlier vertices did not exist. Its pending terms converge to
those of a sequential pass as correlations decay. The preceding strip overlaps it up to a *checkpoint* where
the two nearly agree, and their remaining difference is added to the bounds. docs/guarantees.md has the proof.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.methods.truncated.kernels.elimination import MAX_BUCKET_NORM, MAX_RESIDUAL, MIN_RESIDUAL
from isampler.methods.truncated.proposal import CHUNK_VERTEX_COUNT, Chunk, Proposal, map_tasks
from isampler.methods.truncated.workspace import UNIT, EliminationWorkspace, PendingTerms, TruncationLevel
from isampler.runtime.cancellation import CancellationToken

MAX_LOG_WEIGHT = MAX_BUCKET_NORM * UNIT  # 2^24, in magnitude
MIN_CALL_VERTEX_COUNT, MIN_CALL_SECONDS = 16, 0.004  # the limits are checked between kernel calls
# The difference between two strips' terms, in units of the width that one front adds to the bounds.
TARGET_MISMATCH_FRONTS = 4  # the overlap ends at the first checkpoint within this
MAX_MISMATCH_FRONTS = 16  # if the last checkpoint exceeds this, the pass is repeated as a single strip


class Strip(NamedTuple):
    """A strip's first vertex, its checkpoints, and the size of its front.

    The checkpoints ascend, and are at most the next strip's `start`. Only the first strip has none.
    """

    start: int = 0
    checkpoints: Sequence[int] = ()
    front_size: float = 0.0


class MemoryLimitError(Exception):
    """A pass needs more than `max_bytes`."""


@dataclass
class StripState:
    """A strip's results so far. Those for the vertices before `first_vertex` are discarded in the end."""

    first_vertex: int = 0
    snapshots: list[PendingTerms] = field(default_factory=list)  # at the checkpoints
    has_snapshots: threading.Event = field(default_factory=threading.Event)
    chunks: list[Chunk] = field(default_factory=list)
    record_sums: list[tuple[int, list[float]]] = field(default_factory=list)  # by each call's first vertex
    call_size: int = MIN_CALL_VERTEX_COUNT
    kept_bytes: int = 0
    # These only grow, so whether their totals exceed a limit does not depend on the threads' schedule.
    peak_bytes: int = 0
    seconds: float = 0.0

    def get_kept_chunks(self) -> list[Chunk]:
        return [chunk for chunk in self.chunks if chunk.conditionals.first_vertex >= self.first_vertex]

    def get_kept_sums(self) -> list[list[float]]:
        return [row for vertex, row in self.record_sums if vertex >= self.first_vertex]


@dataclass
class EliminationPass:
    """`is_compressed` permits a smaller and faster proposal, with a larger weight bound."""

    model: Model
    level: TruncationLevel
    token: CancellationToken
    max_seconds: float = math.inf
    max_bytes: float = math.inf
    is_compressed: bool = False

    def run(self, strips: Sequence[Strip] = (Strip(),), thread_count: int = 1) -> Proposal | None:
        """Return None if the predicted time exceeds `max_seconds` or a coefficient could overflow.

        Raise `MemoryLimitError` if the arrays exceed `max_bytes`.
        """
        graph, log_weights = self.model.graph, self.model.log_weights
        if np.abs(log_weights).max(initial=0) > MAX_LOG_WEIGHT:
            return None
        fixed_log_weights = np.rint(log_weights / UNIT).astype(np.int64)
        weight_error = float(np.abs(log_weights - UNIT * fixed_log_weights).sum())
        self.strips, self.states = strips, [StripState() for _ in strips]
        eliminate_strip = partial(self._eliminate_strip, fixed_log_weights)
        try:
            if not all(map_tasks(eliminate_strip, range(len(strips))[::-1], thread_count)):
                return self.run()
        except TimeoutError, OverflowError:
            return None
        rows = chain(*(state.get_kept_sums() for state in self.states))
        sums = (UNIT * math.fsum(column) for column in zip(*rows, strict=True))
        constant, min_residual, max_residual, storage_error, magnitude = sums
        sum_error = 2.0**-39 * (magnitude + weight_error + float(np.abs(log_weights).sum()))
        error = UNIT * graph.vertex_count + weight_error + sum_error
        lower, upper = constant + min_residual - error, constant + max_residual + error
        chunks = [state.get_kept_chunks() for state in self.states]
        ranges = [range(*ends) for ends in pairwise(accumulate(map(len, chunks), initial=0))]
        seconds = sum(state.seconds for state in self.states)
        return Proposal(self.model, list(chain(*chunks)), ranges, lower, upper, storage_error, seconds)

    def _eliminate_strip(self, log_weights: Array, index: int) -> bool:
        """Eliminate a strip up to a checkpoint of the next. Return False if their terms agree at none."""
        state, graph, is_last = self.states[index], self.model.graph, index + 1 == len(self.strips)
        end = graph.vertex_count if is_last else self.strips[index + 1].checkpoints[-1]
        vertices = range(self.strips[index].start, end)
        is_compressed = self.is_compressed and not self.level.is_majorizing
        try:
            workspace = EliminationWorkspace(graph, log_weights, self.level, is_compressed, vertices)
            for checkpoint in self.strips[index].checkpoints:
                self._eliminate_until(state, workspace, checkpoint)
                state.snapshots.append(snapshot := workspace.copy_terms())
                state.kept_bytes += sum(array.nbytes for array in snapshot)
        finally:
            state.has_snapshots.set()
        self._eliminate_until(state, workspace, end if is_last else self.strips[index + 1].checkpoints[0])
        return is_last or self._join_next_strip(index, workspace)

    def _join_next_strip(self, index: int, workspace: EliminationWorkspace) -> bool:
        state, vertex_count = self.states[index], self.model.graph.vertex_count
        (_, checkpoints, front_size), successor = self.strips[index + 1], self.states[index + 1]
        successor.has_snapshots.wait()  # that strip started first, so this cannot deadlock
        # If it has failed, snapshots are missing, but its own exception is the one that `run` sees.
        for checkpoint, snapshot in zip(checkpoints, successor.snapshots, strict=True):
            self._eliminate_until(state, workspace, checkpoint)
            differences = workspace.copy_terms().subtract_terms(snapshot, vertex_count)
            negative, positive = float(differences.clip(max=0).sum()), float(differences.clip(min=0).sum())
            width = sum(row[MAX_RESIDUAL] - row[MIN_RESIDUAL] for _, row in state.record_sums)
            front_width = front_size * (1 + width / (checkpoint - workspace.start))  # 1 is for rounding
            if positive - negative <= TARGET_MISMATCH_FRONTS * front_width:
                break
        state.record_sums.append((checkpoint, [0.0, negative, positive, 0.0, positive - negative]))
        successor.snapshots, successor.first_vertex = [], checkpoint
        return positive - negative <= MAX_MISMATCH_FRONTS * front_width

    def _eliminate_until(self, state: StripState, workspace: EliminationWorkspace, end: int) -> None:
        """Eliminate the strip's remaining vertices before `end`, in whole chunks."""
        for chunk_start, chunk_end in pairwise([*range(workspace.next_vertex, end, CHUNK_VERTEX_COUNT), end]):
            while (vertex := workspace.next_vertex) < chunk_end:
                state.peak_bytes = max(state.peak_bytes, workspace.reserve_capacity() + state.kept_bytes)
                if sum(each.peak_bytes for each in self.states) > self.max_bytes:
                    raise MemoryLimitError(f"the pass needs more than {self.max_bytes} bytes")
                records = workspace.eliminate_vertices(min(state.call_size, chunk_end - vertex), self.token)
                magnitude = np.abs(records).sum(dtype=float)
                state.record_sums.append((vertex, [*records.sum(axis=0, dtype=float), magnitude]))
                previous_seconds, state.seconds = state.seconds, workspace.predict_seconds()
                if sum(each.seconds for each in self.states) > self.max_seconds:
                    raise TimeoutError(f"the pass needs more than {self.max_seconds} predicted seconds")
                if state.seconds - previous_seconds < MIN_CALL_SECONDS:
                    state.call_size = min(2 * state.call_size, CHUNK_VERTEX_COUNT)
            state.chunks.append(workspace.flush_chunk(chunk_start))
            state.kept_bytes += state.chunks[-1].byte_count
