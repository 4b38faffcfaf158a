"""Facts about the benchmarks that their own archives do not hold. The tables beside this file are their makers'."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class DatasetInfo:
    """`url` is the benchmark's home page or, with a `download_format`, what to fetch. `mirrors` are copies of that."""

    description: str
    url: str
    download_format: Literal["otb", "vot"] | None = None
    mirrors: tuple[str, ...] = ()


@dataclass(frozen=True)
class OtbTarget:
    """`excluded_starts` holds the first and last image numbers of ranges where no run may start."""

    name: str
    frame_count: int
    subsets: list[str]
    attributes: list[str]
    excluded_starts: list[tuple[int, int]]


def _describe_otb(description: str) -> DatasetInfo:
    url = "http://cvlab.hanyang.ac.kr/tracker_benchmark/seq/"
    # The Internet Archive redirects to its nearest snapshot. The suffix id_ requests the original bytes.
    snapshots = ("20221118171918", "2016")
    return DatasetInfo(
        description, url, "otb", tuple(f"https://web.archive.org/web/{time}id_/{url}" for time in snapshots)
    )


def _describe_vot(description: str, path: str) -> DatasetInfo:
    return DatasetInfo(description, f"https://data.votchallenge.net/{path}/description.json", "vot")


BENCHMARKS = {
    "otb2013": _describe_otb("51 targets"),
    "otb50": _describe_otb("50 targets, the hard half of otb100"),
    "otb100": _describe_otb("100 targets; also called OTB-2015"),
    "vot2013": _describe_vot("reset protocol", "vot2013/dataset"),
    "vot2014": _describe_vot("reset protocol", "vot2014/dataset"),
    "vot2015": _describe_vot("reset protocol", "vot2015/dataset"),
    "vot2016": _describe_vot("reset protocol", "vot2016/main"),
    "vot2017": _describe_vot("reset protocol", "vot2017/main"),
    "vot2018": _describe_vot("reset protocol", "vot2018/main"),
    "vot2019": _describe_vot("reset protocol", "vot2019/main"),
    "vot2020": _describe_vot("anchor protocol, masks", "vot2020/shortterm"),
    "vot2021": _describe_vot("anchor protocol, masks", "vot2021/shortterm"),
    "vot2022": _describe_vot("anchor protocol, masks", "vot2022/sts"),
    "vot2022-boxes": _describe_vot("anchor protocol, boxes", "vot2022/stb"),
    "vot2018-lt": _describe_vot("long-term", "vot2018/longterm"),
    "vot2019-lt": _describe_vot("long-term; also 2020 and 2021", "vot2019/longterm"),
    "vot2022-lt": _describe_vot("long-term", "vot2022/lt"),
    "vots2023": _describe_vot("several objects, first masks only; also 2024 and 2025", "vots2023/dataset"),
    "vots2026": _describe_vot("several objects", "vots2026/main"),
    "got10k": DatasetInfo("subsets train, val and test", "http://got-10k.aitestunion.com"),
    "lasot": DatasetInfo("subsets train and test", "https://cis.temple.edu/lasot/"),
    "uav123": DatasetInfo(
        "subsets uav123, uav20l and uav123_10fps", "https://ivul.kaust.edu.sa/Pages/pub-benchmark-simulator-uav.aspx"
    ),
    "trackingnet": DatasetInfo("subsets test, train and train_0 to train_11", "https://tracking-net.org"),
    "nfs": DatasetInfo("Need for Speed; subsets 30 and 240", "http://ci2cv.net/nfs/index.html"),
    "tc128": DatasetInfo("Temple Color 128", "http://www.dabi.temple.edu/~hbling/data/TColor-128/Temple-color-128.zip"),
}

OTB_ATTRIBUTES = {
    "IV": "illumination variation",
    "SV": "scale variation",
    "OCC": "occlusion",
    "DEF": "deformation",
    "MB": "motion blur",
    "FM": "fast motion",
    "IPR": "in-plane rotation",
    "OPR": "out-of-plane rotation",
    "OV": "out of view",
    "BC": "background clutter",
    "LR": "low resolution",
}
OTB_SUBSETS = ("otb2013", "otb50", "otb100")
# OTB videos with more images than rows: the images annotated, counted from 0.
OTB_RANGES = {
    "david": range(299, 770),
    "diving": range(215),
    "football1": range(74),
    "freeman3": range(460),
    "freeman4": range(283),
}
# OTB's own runner starts Tiger1 on its sixth frame.
TIGER1_ROW_COUNT, TIGER1_FIRST_FRAME = 354, 5
# Some published results stop early on ClifBar.
CLIFBAR_TRUNCATED_ROW_COUNT = 329
# The run lengths that the reset protocol's EAO averages over, by the challenge's year.
VOT_RESET_LENGTHS = {2015: (108, 371), 2016: (108, 371), 2017: (100, 356), 2018: (100, 356), 2019: (46, 291)}
VOT_ANCHOR_LENGTHS = (115, 755)


def _read_table(name: str) -> list[dict[str, str]]:
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return list(csv.DictReader(lines, delimiter="\t", restval=""))


@cache
def load_otb_targets() -> dict[str, OtbTarget]:
    """Return the targets by lower-case name."""
    targets = {}
    for row in _read_table("otb.tsv"):
        ranges = [text.partition("-") for text in row["no_start"].split(",") if text]
        excluded = [(int(first), int(last)) for first, _, last in ranges]
        subsets, attributes = row["subsets"].split(","), row["attributes"].split(",")
        targets[row["target"].lower()] = OtbTarget(row["target"], int(row["frames"]), subsets, attributes, excluded)
    return targets


def list_otb_subset(subset: str) -> list[str]:
    return [target.name for target in load_otb_targets().values() if subset in target.subsets]


def list_otb_spellings(name: str) -> list[str]:
    """Return the names that toolkits give a target: OTB's first, and got10k's last."""
    video, _, number = name.rpartition("-")
    if not video or name.lower() not in load_otb_targets():
        return [name]
    bare_name = [video] if video.lower() == "human4" else []
    return [name, f"{video}_{number}", f"{video}{number}", f"{video}.{number}", *bare_name]


def get_otb_name(spelling: str) -> str:
    """Return OTB's name for a target that another toolkit spells differently. Any other name is kept."""
    for key, target in load_otb_targets().items():
        if "-" in key and spelling.lower() in list_otb_spellings(key):
            return target.name
    return spelling


@cache
def load_uav123_ranges() -> dict[str, tuple[str, int, int]]:
    """Return each target's video, and its first and last image numbers at 30 frames a second."""
    return {row["target"]: (row["video"], int(row["first"]), int(row["last"])) for row in _read_table("uav123.tsv")}


@cache
def load_lasot_test_set() -> tuple[str, ...]:
    return tuple(f"{row['class']}-{number}" for row in _read_table("lasot.tsv") for number in row["test"].split(","))


def describe_attribute(name: str) -> str:
    return OTB_ATTRIBUTES.get(name, name.replace("_", " "))
