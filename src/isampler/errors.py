"""The package's exceptions, and the notation for parameters in their messages.

Every message, reason and note names a Python parameter in backticks, as `max_memory` or `header=True`. The
command line rewrites those spans as its own options, so nothing below it mentions a command-line flag.
"""

from collections.abc import Sequence
from typing import Any


def format_parameter(name: str, value: object) -> str:
    """Return the span `name=value`, in which `value` is a Python literal without a backtick."""
    literal = repr(value).replace("`", r"\x60")
    return f"`{name}={literal}`"


class IsamplerError(Exception):
    """The base class of every error that isampler raises.

    Examples
    --------
    >>> issubclass(isampler.InputError, isampler.IsamplerError)
    True
    """


class InputError(IsamplerError, ValueError):
    """A graph, a file or a parameter is invalid.

    Parameters
    ----------
    cause : str
        What is invalid.
    source : str, optional
        The name of the file or graph.
    line : int, optional
        The line number in `source`, from 1.

    Examples
    --------
    >>> print(isampler.InputError("expected two endpoints", "graph.edges", 3))
    graph.edges, line 3: expected two endpoints
    """

    def __init__(self, cause: str, source: str | None = None, line: int | None = None) -> None:
        location = ", ".join(filter(None, (source, f"line {line}" if line else None)))
        super().__init__(f"{location}: {cause}" if location else cause)


class UnprovenError(IsamplerError):
    """No method reached the requested guarantee.

    Parameters
    ----------
    reason : str
        Why there is no guarantee.
    result : object, optional
        The partial result, with valid bounds. It is stored as the attribute `result`.

    Examples
    --------
    >>> isampler.UnprovenError("the treewidth is too large").result is None
    True
    """

    def __init__(self, reason: str, result: Any = None) -> None:
        super().__init__(reason)
        self.result = result


class CutShort(UnprovenError):
    """The time limit passed or the executor failed. The bounds reached before that remain valid.

    Examples
    --------
    >>> issubclass(isampler.CutShort, isampler.UnprovenError)
    True
    """


class TimeLimitError(CutShort):
    """The time limit passed."""

    def __init__(self, reason: str = "the time limit was reached", result: Any = None) -> None:
        super().__init__(reason, result)


class Interrupted(KeyboardInterrupt):
    """The computation was interrupted, as by Ctrl-C.

    Parameters
    ----------
    result : object or None
        The interrupted computation's result, with the bounds that it had reached.
    finished : sequence
        The results that were complete before it, in a list of fugacities.

    Examples
    --------
    >>> isampler.Interrupted(None).finished
    ()
    """

    def __init__(self, result: Any, finished: Sequence[Any] = ()) -> None:
        super().__init__()
        self.result, self.finished = result, finished
