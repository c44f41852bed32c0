"""An output folder that appears whole or not at all, and the hidden one beside it where its parts gather.

    .OUT.unfinished/
        unfinished.lock     held by the running command
        unfinished.json     the future manifest. It makes Parquet readers refuse this folder
        <fingerprint>/      the finished parts, under names that readers pass over
        whole/, older/      only while the new output changes places with the older one

The tasks of a killed command may still be running. They write only under their own fingerprint, so they
cannot add to another run's parts.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import locket

from tensorsdp.errors import QueryError
from tensorsdp.text import quote

_MANIFEST = "_tensorsdp.json"
_FORMAT = "tensorsdp results 1"
_LOCK, _PENDING, _WHOLE, _OLDER = "unfinished.lock", "unfinished.json", "whole", "older"
_STAGE = re.compile("[0-9a-f]{64}")


class OutputFolder:
    """The constructor refuses a place where the output would overwrite other files. It writes nothing."""

    def __init__(self, name: str, inputs: Iterable[str]) -> None:
        self._name = name
        self._path = Path(os.path.realpath(name))
        if os.path.ismount(self._path) or Path.cwd().is_relative_to(self._path):
            raise QueryError(f"{name} holds the working folder or is a mount point; name a new folder in it")
        self.work = self._path.with_name(f".{self._path.name}.unfinished")
        for each in inputs:
            real = Path(os.path.realpath(each))
            if self._path.is_relative_to(real):
                raise QueryError(f"{name} is, or lies inside, the input {each}; write the results elsewhere")
            if real.is_relative_to(self._path) or real.is_relative_to(self.work):
                raise QueryError(
                    f"writing {name} would replace the input {each}; write the results elsewhere"
                )
        if not self._path.parent.is_dir():
            raise QueryError(f"{name}: there is no folder {self._path.parent} to make it in")
        self._check_replaceable()

    @contextmanager
    def staging(self, fingerprint: str, parts: int, rows: int) -> Iterator[list[Path]]:
        """Lock the folder and give a path for each part. One that exists was finished by an equal run."""
        self.work.mkdir(exist_ok=True)
        for entry in os.listdir(self.work):
            if entry not in (_LOCK, _PENDING, _WHOLE, _OLDER) and not _STAGE.fullmatch(entry):
                raise QueryError(
                    f"{self.work} holds {quote(entry)}, which tensorsdp did not write; move it away"
                )
        lock = locket.lock_file(str(self.work / _LOCK), timeout=0)
        try:
            lock.acquire()
        except locket.LockError:
            raise QueryError(f"{self._name}: another run is writing it now") from None
        try:
            self._stage = self.work / fingerprint
            self._undo_publishing()
            self._check_replaceable()
            if self._path.exists():  # The parts are no more public than what they will replace.
                shutil.copymode(self._path, self.work)
            self._discard(but=fingerprint)
            self._stage.mkdir(exist_ok=True)
            manifest = {"format": _FORMAT, "fingerprint": fingerprint, "parts": parts, "rows": rows}
            (self.work / _PENDING).write_text(json.dumps(manifest) + "\n")
            self._names = _part_names(parts)
            yield [_staged(self._stage, name) for name in self._names]
        finally:
            try:
                self._undo_publishing()
                if not any(self.work.glob("*/_*.done")):
                    shutil.rmtree(self.work, ignore_errors=True)
            finally:
                lock.release()

    def discard(self) -> None:
        """Delete the finished parts."""
        self._discard(but=None)

    def publish(self) -> None:
        """Put the parts in the output's place."""
        whole = self.work / _WHOLE
        whole.mkdir()
        shutil.copyfile(self.work / _PENDING, whole / _MANIFEST)
        for name in self._names:
            _staged(self._stage, name).rename(whole / name)
        self._check_replaceable()
        if self._path.exists():
            shutil.copymode(self._path, whole)
            self._path.rename(self.work / _OLDER)
        whole.rename(self._path)
        self.discard()

    def _undo_publishing(self) -> None:
        """Put back what a `publish` that was cut short had moved."""
        whole = self.work / _WHOLE
        older = self.work / _OLDER
        if whole.exists():
            if older.exists():
                older.rename(self._path)
            if _manifest(whole).get("fingerprint") == self._stage.name and self._stage.exists():
                for part in whole.glob("*.parquet"):
                    part.replace(_staged(self._stage, part.name))
            shutil.rmtree(whole)
        if older.exists():
            shutil.rmtree(older)

    def _discard(self, but: str | None) -> None:
        for entry in os.listdir(self.work):
            if _STAGE.fullmatch(entry) and entry != but:
                # A task may still be writing there. Once the folder has another name, it can finish no part.
                gone = (self.work / entry).rename(self.work / os.urandom(32).hex())
                shutil.rmtree(gone, ignore_errors=True)

    def _check_replaceable(self) -> None:
        if not os.path.lexists(self._path):
            return
        if not self._path.is_dir():
            raise QueryError(
                f"{self._name} is a file, but workers write a folder; name another, or remove it"
            )
        parts = _manifest(self._path).get("parts")
        ours = {_MANIFEST, *_part_names(parts)} if isinstance(parts, int) else set()
        for entry in sorted(set(os.listdir(self._path)) - ours):
            raise QueryError(
                f"{self._name} holds {quote(entry)}, which tensorsdp did not write; name a new folder"
            )
        if not os.access(self._path, os.W_OK):
            raise QueryError(f"{self._name} is read-only; name another folder")


def _part_names(parts: int) -> list[str]:
    """The file names of the parts. All have the same length, so that sorting them keeps the rows in order."""
    return [f"part-{at:0{max(5, len(str(parts)))}}.parquet" for at in range(parts)]


def _staged(stage: Path, name: str) -> Path:
    return stage / f"_{name.removesuffix('.parquet')}.done"


def _manifest(folder: Path) -> dict[str, object]:
    with suppress(FileNotFoundError, ValueError):
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if isinstance(manifest, dict) and manifest.get("format") == _FORMAT:
            return manifest
    return {}
