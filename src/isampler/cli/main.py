"""The `isampler` application and its list of commands."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from isampler import __version__

# Each command is the function of that name, in the module of that name or of COMMAND_MODULES.
COMMANDS = (
    *("count", "sample", "mixing", "marginals", "polynomial", "largest", "maximum", "enumerate"),
    *("scan", "fit", "info", "generate"),
)
COMMAND_MODULES = {"polynomial": "size_counts", "largest": "size_counts"}


class UntypedHelp:
    """A mixin that omits Python type names, such as <bool>, from the help of a command."""

    def format_help(self: Any, context: Any, formatter: Any) -> None:
        for parameter in self.get_params(context):
            parameter.display_type = lambda _: ""
        super().format_help(context, formatter)  # type: ignore[misc]


class Command(UntypedHelp, TyperCommand): ...


class Group(UntypedHelp, TyperGroup): ...


def build_app(first_argument: Sequence[str] = ()) -> typer.Typer:
    """Return the application. If `first_argument` holds a command's name, no other command is imported."""
    names = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(cls=Group, no_args_is_help=True, pretty_exceptions_enable=False, context_settings=names)
    app.callback()(_declare_global_options)
    for name in [name for name in first_argument if name in COMMANDS] or COMMANDS:
        module = import_module(f"isampler.cli.commands.{COMMAND_MODULES.get(name, name)}")
        app.command(cls=Command, epilog=getattr(module, "EPILOG", None))(getattr(module, name))
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"isampler {__version__}")
        raise typer.Exit


VERSION_OPTION = typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")


def _declare_global_options(version: Annotated[bool, VERSION_OPTION] = False) -> None:
    """Count and sample the independent sets of a graph (the hard-core model), with proven error bounds."""
