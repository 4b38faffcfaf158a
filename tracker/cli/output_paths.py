"""Checking that every output can be written, before any is touched."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tracker.config import Config

if TYPE_CHECKING:
    from tracker.formats.exports import Export


def check_outputs(inputs: list[Path], exports: "list[Export]", video: Path | None) -> None:
    directories = [export.path for export in exports if export.is_directory]
    paths = [*(export.path for export in exports), *([video] if video else [])]
    for path in paths:
        if path.exists() and any(path.samefile(file) for file in inputs):
            raise ValueError(f"{path} is an input, and is never overwritten; choose another name")
        if sum(other.resolve() == path.resolve() for other in paths) > 1:
            raise ValueError(f"two outputs are both {path}; choose two names")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: the directory {path.parent} does not exist")
        if path in directories and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise ValueError(f"{path} is not an empty directory, and its files would mix with the new ones")
        _check_writable(path, is_directory=path in directories)
    if video:
        from tracker.media.writer import check_video_name

        check_video_name(video)


def check_mask_exports(exports: "list[Export]", config: Config, ids: Iterable[int] = ()) -> None:
    from tracker.formats.exports.masks import MAX_MASK_ID

    for path in (export.path for export in exports if export.format == "masks"):
        if not config.mask_size:
            raise ValueError(f"{path} would hold masks, which need --preset segment")
        for target_id in (key for key in ids if not 1 <= key <= MAX_MASK_ID):
            raise ValueError(f"a target's id is {target_id}, but the masks in {path} hold ids from 1 to {MAX_MASK_ID}")


def _check_writable(path: Path, *, is_directory: bool) -> None:
    try:
        # Opening a pipe would wait for its reader, and closing it would end that reader's input.
        if path.exists() and not is_directory and not path.is_fifo():
            os.close(os.open(path, os.O_WRONLY))
        if not path.exists() or path.is_dir() or path.is_file():
            tempfile.TemporaryFile(dir=path if path.is_dir() else path.resolve().parent).close()
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from None
