"""Listing a benchmark's directories, in any letter case."""

from pathlib import Path

from tracker.evaluation.datasets.frame_sources import VIDEO_SUFFIXES, FrameSource, open_images, open_video
from tracker.media.images import IMAGE_SUFFIXES, get_natural_key, list_image_names


class DirectoryIndex:
    """A directory's entries other than images, by lower-case name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._entries: dict[str, list[Path]] = {}
        entries = (entry for entry in path.iterdir() if not entry.name.lower().endswith(IMAGE_SUFFIXES))
        for entry in sorted(entries, key=lambda entry: get_natural_key(entry.name)):
            if not entry.name.startswith((".", "__MACOSX")):
                self._entries.setdefault(entry.name.lower(), []).append(entry)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._entries

    def __getitem__(self, name: str) -> Path:
        paths = self._entries.get(name.lower(), [self.path / name])
        if len(paths) > 1:
            raise ValueError(f"{self.path} has both {paths[0].name} and {paths[1].name}; keep one")
        return paths[0]

    def list_files(self, *suffixes: str) -> list[Path]:
        return [path for name, paths in self._entries.items() if name.endswith(suffixes) for path in paths]

    def list_subdirectories(self) -> list[Path]:
        return [path for paths in self._entries.values() for path in paths if path.is_dir()]

    def find_image_directory(self) -> Path:
        return next((self[name] for name in ("color", "img") if self[name].is_dir()), self.path)

    def has_frames(self) -> bool:
        return bool(self.list_files(*VIDEO_SUFFIXES) or list_image_names(self.find_image_directory()))

    def open_frames(self) -> FrameSource | None:
        if images := open_images(self.find_image_directory()):
            return images
        videos = self.list_files(*VIDEO_SUFFIXES)
        return open_video(videos[0]) if len(videos) == 1 else None
