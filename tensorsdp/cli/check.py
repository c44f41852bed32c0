"""`tensorsdp check`."""

from typing import Annotated

import typer

from tensorsdp import QueryError
from tensorsdp.cli.costs import GroupsColumn
from tensorsdp.cli.flags import QueryFlags, without_flags
from tensorsdp.cli.inputs import Errors, OnErrors, whole_cases
from tensorsdp.cli.terminal import show

_BROKEN = 3


@without_flags("variance", "device")
def check(
    flags: QueryFlags,
    cases: Annotated[
        str,
        typer.Argument(metavar="CASES", help="Later cases that had all their tests, such as a random tenth."),
    ],
    groups: GroupsColumn = None,
    errors: OnErrors = Errors.raise_,
) -> None:
    """Say whether the promise of a calibrated --question still holds. The exit status is 3 if it is broken."""
    if flags.question.path is None:
        raise QueryError("check needs --question, with the file that `calibrate -o` wrote")
    query = flags.compile()
    with whole_cases(flags, cases, query, errors) as (table, progress):
        summary = query.check(table, groups=groups, errors=errors.value, progress=progress)
    show(str(summary))
    if summary.verdict == "broken":
        raise typer.Exit(_BROKEN)
