"""The public names, signatures and flags. `surface.txt` may gain lines and keywords, but never lose any."""

import importlib
import inspect
import re
from pathlib import Path

import typer

from tensorsdp.cli.app import app

MODULES = [
    "",
    ".examples",
    ".files",
    ".plot",
    ".reporting",
    ".text",
    ".integrations.sklearn",
    ".integrations.dask",
]


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return re.sub(r" at 0x\w+", "", str(found.replace(parameters=bare, return_annotation=found.empty)))


def members(kind):
    ours = [each for each in kind.__mro__ if each.__module__.startswith("tensorsdp")]
    names = {name for each in ours for name in (*vars(each), *inspect.get_annotations(each))}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(kind, name, None)
        yield f"{kind.__name__}.{name}{signature(member) if inspect.isfunction(member) else ''}"


def surface():
    for suffix in MODULES:
        module = importlib.import_module(f"tensorsdp{suffix}")
        for name in module.__all__:
            value = getattr(module, name)
            callable_by_users = inspect.isfunction(value) or name.startswith("SDP")
            yield f"{module.__name__}.{name}{signature(value) if callable_by_users else ''}"
            if inspect.isclass(value):
                yield from members(value)
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            yield from (f"tensorsdp {name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))


def test_the_surface_is_the_one_on_record():
    assert list(surface()) == Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines()
