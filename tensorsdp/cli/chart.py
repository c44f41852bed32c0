"""`tensorsdp chart`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tensorsdp import QueryError, TooLargeError
from tensorsdp.cli.calibrate import GapsMeaning, Known, Miss, NewCases, PromiseConfidence
from tensorsdp.cli.costs import Costs, cost_files, read_costs
from tensorsdp.cli.flags import QueryFlags, without_flags
from tensorsdp.cli.inputs import Errors, OnErrors, whole_cases
from tensorsdp.cli.outputs import refuse_overwriting
from tensorsdp.cli.terminal import say, show
from tensorsdp.questions import spelling
from tensorsdp.text import counted

_MUCH_DEARER = 1.25


@without_flags("variance", "device", "min_sdp", "confidence")
def chart(
    flags: QueryFlags,
    cases: NewCases,
    output: Annotated[
        list[str] | None,
        typer.Option(
            "-o", "--output", metavar="OUT", help="A .html or .json file to write. It may be repeated."
        ),
    ] = None,
    miss: Miss = "0.05",
    sureness: PromiseConfidence = 0.9,
    costs: Costs = None,
    gaps: GapsMeaning = None,
    known: Known = None,
    steps: Annotated[
        int, typer.Option(metavar="N", min=1, help="The most steps that the chart may have.")
    ] = 200,
    errors: OnErrors = Errors.raise_,
) -> None:
    """Make a flow chart that needs no Python, with the promise of `calibrate`. Without -o, print its steps."""
    for path in output or ():
        if Path(path).suffix.lower() not in (".json", ".html", ".htm"):
            raise QueryError(
                f"{path}: a chart is written as a page or as JSON, so end its name with .html or .json"
            )
        if not Path(path).parent.is_dir():
            raise QueryError(f"{path}: there is no such folder to write it in")
        refuse_overwriting(path, *flags.files, cases, *cost_files(costs))
    if "groups" in flags.question.defaults():
        raise QueryError(f"{flags.question.path} asks for a promise by group, which a chart cannot make")
    query = flags.compile()
    wishes: dict[str, Any] = {
        "costs": read_costs(query, costs, flags),
        "miss": spelling.levels(miss, "--miss"),
        "confidence": sureness,
        "gaps": gaps and gaps.value,
        "known": known and spelling.name_list(known, query.network.variables, "--known"),
        "errors": errors.value,
    }
    with whole_cases(flags, cases, query, errors, times=2) as (table, progress):
        found = query.chart(table, **wishes, steps=steps, progress=progress)
        summary = found.replay(table, errors=errors.value).summary()
        for path in output or ():
            found.save(path)
        try:
            calibrated = query.calibrate(table, **wishes, progress=progress).replay.summary().mean_cost
            beside = f"{calibrated:.4g} under `calibrate`"
        except (QueryError, TooLargeError) as error:
            calibrated = summary.mean_cost
            beside = f"no figure under `calibrate` ({error.args[0]})"
    if not output:
        show(str(found))
    say(str(summary))
    say(
        f"The chart has {counted(len(found), 'step')}. Its mean cost on these cases is {summary.mean_cost:.4g}, "
        f"against {beside}, and {summary.full_cost:.4g} for all tests."
    )
    if summary.mean_cost > _MUCH_DEARER * calibrated:
        say(
            "warning: the chart costs much more than the rule of `calibrate`, which weighs all that is known at once"
        )
