"""The flags that state a query, defined once for every command that takes one."""

import codecs
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tensorsdp import Model, Query, QueryError, files
from tensorsdp.cli.question import QuestionFile
from tensorsdp.files import Notation
from tensorsdp.text import quote

NetworkPath = Annotated[
    str, Argument(metavar="NETWORK", help="A BIF, XMLBIF, Hugin, GeNIe, Netica, UAI or .dsc file.")
]

ReadingPairs = Annotated[
    list[str] | None, Option("--reading", metavar="A=x,B=y", help="One reading, given on the command line.")
]

Command = Callable[..., None]

_UNUSED: dict[Command, tuple[str, ...]] = {}


class Method(StrEnum):
    auto = "auto"
    exact = "exact"
    dense = "dense"
    enumerate = "enumerate"
    bound = "bound"
    certified = "certified"
    sampled = "sampled"


class Device(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


class Decimal(StrEnum):
    point = "."
    comma = ","


BinsPath = Annotated[
    str | None,
    Option(
        "--bins", metavar="FILE", help="A CSV file of variable,state,low,high, so that numbers can be read."
    ),
]
DecimalMark = Annotated[
    Decimal | None,
    Option("--decimal", help="The decimal mark of numbers in files and readings. Default: a point."),
]
ThousandsMark = Annotated[
    str | None,
    Option("--thousands", metavar="MARK", help="The mark that groups their digits: , . ' or a space."),
]


def notation_of(decimal: Decimal | None, thousands: str | None) -> Notation:
    return files.notation(decimal and decimal.value, thousands)


def _text_encoding(name: str) -> str:
    try:
        "".encode(name)
        codecs.getincrementaldecoder(name)
    except (LookupError, ValueError):
        raise typer.BadParameter(
            f"{quote(name)} is not an encoding, such as utf-8, cp1252 or utf-16"
        ) from None
    return name


def _flag(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


GapCodes = Annotated[
    list[str] | None,
    _flag(
        "-999,Q*=9",
        "What stands for a gap, in all columns or in some; '' if nothing does.",
    ),
]
HeaderRows = Annotated[
    int, Option(metavar="N", min=1, help="The rows of the header, of which the first names the columns.")
]
Sheet = Annotated[str | None, _flag("NAME", "The sheet of a workbook. Default: the one with readings.")]
Encoding = Annotated[
    str, Option(metavar="NAME", help="The text encoding of the rows.", callback=_text_encoding)
]


@dataclass(frozen=True)
class QueryFlags:
    """A network file, how to read the readings, and the keywords of `compile`.

    `question` has the values of all that were typed, beside those of its file, and makes the query.
    """

    network: NetworkPath
    question: QuestionFile = None
    decision: Annotated[
        str | None, _flag("VAR=STATE", "The decision event. VAR=a,b stands for either state.")
    ] = None
    most_probable: Annotated[
        str | None, _flag("VAR", "Decide on this variable's likeliest state, with no threshold.")
    ] = None
    threshold: Annotated[float | None, _flag("T", "The probability that the decision needs.")] = None
    bands: Annotated[
        str | None,
        _flag("A=0,B=0.2", "Instead of a threshold: each action, and its lowest probability or total."),
    ] = None
    utilities: Annotated[
        str | None, _flag("FILE", "Decide by a CSV file with a column for each variable and for each action.")
    ] = None
    best_action: Annotated[
        str | None,
        _flag("NODE", "Decide on this decision node of an influence diagram, by expected utility."),
    ] = None
    score: Annotated[
        str | None, _flag("FILE", "Decide by adding up a CSV file of variable,state,points, with --bands.")
    ] = None
    hidden: Annotated[
        list[str] | None, _flag("A,B*", "Variables that may come to be known; '' for none.")
    ] = None
    sensors: Annotated[list[str] | None, _flag("A,B*", "Sensors whose health is hidden.")] = None
    health: Annotated[
        str | None,
        _flag(
            "MODEL",
            "How sensors fail: stuck=RATE, no-lying, or independent, which is the default for binary ones.",
        ),
    ] = None
    doubt_tables: Annotated[
        float | None,
        _flag("SAMPLE_SIZE", "Hide the true tables too, as if each row rested on so many cases."),
    ] = None
    models: Annotated[
        int | None, Option(metavar="N", min=1, help="The networks that --doubt-tables draws. Default: 100.")
    ] = None
    observed: Annotated[
        list[str] | None, _flag("A,B*", "The columns to take as evidence. Default: all that name a variable.")
    ] = None
    ignore: Annotated[list[str] | None, _flag("A,B*", "Columns to leave out of the evidence.")] = None
    bins: BinsPath = None
    titles: Annotated[
        bool,
        Option(
            "--titles/--no-titles", help="Whether columns and cells may go by the network's display titles."
        ),
    ] = True
    missing: GapCodes = None
    decimal: DecimalMark = None
    thousands: ThousandsMark = None
    sheet: Sheet = None
    header_rows: HeaderRows = 1
    encoding: Encoding = "utf-8"
    method: Annotated[Method | None, Option(help="Default: auto, which is exact where that fits.")] = None
    variance: Annotated[
        bool | None, Option("--variance/--no-variance", help="Default: computed where it is cheap.")
    ] = None
    memory_limit: Annotated[
        str | None, _flag("SIZE", "Working memory for all threads together. Default: 4GiB.")
    ] = None
    max_work: Annotated[float | None, _flag("OPERATIONS", "The most work for one row.")] = None
    min_sdp: Annotated[
        str | None, _flag("LEVEL", "The SDP that you need, or one for each decision: yes=0.9,no=0.995.")
    ] = None
    tolerance: Annotated[
        float | None,
        _flag("WIDTH", "An interval's half-width. Default: from 0.001 near an SDP of 1, to 0.01."),
    ] = None
    confidence: Annotated[float | None, _flag("LEVEL", "A sampled interval's level. Default: 0.99.")] = None
    seed: Annotated[int | None, _flag("N", "The seed for sampling. Default: 0.")] = None
    threads: Annotated[int | None, _flag("N", "Default: the cores that this process may use.")] = None
    device: Annotated[Device | None, Option(help="Default: cpu.")] = None

    def __post_init__(self) -> None:
        self.question.check()

    @property
    def files(self) -> list[str]:
        """Those that the query is read from."""
        return [self.network, *self.question.files]

    @property
    def notation(self) -> Notation:
        return notation_of(self.decimal, self.thousands)

    def model(self) -> Model:
        whole: Model = self.question.model(self.network)
        return whole

    def read_whole(self, path: str, query: Query, errors: Any) -> Any:
        """A file of readings, for a command that needs all its rows at once."""
        return files.read_whole(
            path,
            query,
            errors=errors,
            notation=self.notation,
            encoding=self.encoding,
            sheet=self.sheet,
            header_rows=self.header_rows,
        )

    def compile(self) -> Query:
        """Read the network and compile the query."""
        model = self.model()
        if model.transitions:
            raise QueryError(
                f"{self.network} is a dynamic network, which only `plot` and a local `run` can track"
            )
        return self.compile_for(model)

    def compile_for(self, model: Model) -> Query:
        query: Query = self.question.compile(model)
        return query


def without_flags(*names: str) -> Callable[[Command], Command]:
    """Mark the fields of `QueryFlags` that a command has no use for. It does not take them."""

    def mark(command: Command) -> Command:
        _UNUSED[command] = names
        return command

    return mark


def with_query_flags(command: Command) -> Command:
    """Spread a command's `flags: QueryFlags` parameter, if it has one, into one parameter a flag."""
    own = dict(inspect.signature(command).parameters)
    if own.pop("flags", None) is None:
        return command
    every = inspect.signature(QueryFlags).parameters
    shared = {name: each for name, each in every.items() if name not in _UNUSED.get(command, ())}

    @functools.wraps(command)
    def spread(**arguments: Any) -> None:
        command(flags=QueryFlags(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*shared.values(), *own.values())]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {each.name: each.annotation for each in parameters}
    return spread
