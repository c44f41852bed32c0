"""The class of every command. Its `--help` has the flags in groups, and its flags may come from a question file."""

from typing import Any

from typer import BadParameter
from typer.core import TyperCommand

from tensorsdp.cli.question import lay_flags_over_the_file, locate

# A flag that is in none of these belongs to its command alone, and is listed after the first two groups.
_GROUPS = {
    "The decision": "question decision threshold bands most_probable utilities best_action score",
    "What might change it": "hidden sensors health min_sdp doubt_tables models",
    "This command": "",
    "The readings": "reading row observed ignore bins titles missing decimal thousands sheet encoding errors",
    "Over time": "lasts time unit step time_format time_zone only state start_from",
    "The method and its limits": "method variance tolerance confidence seed memory_limit max_work",
    "Where it runs": "threads device workers scheduler",
}


class GroupedCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            rest = super().parse_args(ctx, args)
        except BadParameter as error:
            locate(ctx, error)
            raise
        lay_flags_over_the_file(ctx)
        return rest

    def format_options(self, ctx: Any, formatter: Any) -> None:
        places = {
            name: (title, at) for title, names in _GROUPS.items() for at, name in enumerate(names.split())
        }
        records: dict[str, list[Any]] = {title: [] for title in ("Arguments", *_GROUPS)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                own = "Arguments" if parameter.param_type_name == "argument" else "This command"
                title, at = places.get(parameter.name or "", (own, 0))
                records[title].append((at, record))
        for title, lines in records.items():
            if lines:
                with formatter.section(title):
                    formatter.write_dl([record for _, record in sorted(lines, key=lambda line: line[0])])
