"""Each export, read by a library that knows its format."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

LABEL = '<a&"b>,é'


@pytest.fixture
def rows(run, clip):
    outputs = "--out a.csv --out mot.txt --out a.xml --out a.json --out yolo/ --out images:frames"
    assert run(f"track clip.mp4 --box {LABEL}=34,99.5,41,41 --box wall=200,60,50,50@4 --end 8 {outputs}")[0] == 0
    with Path("a.csv").open(encoding="utf-8") as file:
        return [
            (int(r["frame"]), int(r["id"]), r["label"], *(float(r[k]) for k in "xywh")) for r in csv.DictReader(file)
        ]


def assert_same_boxes(actual, rows):
    """`actual` has a frame index, a label, and a box's corners."""
    assert sorted(row[:2] for row in actual) == sorted((row[0], row[2]) for row in rows)
    expected = sorted((frame, label, x, y, x + w, y + h) for frame, _, label, x, y, w, h in rows)
    np.testing.assert_allclose([row[2:] for row in sorted(actual)], [row[2:] for row in expected], atol=0.02)


def test_supervision_reads_coco_and_yolo(rows):
    datasets = pytest.importorskip("supervision").DetectionDataset
    for dataset in (
        datasets.from_coco("frames", "a.json"),
        datasets.from_yolo("yolo/images", "yolo/labels", "yolo/data.yaml"),
    ):
        actual = [
            (int(Path(path).stem[-6:]), dataset.classes[class_id], *corners)
            for path, _, detections in dataset
            for class_id, corners in zip(detections.class_id, detections.xyxy, strict=True)
        ]
        assert_same_boxes(actual, rows)


def test_pycocotools_reads_coco(rows):
    coco = pytest.importorskip("pycocotools.coco").COCO("a.json")
    actual = [
        (a["image_id"] - 1, a["track_id"], coco.cats[a["category_id"]]["name"], *a["bbox"]) for a in coco.anns.values()
    ]
    assert actual == rows


def test_mot_counts_from_one(rows):
    expected = [(frame + 1, key, x + 1, y + 1, w, h) for frame, key, _, x, y, w, h in rows]
    np.testing.assert_allclose(np.loadtxt("mot.txt", delimiter=",")[:, :6], expected, atol=0.011)


def test_cvat_tracks_end_with_an_outside_box(rows):
    root = ElementTree.parse("a.xml").getroot()
    boxes = [(track.get("label"), box) for track in root.iter("track") for box in track]
    actual = [
        (int(box.get("frame")), label, *(float(box.get(key)) for key in ("xtl", "ytl", "xbr", "ybr")))
        for label, box in boxes
        if box.get("outside") == "0"
    ]
    assert_same_boxes(actual, rows)
    assert [box.get("frame") for _, box in boxes if box.get("outside") == "1"] == ["9", "9"]
    assert [name.text for name in root.iterfind("meta/task/labels/label/name")] == [LABEL, "wall"]
