"""Downloading OTB and VOT. A sequence's directory appears only once it is complete, and is never replaced."""

import hashlib
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from urllib.parse import urljoin

import httpx

from tracker.evaluation.datasets import catalog
from tracker.evaluation.datasets.discovery import NAME_FILE
from tracker.formats.atomic import write_atomically

_WORK_DIRECTORY = ".download"
# Images barely compress, so an archive that exceeds both the ratio and the size does not hold a sequence.
_MAX_COMPRESSION_RATIO, _UNCHECKED_SIZE = 100, 1 << 28
_PLAIN_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)


@dataclass(frozen=True)
class RemoteSequence:
    """`archives` maps a subdirectory to a zip's URL, relative to a mirror's. `properties` is VOT's `sequence` file."""

    name: str
    archives: dict[str, str]
    properties: str | None = None


class Downloader:
    def __init__(self, name: str, directory: Path, urls: list[str], client: httpx.Client) -> None:
        """List the sequences of the benchmark `name`. Any `urls` replace the catalog's."""
        info = catalog.BENCHMARKS.get(name)
        if info is None:
            raise ValueError(f"there is no benchmark {name!r}; expected one of {', '.join(catalog.BENCHMARKS)}")
        if info.download_format is None:
            raise ValueError(f"{name} cannot be downloaded by this command; get it from {info.url}")
        self._directory, self._client, self._mirrors = directory, client, urls or [info.url, *info.mirrors]
        name_path = directory / NAME_FILE
        previous_name = name_path.read_text(encoding="utf-8").strip() if name_path.exists() else name
        # VOT reuses sequence names with new labels each year, whereas OTB's subsets share their videos.
        if previous_name != name and not {previous_name, name} <= set(catalog.OTB_SUBSETS):
            raise ValueError(f"{directory} holds {previous_name}; choose another directory for {name}")
        if info.download_format == "otb":
            self._mirrors = [f"{url.rstrip('/')}/" for url in self._mirrors]
            videos = dict.fromkeys(target.partition("-")[0] for target in catalog.list_otb_subset(name))
            self.sequences = [RemoteSequence(video, {"": f"{video}.zip"}) for video in videos]
        else:
            self.sequences = self._try_mirrors(self._list_vot_sequences)
            if not (directory / "list.txt").exists():
                write_atomically(directory / "list.txt", "".join(f"{sequence.name}\n" for sequence in self.sequences))
        write_atomically(name_path, f"{name}\n")

    def fetch_sequence(self, sequence: RemoteSequence, on_progress: Callable[[str, int], object]) -> None:
        """Download `sequence` unless it exists, resuming any partial archive. `on_progress` gets a name and a size."""
        if (self._directory / sequence.name).exists():
            return
        work_directory = self._directory / _WORK_DIRECTORY / sequence.name
        fetch = partial(self._fetch_from_mirror, sequence, work_directory, partial(on_progress, sequence.name))
        self._try_mirrors(fetch).rename(self._directory / sequence.name)
        shutil.rmtree(work_directory)

    def _try_mirrors[T](self, request: Callable[[str], T]) -> T:
        """Return the first mirror's result that succeeds, and try that mirror first from then on."""
        errors = []
        for mirror in list(self._mirrors):
            try:
                result = request(mirror)
            except (ValueError, OSError) as error:
                errors.append(error)
            else:
                self._mirrors.sort(key=lambda url: url != mirror)
                return result
        error_type = ConnectionError if all(isinstance(error, ConnectionError) for error in errors) else OSError
        raise error_type("; ".join(map(str, errors)))

    def _fetch_from_mirror(
        self, sequence: RemoteSequence, work_directory: Path, on_progress: Callable[[int], object], mirror: str
    ) -> Path:
        """Return the extracted directory."""
        extracted = work_directory / "extracted"
        shutil.rmtree(extracted, ignore_errors=True)
        extracted.mkdir(parents=True)
        for subdirectory, relative_url in sequence.archives.items():
            # `urljoin` would collapse the slashes of the URL inside a web archive's path.
            url = urljoin(mirror, relative_url) if sequence.properties else mirror + relative_url
            # Mirrors may hold different bytes, so each has its own partial file.
            archive_path = work_directory / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.zip"
            self._resume_download(url, archive_path, on_progress)
            try:
                _extract_archive(archive_path, extracted / subdirectory)
            except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError) as error:
                archive_path.unlink()
                raise ValueError(f"{url} is not a usable zip archive: {error}") from None
        if sequence.properties:
            (extracted / "sequence").write_text(sequence.properties, encoding="utf-8")
        elif not (extracted := extracted / sequence.name).is_dir():
            raise ValueError(f"{url} holds no directory {sequence.name}")
        return extracted

    def _list_vot_sequences(self, url: str) -> list[RemoteSequence]:
        sequences = []
        try:
            for entry in self._client.get(url).raise_for_status().json()["sequences"]:
                name, labels, color = entry["name"], entry["annotations"], entry["channels"]["color"]
                if not _PLAIN_NAME.fullmatch(name):
                    raise ValueError(f"{name!r} is not a plain directory name")
                pattern = color.get("pattern", "%08d.jpg")
                properties = f"name={name}\nfps={entry['fps']}\nformat=default\nchannels.color=color/{pattern}\n"
                sequences.append(RemoteSequence(name, {"": labels["url"], "color": color["url"]}, properties))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _convert_error(url, error) from None
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{url} is not a VOT description.json: {error}") from None
        return sequences

    def _resume_download(self, url: str, path: Path, on_progress: Callable[[int], object]) -> None:
        """The zip's own checksums detect a file that changed between two attempts."""
        size = path.stat().st_size if path.exists() else 0
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={size}-"} if size else {})
        try:
            with self._client.stream("GET", url, headers=headers) as response:
                if size and response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                    return
                response.raise_for_status()
                with path.open("ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb") as file:
                    for chunk in response.iter_bytes():
                        file.write(chunk)
                        on_progress(file.tell())
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _convert_error(url, error) from None


def _convert_error(url: str, error: Exception) -> OSError:
    """Return a `ConnectionError` if the server is unreachable, so that other requests would fail too."""
    error_type = ConnectionError if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) else OSError
    status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
    return error_type(f"cannot get {url}: {f'the server answered {status}' if status else error}")


def _extract_archive(path: Path, directory: Path) -> None:
    """`zipfile` makes no links and writes no more than a member declares, so only names and sizes need checks."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if PureWindowsPath(member).anchor or ".." in PureWindowsPath(member).parts:
                raise ValueError(f"its member {member!r} points outside the directory")
        size = sum(member.file_size for member in archive.infolist())
        if size > max(_UNCHECKED_SIZE, _MAX_COMPRESSION_RATIO * path.stat().st_size):
            raise ValueError(f"it would unpack to {size:,} bytes, over {_MAX_COMPRESSION_RATIO} times its size")
        archive.extractall(directory)
