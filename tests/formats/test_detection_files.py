import json

import numpy as np
import pytest

from tests.helpers import read_images, write_video
from tracker.formats.detections import FrameNames, read_detection_file
from tracker.media.crowd import Crowd

VIDEO = FrameNames("Clip", (200, 100), [None] * 7)
EXPECTED = {0: [[10, 20, 30, 40, 0.9]], 2: [[50, 10, 20, 30, 0.5]], 4: [], 6: []}
MOT = "1,-1,11,21,30,40,0.9,-1,-1,-1\n3,-1,51,11,20,30,0.5,-1,-1,-1\n"
ANNOTATIONS = [
    {"image_id": 1, "category_id": 3, "bbox": [10, 20, 30, 40], "score": 0.9},
    {"image_id": 3, "category_id": 3, "bbox": [50, 10, 20, 30], "score": 0.5},
]


def read_text(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    return read_detection_file(tmp_path / name, VIDEO)


def list_rows(detections):
    return {index: rows[:, :5].round(6).tolist() for index, rows in detections.frames.items()}


@pytest.mark.parametrize(
    "text",
    [
        MOT,
        MOT.replace(",", ";"),
        MOT.replace(",", "\t"),
        "\ufeff" + MOT.replace("\n", "\r\n\r\n"),
        "Detections of camera 2\n\n" + "".join(MOT.splitlines(True)[::-1]),
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + MOT,
        "Score;Frame;X1;Y1;X2;Y2\n0.9;1;11;21;41;61\n0.5;3;51;11;71;41\n",
        "frame,x,y,w,h,confidence,visible\n0,10,20,30,40,0.9,1\n1,1,1,5,5,0.1,0\n2,50,10,20,30,0.5,1\n",
    ],
)
def test_mot_files_as_people_save_them(tmp_path, text):
    assert list_rows(read_text(tmp_path, "det.txt", text)) == EXPECTED


def test_scores_outside_the_unit_range_become_ranks(tmp_path):
    detections = read_text(tmp_path, "det.txt", MOT.replace("0.9", "93").replace("0.5", "-2"))
    assert (detections.has_ranked_scores, detections.frames[0][0, 4], detections.frames[2][0, 4]) == (True, 1, 0.5)


def test_coco_results_and_data_sets(tmp_path):
    assert list_rows(read_text(tmp_path, "a.json", json.dumps(ANNOTATIONS))) == EXPECTED
    images = [{"id": index + 1, "file_name": f"a/frame_{index:06}.PNG"} for index in EXPECTED]
    content = {"images": images, "annotations": ANNOTATIONS, "categories": [{"id": 3, "name": "car"}]}
    detections = read_text(tmp_path, "b.JSON", json.dumps(content))
    assert (list_rows(detections), detections.get_label(3)) == (EXPECTED, "car")


def test_yolo_files_of_ultralytics(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/clip_1.txt").write_text("1 0.125 0.4 0.15 0.4 0.9\n")
    (tmp_path / "labels/clip_3.TXT").write_text("\n1 0.3 0.25 0.1 0.3 0.5")
    (tmp_path / "data.yaml").write_text("names:\n  0: cat\n  1: dog\n")
    detections = read_detection_file(tmp_path, VIDEO)
    assert (list_rows(detections), detections.get_label(1)) == (EXPECTED, "dog")
    (tmp_path / "labels/clip_5.txt").write_text("1 30 25 10 30")
    with pytest.raises(ValueError, match=r"clip_5\.txt, line 1.*fractions"):
        read_detection_file(tmp_path, VIDEO)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "", "holds no detections"),
        ("a.txt", "0" + MOT[1:], "counted from 1"),
        ("a.txt", "8" + MOT[1:], "frame 7, but the frames are 0 to 6"),
        ("a.txt", MOT.replace(",", ";").replace(".", ","), "decimals with a point"),
        ("a.txt", MOT + "4,-1,1,1,5,5,1\n", "line 3.*first row has 10"),
        ("a.txt", MOT.replace("30", "nan"), "finite"),
        ("a.json", "[", "not JSON"),
        ("a.json", '[{"image_id": 1}]', "lacks the key 'bbox'"),
        ("a.json", '{"images": [{"id": 1, "file_name": "7.jpg"}], "annotations": []}', "which frame '7.jpg'"),
    ],
)
def test_bad_files_are_refused(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, name, text)


def test_track_gives_the_same_ids_from_each_format(run, tmp_path):
    crowd = Crowd(320, 240, 2)
    write_video(tmp_path / "clip.mp4", [crowd.render_frame(index) for index in range(12)])
    rows = [[i + 1, -1, *box + np.array([1, 1, 0, 0]), 0.9] for i in (0, 5, 10) for box in crowd.get_boxes(i)]
    np.savetxt(tmp_path / "det.txt", rows, "%g", ",")
    assert run("track clip.mp4 --detections det.txt --out mot.txt --out a.json --out yolo/ --set timeout=9")[0] == 0
    for name in ("mot.txt", "a.json", "yolo"):
        status, text, _ = run(f"track clip.mp4 --detections {name}")
        last = np.array([line.split(",") for line in text.splitlines()[-2:]])
        assert (status, last[:, 2].tolist()) == (0, ["1", "2"])
        assert last[:, 4:8].astype(float) == pytest.approx(crowd.get_boxes(11), abs=3)
    assert "is an input" in run("track clip.mp4 --detections det.txt --out det.txt")[2]
    assert "goes with no --box" in run("track clip.mp4 --detections det.txt --box 1,1,9,9")[2]


def test_blur_covers_a_weak_detection_at_once(run, tmp_path):
    crowd = Crowd(320, 240, 1)
    write_video(tmp_path / "clip.mp4", [crowd.render_frame(0)] * 2)
    x, y, width, height = crowd.get_boxes(0)[0].astype(int)
    (tmp_path / "det.txt").write_text(f"1,-1,{x},{y},{width},{height},0.2")
    assert run("track clip.mp4 --detections det.txt --blur --video out.mp4")[0] == 0
    before, after = (read_images(tmp_path / name)[0][y : y + height, x : x + width] for name in ("clip.mp4", "out.mp4"))
    assert np.abs(np.diff(after.astype(int), axis=0)).mean() < np.abs(np.diff(before.astype(int), axis=0)).mean() / 5
