"""How the filter and SAM 2 check each other."""

from dataclasses import dataclass
from enum import Enum, auto

# A mask needs this expected IoU, and this much to be believed where the filter has lost the target.
_MIN_IOU, _MIN_RECOVERY_IOU = 0.5, 0.7
# The presence logit at which SAM 2 is certain, either way.
_CERTAIN_PRESENCE = 3.0
# The overlap that a mask's box needs with the filter's.
_MIN_OVERLAP = 0.2
# The largest factor by which its area may change. A smaller mask is often of a partly covered object.
_MAX_AREA_CHANGE = 1.6
# SAM 2 overrules the filter only if this fraction of its recent masks were trusted, and the filter is less confident.
_MIN_RELIABILITY, _MAX_OVERRULED_CONFIDENCE = 0.7, 0.9


class MaskStatus(Enum):
    TRUSTED = auto()  # It corrects the box, labels the tree and enters SAM 2's memory.
    DOUBTFUL = auto()  # It is reported, and nothing is learned from it.
    REJECTED = auto()  # The previous mask moves with the filter instead.
    ABSENT = auto()  # The target is not visible, whatever the filter says.


@dataclass(frozen=True, slots=True)
class MaskMetrics:
    """`overlap` is that of the mask's box with the filter's, and `area_change` is from the recent masks."""

    iou: float
    presence: float
    overlap: float
    area_change: float
    reliability: float
    filter_confidence: float
    is_filter_visible: bool


def classify_mask(metrics: MaskMetrics) -> MaskStatus:
    is_reliable = metrics.reliability > _MIN_RELIABILITY
    can_overrule = is_reliable and metrics.filter_confidence < _MAX_OVERRULED_CONFIDENCE
    if metrics.presence <= 0 or not metrics.area_change:
        return MaskStatus.ABSENT if can_overrule and metrics.presence < -_CERTAIN_PRESENCE else MaskStatus.REJECTED
    is_plausible = (
        metrics.presence > _CERTAIN_PRESENCE and 1 / _MAX_AREA_CHANGE < metrics.area_change < _MAX_AREA_CHANGE
    )
    is_certain = is_plausible and metrics.iou > _MIN_RECOVERY_IOU
    if not metrics.is_filter_visible:
        return MaskStatus.TRUSTED if is_certain else MaskStatus.REJECTED
    if metrics.overlap < _MIN_OVERLAP:
        return MaskStatus.TRUSTED if is_certain and can_overrule else MaskStatus.REJECTED
    return MaskStatus.TRUSTED if is_plausible and metrics.iou > _MIN_IOU else MaskStatus.DOUBTFUL
