"""The progress bar on a terminal. Rich is imported only when a run lasts long enough to show one."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

lazy from rich import progress as rich_progress
lazy from rich.console import Console

lazy from isampler import Progress

DELAY_SECONDS = 0.3


class ProgressBar:
    """A transient bar on standard error, which appears after `DELAY_SECONDS` without other output."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # log records and compile notices come from worker threads
        self._output_time = time.monotonic()
        self._bar: Any = None
        self._previous: Progress | None = None

    def show_progress(self, progress: Progress) -> None:
        with self._lock, suppress(OSError):
            if time.monotonic() - self._output_time < DELAY_SECONDS:
                return
            bar, previous, self._previous = self._bar or self._start_bar(), self._previous, progress
            is_same_task = previous and (previous.stage, previous.total) == (progress.stage, progress.total)
            if previous and is_same_task and previous.done <= progress.done:
                return bar.update(bar.task_ids[0], completed=progress.done, detail=progress.detail)
            for task_id in bar.task_ids:
                bar.remove_task(task_id)
            bar.add_task(progress.stage, True, progress.total, progress.done, detail=progress.detail)

    @contextmanager
    def suspend(self) -> Iterator[None]:
        """Erase the bar, and keep other threads from drawing it or printing until the block exits."""
        with self._lock:
            self.erase()
            yield

    def erase(self) -> None:
        with self._lock, suppress(OSError):  # after SIGHUP the terminal is gone
            bar, self._bar, self._previous, self._output_time = self._bar, None, None, time.monotonic()
            if bar:
                bar.stop()

    def _start_bar(self) -> Any:
        self._bar = rich_progress.Progress(
            rich_progress.TextColumn("{task.description}", markup=False),
            rich_progress.BarColumn(bar_width=12),
            rich_progress.TextColumn("{task.fields[detail]}", markup=False),
            rich_progress.TimeRemainingColumn(compact=True),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._bar.start()
        return self._bar
