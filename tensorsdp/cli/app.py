"""The list of commands."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import pyarrow
import typer

from tensorsdp import process
from tensorsdp.cli.calibrate import calibrate
from tensorsdp.cli.chart import chart
from tensorsdp.cli.check import check
from tensorsdp.cli.demo import demo
from tensorsdp.cli.explain import explain
from tensorsdp.cli.flags import with_query_flags
from tensorsdp.cli.help import GroupedCommand
from tensorsdp.cli.info import info
from tensorsdp.cli.learn import learn
from tensorsdp.cli.next import next
from tensorsdp.cli.outcome import report_failure, reporting
from tensorsdp.cli.plot import plot
from tensorsdp.cli.reasons import reasons
from tensorsdp.cli.replay import replay
from tensorsdp.cli.report import report
from tensorsdp.cli.run import run
from tensorsdp.cli.why import why

COMMANDS = (
    learn,
    run,
    reasons,
    why,
    next,
    replay,
    calibrate,
    check,
    chart,
    report,
    plot,
    explain,
    info,
    demo,
)

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    # Usage errors quote the user's words, which must not be taken for markup.
    rich_markup_mode=None,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command(cls=GroupedCommand)(reporting(with_query_flags(command)))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tensorsdp {version('tensorsdp')}", flush=True)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """The same-decision probability: how likely a decision is to stand, were the hidden variables known."""


def start(arguments: Sequence[str] | None) -> None:
    """Prepare the standard streams, run the command, and exit with its status."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # The caller has closed it.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(sys.stdout.buffer, io.RawIOBase):
            # Under PYTHONUNBUFFERED, a write that a full disk cuts short would lose its end with no error.
            sys.stdout = open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, closefd=False)  # noqa: SIM115
        # A name that the terminal's encoding lacks is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    with process.as_if_absent("pandas"):
        pyarrow.array([])
    try:
        app(arguments, prog_name="tensorsdp", windows_expand_args=False)
    except OSError as error:  # The help or the version could not be printed.
        report_failure(error)
        sys.exit(1)
