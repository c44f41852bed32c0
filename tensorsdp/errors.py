"""Every error and warning that tensorsdp raises."""

import sys
import warnings
from typing import NamedTuple


class Remedy(NamedTuple):
    """A way out that a message names. Its `text` may have a place for a keyword, which the command spells as a flag.

    >>> remedy = Remedy("use {}", "method", "exact")
    >>> remedy.spelt(as_flag=False), remedy.spelt(as_flag=True)
    ("use method='exact'", 'use --method exact')
    """

    text: str
    keyword: str = ""
    value: object = None

    def spelt(self, as_flag: bool) -> str:
        name = self.keyword.replace("_", "-")
        value = self.value
        if not as_flag:
            option = self.keyword if value is None else f"{self.keyword}={value!r}"
        elif value is False:
            option = f"--no-{name}"
        else:
            option = f"--{name}" if value is None else f"--{name} {value}"
        return self.text.replace("{}", option)


Remedies = tuple[Remedy, ...]
HIDE_FEWER = Remedy("hide fewer variables")
USE_CPU = Remedy("use {}", "device", "cpu")


class _Message(Exception):
    """Its arguments are the cause, and then any remedies."""

    def text(self, as_flags: bool = False) -> str:
        """The message. With `as_flags`, it names the command's flags in place of Python's keywords."""
        cause, *remedies = self.args or ("",)
        ways = [remedy.spelt(as_flags) for remedy in remedies]
        if not ways:
            return str(cause)
        advice = ways[0] if len(ways) == 1 else f"{', '.join(ways[:-1])}, or {ways[-1]}"
        return f"{cause}. {advice[0].upper()}{advice[1:]}"

    def __str__(self) -> str:
        return self.text()


class TensorSDPError(_Message):
    """The base of all tensorsdp errors."""


class NetworkError(TensorSDPError, ValueError):
    """A network, or the file that should hold one, is not valid."""


class QueryError(TensorSDPError, ValueError):
    """A question does not fit its network, or one of its options is not valid."""


class QuestionError(QueryError):
    """A question file is damaged, or one of its values, or of a command's flags, is not of the right form."""


class ReadingError(TensorSDPError, ValueError):
    """Readings, or the file that should hold them, are not valid."""


class TooLargeError(TensorSDPError):
    """A job is past `memory_limit` or `max_work`. It is raised before anything large is allocated."""


class DeviceError(TensorSDPError):
    """The chosen device cannot be used."""


class TensorSDPWarning(_Message, UserWarning):
    """The base of all tensorsdp warnings."""


class NetworkWarning(TensorSDPWarning):
    """A network was accepted, but one of its tables was mended or may not say what its author meant."""


class ReadingWarning(TensorSDPWarning):
    """Readings were accepted, but may not say what their author meant."""


class RowWarning(TensorSDPWarning):
    """Some rows of a result are impossible or invalid."""


class IntervalWarning(TensorSDPWarning):
    """The SDP is an interval where an exact one was sought, or its interval is wider than `tolerance`."""


def warn(category: type[TensorSDPWarning], cause: str, *remedies: Remedy) -> None:
    """Give a warning, at the line of the user's code that called tensorsdp."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tensorsdp."):
        frame = frame.f_back
        level = level + 1
    warnings.warn(category(cause, *remedies), stacklevel=level)
