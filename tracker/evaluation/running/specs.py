"""Picklable descriptions of the trackers to run. Only a worker imports torch or a user's code."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

import tracker
from tracker.config import Config
from tracker.evaluation.hashing import hash_file, hash_values
from tracker.evaluation.running.batches import InstanceBatch, MultiTrackerBatch, RunBatch
from tracker.evaluation.running.dependencies import check_modules_are_current, hash_dependencies
from tracker.evaluation.running.external import ExternalTracker, load_factory
from tracker.evaluation.running.peers import PeerTracker, create_peer
from tracker.startup import prepare_process

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class TrackerInfo:
    """What a worker found out about a tracker.

    Attributes:
        files_hash: Identifies its weights or other files that its spec only names.
        is_concurrent: Several of its runs may be in progress at once.
    """

    libraries: dict[str, str]
    files_hash: str
    device: str | None = "cpu"
    gpu: str | None = None
    is_concurrent: bool = True


class TrackerSpec(ABC):
    @abstractmethod
    def inspect_tracker(self) -> TrackerInfo:
        """Load the tracker, and raise `ValueError` if it cannot run."""

    @abstractmethod
    def create_batch(self) -> RunBatch: ...

    @abstractmethod
    def describe_settings(self) -> dict[str, Any]:
        """Return its keys in the summary."""

    def list_input_paths(self) -> list[Path]:
        return []

    def hash_dependencies(self) -> dict[str, str]:
        """Hash the files that runs in this process have turned out to need, by path."""
        return {}


@dataclass(frozen=True)
class PresetSpec(TrackerSpec):
    config: Config
    # Not part of the cache key, which has the resolved device.
    device: str = field(repr=False)
    value_range: tuple[float, float] | None = None

    def inspect_tracker(self) -> TrackerInfo:
        device = _warm_up(self.config, self.device)
        import numba
        import torch

        from tracker.core.features.backbone import find_weights
        from tracker.segmentation.weights import WEIGHTS_FILE, find_directory

        weights_hash = hash_file(find_weights(self.config.weights)) if self.config.deep else None
        if self.config.mask_size:
            weights_hash = f"{hash_file(find_directory(self.config.weights) / WEIGHTS_FILE)} {version('transformers')}"
        gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
        return TrackerInfo(_get_versions(torch, np, numba, cv2), weights_hash or "", str(device), gpu)

    def create_batch(self) -> RunBatch:
        device = _warm_up(self.config, self.device)
        return MultiTrackerBatch(tracker.MultiTracker(self.config, device, value_range=self.value_range))

    def describe_settings(self) -> dict[str, Any]:
        return {"settings": asdict(self.config), "value_range": self.value_range}

    def list_input_paths(self) -> list[Path]:
        return [Path(self.config.weights).expanduser()] if self.config.deep or self.config.mask_size else []


@dataclass(frozen=True)
class PeerSpec(TrackerSpec):
    name: str
    weights: dict[str, Path]

    def inspect_tracker(self) -> TrackerInfo:
        peer = create_peer(self.name, self.weights)
        if self.weights:
            # During a run, an error means a lost target, which would hide the weights of another network.
            try:
                peer.init(frame := np.zeros((256, 256, 3), np.uint8), (96, 96, 64, 64))
                peer.update(frame)
            except cv2.error as error:
                raise ValueError(
                    f"{self.name} cannot run {', '.join(map(str, self.weights.values()))}: {error}"
                ) from None
        return TrackerInfo(_get_versions(np, cv2), hash_values(*map(hash_file, self.weights.values())))

    def create_batch(self) -> RunBatch:
        return InstanceBatch(partial(PeerTracker, self.name, self.weights))

    def describe_settings(self) -> dict[str, Any]:
        return {"settings": {name: str(path) for name, path in self.weights.items()} or None}

    def list_input_paths(self) -> list[Path]:
        return list(self.weights.values())


@dataclass(frozen=True)
class ExternalSpec(TrackerSpec):
    """`attribute` is a class or a factory in a module, for which `search_path` is searched first."""

    module_name: str
    attribute: str
    search_path: Path
    arguments: dict[str, Any] = field(default_factory=dict)

    def inspect_tracker(self) -> TrackerInfo:
        check_modules_are_current()
        is_concurrent = self._create_tracker().is_concurrent
        # Compiled code may read an argument's file without an audit event.
        paths = [file for path in self.list_input_paths() for file in (path, *sorted(path.glob("*"))) if file.is_file()]
        module_path = getattr(sys.modules[self.module_name], "__file__", None)
        libraries = {"torch": version("torch")} | _get_versions(np, cv2)
        return TrackerInfo(libraries, hash_values(module_path, *map(hash_file, paths)), None, None, is_concurrent)

    def create_batch(self) -> RunBatch:
        self._load_factory()
        return InstanceBatch(self._create_tracker)

    def describe_settings(self) -> dict[str, Any]:
        return {"class": f"{self.module_name}:{self.attribute}", "settings": self.arguments}

    def list_input_paths(self) -> list[Path]:
        paths = [Path(value) for value in self.arguments.values() if isinstance(value, str) and value]
        return [path for path in paths if path.exists()]

    def hash_dependencies(self) -> dict[str, str]:
        return hash_dependencies(self.module_name)

    def _create_tracker(self) -> ExternalTracker:
        return ExternalTracker(partial(self._load_factory(), **self.arguments))

    def _load_factory(self) -> Callable[..., Any]:
        is_new = self.module_name not in sys.modules
        factory = load_factory(self.module_name, self.attribute, self.search_path)
        if is_new:
            # The source may be edited before the first task ends.
            self.hash_dependencies()
        return factory


def _get_versions(*modules: Any) -> dict[str, str]:
    return {module.__name__: str(module.__version__) for module in modules}


@cache
def _warm_up(config: Config, device_name: str) -> "torch.device":
    """Load the kernels, so that the first sequence's time does not include that. Return the resolved device."""
    prepare_process()
    from tracker.inputs import check_device

    device = check_device(device_name)
    multi_tracker, frame = tracker.MultiTracker(config, device), np.zeros((64, 64, 3), np.uint8)
    multi_tracker.add(frame, (16, 16, 32, 32))
    multi_tracker.update(frame)
    return device
