"""Confidence intervals."""

from dataclasses import dataclass

import numpy as np

from tracker.result import Array

CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean, and half the width of its interval if there was more than one sample."""

    value: float
    margin: float | None = None

    @staticmethod
    def from_samples(samples: Array) -> "Estimate":
        """Compute Student's t interval for the mean of `samples` (N,)."""
        if len(samples) < 2:
            return Estimate(float(samples[0]))
        from scipy.special import stdtrit

        quantile = stdtrit(len(samples) - 1, (1 + CONFIDENCE_LEVEL) / 2)
        return Estimate(float(samples.mean()), float(quantile * samples.std(ddof=1) / np.sqrt(len(samples))))

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.margin is None else (self.value - self.margin, self.value + self.margin)

    def __format__(self, sign: str) -> str:
        if np.isnan(self.value):
            return "-"
        return f"{self.value:{sign}.3f}" + ("" if self.margin is None else f" ±{self.margin:.3f}")
