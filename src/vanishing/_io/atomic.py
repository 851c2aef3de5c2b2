"""Output files that replace the old one only when they are whole."""

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

#: Set while a command is being stopped. Python drops a KeyboardInterrupt that it raises within a
#: finaliser, as happens during imports, and the command must not then go on to replace a file.
interrupted = threading.Event()


def stop_if_interrupted() -> None:
    if interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` if the block ends without an error.

    Until then, and after any failure, `path` is as it was. A link is followed, and an existing
    file's permissions are kept. A pipe or a device cannot be replaced, and is written directly.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            yield file
        return

    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        if target.exists():
            os.close(os.open(path, os.O_WRONLY))  # Renaming would ignore a write protection.
        with open(draft, "xb") as file:
            with suppress(OSError):  # There is no old file, or its disk has no permissions.
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        stop_if_interrupted()
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, draft, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        with suppress(OSError):
            draft.unlink()
