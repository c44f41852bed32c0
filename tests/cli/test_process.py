"""What only a process of its own shows: pipes, terminals, signals and a full disk."""

import gzip
import io
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tensorsdp.io.readings.blocks import BLOCK_BYTES
from tests.cli.conftest import QUERY, start

pty = pytest.importorskip("pty")
resource = pytest.importorskip("resource")

RUN = ["run", "net.bif", *QUERY]


def readings(size):
    """About this many bytes of CSV, in few enough rows to be quick."""
    return b"id,S1,S2\n" + (b"x" * 1000 + b",pos,neg\n") * (size // 1000)


def full_after(size, unbuffered=""):
    """Options for a process whose files cannot grow past this size. It leaves no half-written bytecode."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": unbuffered},
    }


def test_from_a_pipe_to_a_pipe():
    out, _ = start(*RUN, "-", "--format", "parquet").communicate(Path("in.csv").read_bytes())
    assert pq.read_table(io.BytesIO(out))["sdp"].to_pylist() == pytest.approx([0.975, 0.601229], abs=1e-6)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_closed_pipe_is_quiet(format):
    with start(*RUN, "-", "--format", format) as process:
        process.stdout.close()
        process.stdin.write(readings(10_000))
        process.stdin.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize(("number", "name"), [(signal.SIGINT, "out.csv"), (signal.SIGTERM, "out.parquet")])
def test_a_signal_leaves_the_older_output(number, name, folder):
    Path(name).write_text("older")
    os.mkfifo("pipe.gz")  # Such a pipe is no live feed, and lets the run wait as a long file would.
    # A test run in the background inherits an ignored SIGINT.
    restore = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    with start(*RUN, "pipe.gz", "-o", name, **restore) as process, open("pipe.gz", "wb") as pipe:
        pipe.write(gzip.compress(readings(BLOCK_BYTES + 500_000), 0)[:-1000])
        pipe.flush()
        deadline = time.monotonic() + 60
        while not any(part.stat().st_size for part in folder.glob(".*.part")):
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert process.stderr.read() == b"interrupted\n"
    assert sorted(os.listdir()) == ["in.csv", "net.bif", name, "pipe.gz"]
    assert Path(name).read_text() == "older"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_older_output(name):
    Path(name).write_text("older")
    process = start(*RUN, "-", "-o", name, **full_after(500))
    assert process.communicate(readings(100_000))[1] == f"error: {name}: File too large\n".encode()
    assert process.returncode == 1
    assert sorted(os.listdir()) == ["in.csv", "net.bif", name]
    assert Path(name).read_text() == "older"


@pytest.mark.parametrize("name", ["out.pdf", "out.png", "out.svg"])
def test_a_full_disk_leaves_the_older_picture(name):
    Path(name).write_text("older")
    process = start("plot", *RUN[1:], "in.csv", "-o", name, **full_after(2000))
    said = process.communicate()[1]
    assert said.endswith(f"\nerror: {name}: File too large\n".encode()) and b"Traceback" not in said
    assert process.returncode == 1
    assert sorted(os.listdir()) == ["in.csv", "net.bif", name]
    assert Path(name).read_text() == "older"


@pytest.mark.parametrize(
    "arguments", [["--help"], ["--version"], ["info", "net.bif"], [*RUN, "in.csv", "--format", "jsonl"]]
)
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_under_standard_output(arguments, unbuffered):
    with open("said.txt", "wb") as out:
        process = start(*arguments, stdout=out, **full_after(5, unbuffered))
        assert process.communicate()[1] == b"error: File too large\n"
    assert process.returncode == 1


def test_a_full_disk_under_the_copy_of_a_parquet_pipe():
    process = start(*RUN, "-", "-o", "out.csv", **full_after(500))
    assert process.communicate(b"PAR1" + bytes(20_000))[1].startswith(
        b"error: the temporary copy of the readings in "
    )


STARTS = {
    "script": "from tensorsdp.cli import main; main()",
    "module": "import runpy; runpy.run_module('tensorsdp', run_name='__main__')",
}


@pytest.mark.parametrize("module", ["numpy", "typer", "tensorsdp.methods.choose"])
@pytest.mark.parametrize("way", STARTS)
def test_ctrl_c_during_the_imports(way, module):
    code = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, given: event == "import" and given[0] == {module!r} and signal.raise_signal(2))
{STARTS[way]}"""
    done = subprocess.run([sys.executable, "-c", code, "demo"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"interrupted\n")


def test_closed_standard_streams():
    assert start(*RUN, "in.csv", "-o", "out.csv", preexec_fn=lambda: os.closerange(0, 3)).wait(60) == 0
    assert Path("out.csv").read_text().count("\n") == 3


def test_appending_to_the_input_is_refused():
    with open("in.csv", "ab") as out:
        assert b"standard output is also an input" in start(*RUN, "in.csv", stdout=out).communicate()[1]


def in_a_terminal(*arguments):
    """The exit status and all that a terminal gets. The file `terminal.svg` is a link to it."""
    ours, theirs = pty.openpty()
    os.symlink(os.ttyname(theirs), "terminal.svg")
    with start(*arguments, stdout=theirs, stderr=theirs) as process, open(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # How Linux reports that the other side has closed.
            while more := screen.read(4096):
                shown += more
    return process.returncode, shown


@pytest.mark.parametrize(
    "flags",
    ["", "--format csv", "-o /dev/stdout", "-o /dev/stderr --format tsv", "-o terminal.svg"],
)
def test_a_terminal_shows_cells_as_text(flags):
    Path("in.csv").write_text("id,S1,S2\n[red]\x1b]0;title\x07,pos,pos\n8,pos,neg\n")
    status, shown = in_a_terminal(*RUN, "in.csv", *flags.split())
    assert status == 0
    assert b"[red]\\x1b]0;title\\x07" in shown and b"\x1b]0;" not in shown
    assert (b" 0.60123 " in shown) == (not flags)
    assert b"2 rows, 0 not ok" in shown


def test_json_for_a_terminal_has_no_control_character():
    Path("in.csv").write_text("id,S1,S2\n\x9b2J,pos,\n", encoding="utf-8")
    status, shown = in_a_terminal("next", *RUN[1:], "in.csv", "-o", "/dev/stdout", "--format", "jsonl")
    assert status == 0 and b'"id":"\\x9b2J"' in shown and b"\x9b" not in shown


@pytest.mark.parametrize("call", ["run -o /dev/stdout --format parquet", "plot -o terminal.svg"])
def test_a_terminal_gets_no_parquet_and_no_picture(call):
    status, shown = in_a_terminal(*call.split(), *RUN[1:], "in.csv")
    assert status == 2 and b"is not for a terminal" in shown
