"""One invocation of a command: its arguments, its output, its messages and its exit status."""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any
lazy import logging

import isampler
from isampler.cli import BAD_INPUT_STATUS, INTERRUPTED_STATUS, UNPROVEN_STATUS
from isampler.cli.interrupts import interrupt_handler
from isampler.cli.output import files, messages, text
from isampler.cli.output.progress_bar import ProgressBar
from isampler.errors import InputError, IsamplerError, UnprovenError
lazy from isampler.cli.plots.figure import check_plot_path

SESSION_OPTIONS = ("json", "csv", "quiet", "verbose", "best_effort", "plot", "scheduler")


class Session:
    """Results go to standard output and messages to standard error.

    `arguments` has every argument of the command, and `options` the shared ones that the library takes.
    """

    def __init__(self, arguments: Mapping[str, Any], shared_names: Iterable[str]) -> None:
        self.arguments = arguments
        self.options: Any = {name: arguments[name] for name in shared_names if name not in SESSION_OPTIONS}
        self.is_json, self.is_csv = bool(arguments.get("json")), bool(arguments.get("csv"))
        self.is_best_effort = bool(arguments.get("best_effort"))
        self.plot_path: Path | None = arguments.get("plot")
        self.csv_columns: Sequence[str] = ()
        self.graph_name = ""  # of the graph that messages are about
        self.exit_status = 0
        self._has_csv_header = self._has_compile_notice = False
        self._progress_bar, self._is_output_terminal = ProgressBar(), sys.stdout.isatty()

    def run_command(self, command: Callable[[], None]) -> int:
        """Call `command`, report its errors, and return the exit status."""
        try:
            with ExitStack() as stack:
                self._acquire_resources(stack)
                command()
        except BrokenPipeError:
            pass  # the reader, such as head(1), needs no more output
        except IsamplerError as error:
            self.report_error(error)
        except OSError as error:
            self.report_error(InputError(error.strerror or str(error), str(error.filename or "")))
        except MemoryError:
            self.report_error(InputError("out of memory"))
        except KeyboardInterrupt:
            return INTERRUPTED_STATUS
        return self.exit_status

    def get_arguments(self, *names: str) -> dict[str, Any]:
        """Return those of the arguments `names` that the command has."""
        return {name: self.arguments[name] for name in names if name in self.arguments}

    def _acquire_resources(self, stack: ExitStack) -> None:
        if self.is_json and self.is_csv:
            raise InputError("--json and --csv are mutually exclusive")
        files.check_output_paths(self.arguments)
        if self.plot_path:
            check_plot_path(self.plot_path)
        isampler.compile_listeners.append(self._print_compile_notice)
        stack.callback(isampler.compile_listeners.remove, self._print_compile_notice)
        stack.callback(self._progress_bar.erase)
        if sys.stderr.isatty() and not self.arguments.get("quiet"):
            self.options["progress"] = self._progress_bar.show_progress
        if self.arguments.get("verbose"):
            logger = logging.getLogger("isampler")
            handler = logging.StreamHandler(SimpleNamespace(write=self._print_messages))
            handler.terminator = ""
            handler.setFormatter(logging.Formatter("%(name)s: %(message)s"))
            stack.callback(logger.setLevel, logger.level)
            stack.callback(logger.removeHandler, handler)
            logger.setLevel(logging.INFO)
            logger.addHandler(handler)
        if address := self.arguments.get("scheduler"):
            cluster = isampler.connect(address, self.options.get("time_limit"))
            self.options["executor"] = stack.enter_context(cluster)

    def _print_compile_notice(self) -> None:
        if not self._has_compile_notice:
            self._has_compile_notice = True
            self.print_summary("Compiling for this processor, which takes some seconds the first time...")

    def write(self, data: bytes | memoryview) -> None:
        """Write whole lines of results. With this method, a session is a binary stream."""
        if self._is_output_terminal:
            self._progress_bar.erase()
        with interrupt_handler.defer():
            files.write_standard_output(data)

    def print_lines(self, *lines: str) -> None:
        self.write("\n".join((*lines, "")).encode(errors="surrogateescape"))

    def format_json(self, result: Any) -> str:
        return text.format_json(result, self.rewrite_message)

    def create_set_writer(self, graph: isampler.Graph, fields: Mapping[str, object]) -> isampler.SampleWriter:
        """Return a writer of sets as shell words or, with --json, as objects that also have `fields`."""
        labels = map(str, graph.get_labels())
        if not self.is_json:
            return isampler.SampleWriter(map(text.quote_for_shell, labels))
        prefix = self.format_json({**fields, "set": []}).removesuffix("]}")
        return isampler.SampleWriter(map(json.dumps, labels), ", ", prefix, "]}\n")

    def print_json(self, result: Any) -> None:
        self.print_lines(self.format_json(result))

    def print_csv_rows(self, *rows: Mapping[str, object]) -> None:
        """Print the `csv_columns` of `rows`, after the header. The caller applies `escape_cell` to labels."""
        self.print_csv_cells([row.get(column) for column in self.csv_columns] for row in rows)

    def print_csv_cells(self, rows: Iterable[Sequence[object]]) -> None:
        writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
        if not self._has_csv_header:
            self._has_csv_header = True
            writer.writerow(self.csv_columns)
        writer.writerows(rows)
        self.write(buffer.getvalue().encode(errors="surrogateescape"))

    def print_table(self, columns: Sequence[str], rows: Iterable[Sequence[Any]], text_width: int = 0) -> None:
        """Print `rows` as CSV or, without --csv, their first `text_width` cells separated by tabs."""
        if not self.is_csv:
            return self.print_lines(*("\t".join(row[:text_width]) for row in rows))
        self.csv_columns = columns
        self.print_csv_cells(rows)

    def print_summary(self, *lines: str) -> None:
        if lines and not self.arguments.get("quiet"):
            self._print_messages(*lines)

    def report_unproven(self, reason: str | None, elapsed_seconds: float, *hints: str) -> None:
        """Print the hints for a result that has no guarantee, and set the exit status."""
        self.print_summary(*messages.format_hints(self.arguments, reason or "", elapsed_seconds, *hints))
        self.exit_status = self.exit_status or UNPROVEN_STATUS

    def report_error(self, error: Exception, *hints: str, prefix: str = "") -> None:
        """Print `error` and set the exit status, in which bad input outranks a missing guarantee."""
        if isinstance(error, UnprovenError):
            self._print_messages(f"isampler: unproven: {prefix}{error}")
            self.report_unproven(str(error), 0, *hints)
        else:
            self._print_messages(f"isampler: error: {prefix}{error}")
            self.exit_status = BAD_INPUT_STATUS

    def rewrite_message(self, message: str) -> str:
        user_texts = map(str, (self.graph_name, *self.arguments.values()))
        return messages.rewrite_parameters(message, self.arguments, user_texts)

    def _print_messages(self, *lines: str) -> None:
        output = "\n".join(text.escape_control_characters(self.rewrite_message(line)) for line in lines)
        with self._progress_bar.suspend(), suppress(OSError):  # an unread message must not lose a result
            print(output, file=sys.stderr)
