"""The binary result files that vot-toolkit writes by default: a version, a count and a tagged record for each frame."""

import math
import struct
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from tracker.formats.regions import FAILED, UNKNOWN, Mask, Regions, Row


def read_binary_regions(path: Path) -> Regions:
    stream = BytesIO(path.read_bytes())

    def unpack(format_string: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{format_string}", stream.read(struct.calcsize(f"<{format_string}")))

    def read_record() -> Row:
        match unpack("B"):
            case (0,) if (code := unpack("I")[0]) <= FAILED:
                return code
            case (1,):
                return box if math.isfinite(sum(box := unpack("4f"))) else UNKNOWN
            case (2,):
                return np.reshape(unpack(f"{2 * unpack('H')[0]}f"), (-1, 2))
            case (3,):
                left, top, width, height, run_count = unpack("hhHHH")
                return Mask(left, top, width, height, np.array(unpack(f"{run_count}H"), np.int32))
        raise ValueError

    try:
        version, record_count = unpack("hI")
        regions = Regions.from_rows([read_record() for _ in range(record_count)])
        if version == 1 and not stream.read(1):
            return regions
    except (struct.error, ValueError):
        pass
    raise ValueError(f"{path} is not a complete result file in vot-toolkit's binary format")
