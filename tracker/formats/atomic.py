"""Writing a file so that a failure leaves its previous contents."""

import os
from pathlib import Path


def write_atomically(path: Path, data: bytes | str, *, sync: bool = False) -> None:
    """Replace `path`, creating its directory. A link at `path` is replaced, not followed.

    Args:
        sync: Flush `data` to the device first, so that a power failure also leaves one complete version.
    """
    temporary_path = path.with_name(f".{os.getpid()}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with temporary_path.open("wb") as file:
            file.write(data.encode(errors="replace") if isinstance(data, str) else data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error
    finally:
        temporary_path.unlink(missing_ok=True)
