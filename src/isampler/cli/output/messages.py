"""The library's messages in terms of command-line options, and hints for a result without a guarantee."""

import ast
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from isampler.cli.output.text import quote_for_shell
from isampler.errors import TimeLimitError

PARAMETER_SPAN = r"`(?P<name>[a-z_]+)(?:=(?P<literal>[^`]*))?`"
# The library quotes the user's text with `repr`. An apostrophe after a word or a span opens no string.
QUOTED_TEXT = r"""(?<![\w`])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
RENAMED_PARAMETERS = {"executor": "scheduler", "address": "scheduler", "fugacities": "fugacity"}
POSITIONAL_METAVARS = {"graph": "GRAPH", "graphs": "GRAPH", "family": "FAMILY", "sizes": "SIZE"}
NEGATABLE_FLAGS = ("header", "bipartite")
REPEATABLE_OPTIONS = ("include", "exclude")
METHOD_SPECIFIC_OPTIONS = ("maximal", "indices", "size", "bound", "steps", "trace", "dry_run")


def rewrite_parameters(message: str, argument_names: Collection[str], user_texts: Iterable[str] = ()) -> str:
    """Replace each span `name` or `name=value` by the option, if the command has it in `argument_names`.

    Quoted strings and occurrences of `user_texts`, such as file names, are not modified.
    """
    if "`" not in message:
        return message

    def replace_span(match: re.Match[str]) -> str:
        name, literal = RENAMED_PARAMETERS.get(match["name"], match["name"]), match["literal"]
        if name in argument_names:
            return POSITIONAL_METAVARS.get(name) or _format_option(name, literal)
        if name == "method" and "coupling" in argument_names:  # `mixing` has a flag for each method
            flag = (literal or "").strip("'\"")
            return f"--{flag}" if flag in argument_names else "--exact or --coupling"
        return match[0]

    verbatim = [re.escape(text) for text in user_texts if "`" in text]
    return re.sub("|".join([*verbatim, QUOTED_TEXT, PARAMETER_SPAN]), replace_span, message)


def _format_option(name: str, literal: str | None) -> str:
    """Return the option with the value of the Python `literal`, quoted for a POSIX shell."""
    option = f"--{name.replace('_', '-')}"
    if literal is None:
        return option
    try:
        value = ast.literal_eval(literal)
    except ValueError, SyntaxError:  # a placeholder such as R, or inf
        return f"{option} {literal}"
    if value is True:
        return option
    if value is False or value is None:
        return f"--no-{name}" if value is False and name in NEGATABLE_FLAGS else f"no {option}"
    items = [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
    if name not in REPEATABLE_OPTIONS:
        items = [shlex.join(items) if name == "start" else ",".join(items)]
    return " ".join(f"{option} {quote_for_shell(item)}" for item in items)


def has_timed_out(arguments: Mapping[str, Any], reason: str, elapsed_seconds: float) -> bool:
    """Return True if --time-limit was given and ended the computation."""
    time_limit = arguments.get("time_limit")
    return time_limit is not None and (elapsed_seconds >= time_limit or str(TimeLimitError()) in reason)


def format_hints(arguments: Mapping[str, Any], reason: str, elapsed_seconds: float, *hints: str) -> list[str]:
    """Return a line with the hints that follow from `arguments` and the nonempty `hints`, or no line.

    A method's `reason` already names the parameters that would remove it, so they are not repeated.
    """
    is_method_optional = not any(arguments.get(name) for name in METHOD_SPECIFIC_OPTIONS)
    general_hints = (
        "a longer --time-limit" if has_timed_out(arguments, reason, elapsed_seconds) else "",
        "--method auto" if is_method_optional and arguments.get("method", "auto") != "auto" else "",
    )
    text = ", or ".join(filter(None, general_hints + hints))
    return [f"  try: {text}"] if text else []
