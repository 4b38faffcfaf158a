"""Opening any kind of recording."""

from pathlib import Path

from tracker.media.bags import Bag, is_bag
from tracker.media.images import IMAGE_SUFFIXES, ImageFiles, list_image_names
from tracker.media.source import Source


def open_source(path: Path, topic: str | None = None) -> Source:
    """Open a video, an image file with any number of pages, a directory of images, or a ROS bag's `topic`."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; expected a video file or a directory of images")
    if is_bag(path):
        return Bag(path, topic)
    if topic:
        raise ValueError(f"--topic goes with a ROS bag, which {path} is not")
    if path.is_dir():
        if not (names := list_image_names(path)):
            raise ValueError(f"{path} holds no images; expected files ending in {', '.join(IMAGE_SUFFIXES)}")
        return ImageFiles(path, [path / name for name in names])
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageFiles(path, [path])
    # Images and bags do not need PyAV.
    from tracker.media.video_file import VideoFile

    return VideoFile(path)
