"""The interface of a protocol."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from tracker.evaluation.datasets.sequence import Sequence
from tracker.evaluation.file_layout import FileLayout
from tracker.evaluation.runs import RunPlan, Trajectory
from tracker.result import Array


@dataclass(frozen=True)
class Aggregate:
    """The scores of a set of sequences. `curves` are (2, K): x and y."""

    scores: dict[str, float]
    curves: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Protocol(ABC):
    """A `plan` of runs, the `layout` of their files, and their scoring. The first of `labels` ranks trackers."""

    name: str
    title: str
    plan: RunPlan
    layout: FileLayout
    labels: dict[str, str]

    @abstractmethod
    def compute_statistics(self, sequence: Sequence, trajectories: list[Trajectory]) -> Any:
        """Reduce one sequence's runs to a value of the protocol's own type."""

    @abstractmethod
    def aggregate_statistics(self, statistics: list[Any]) -> Aggregate:
        """Score any set of sequences."""

    @property
    def primary_score(self) -> str:
        return next(iter(self.labels))
