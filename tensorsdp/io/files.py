"""Files that appear whole or not at all."""

import errno
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Self


@contextmanager
def naming(name: str | os.PathLike[str]) -> Iterator[None]:
    """Give this name to a system error that has none: a failed read or write does not say which file it was."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = os.fspath(name)
        raise


class Replacement:
    """A `temporary` path to write to, which takes the place of `path` once its `with` block ends without an exception.

    An existing file keeps its mode, and a symbolic link is followed. What cannot be replaced, such as a FIFO
    or `/dev/stdout`, is written in place. The temporary path does not have the ending of `path`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = self.temporary = Path(path)
        self._is_pending = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        path = self.path
        self._mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
        if is_written_in_place(path):
            return self
        if self._mode is not None and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        self._target = path.resolve()
        # The name is cut so that the temporary one fits wherever the target's does.
        self.temporary = self._target.with_name(f".{self._target.name[:40]}.{os.urandom(8).hex()}.part")
        try:
            # The umask decides a new file's mode. A replacement stays private until it has the old one's.
            self.temporary.touch(0o666 if self._mode is None else 0o600, exist_ok=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        self._is_pending = True
        return self

    @contextmanager
    def appending(self) -> Iterator[IO[bytes]]:
        """The file, open at its end for a moment. Between such moments, another thread may `commit`."""
        with self._lock, (self.temporary if self._is_pending else self.path).open("ab") as file:
            yield file

    def commit(self) -> None:
        """Take the place of `path` now. The file must be closed, since Windows renames no open one."""
        with self._lock:
            if self._is_pending:
                with naming(self.path), self.temporary.open("rb+") as file:
                    os.fsync(file.fileno())  # Some file systems report a full disk only now.
                if self._mode is not None:
                    self.temporary.chmod(self._mode)
                os.replace(self.temporary, self._target)
                self._is_pending = False

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.commit()
        finally:
            if self._is_pending:
                self.temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """The temporary path of a `Replacement`."""
    with Replacement(path) as replacement:
        yield replacement.temporary


def is_written_in_place(path: Path) -> bool:
    """Whether `path` is a pipe or a device, or stands for an open descriptor, which may lead to a shell's file."""
    is_descriptor = path.is_symlink() and path.parent.resolve() in (Path("/dev"), Path("/dev/fd").resolve())
    return path.exists() and (is_descriptor or not path.is_file())
