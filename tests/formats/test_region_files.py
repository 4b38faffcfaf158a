import numpy as np
import pytest

from tracker.formats.region_files import read_regions
from tracker.formats.text import read_values


@pytest.mark.parametrize(
    "text",
    [
        "# my boxes\n1,2,3.5,4\n5,6,7,8",
        "1\t2\t3.5\t4\r\n\r\n5 6  7 8\r\n",
        "\ufeffX;Y;Width;Height\n1;2;3.5;4\n;;;\n5;6;7;8\n",
        '"1","2","3.5","4"\n5, 6, 7, 8,\n',
        "#x,y,w,h\n1,2,3.5,4\n5,6,7,8",
        "Flower, left camera\n\nh,w,y,x\n4,3.5,2,1\n8,7,6,5",
        "xmin,ymin,xmax,ymax,label\n1,2,4.5,6,cat\n5,6,12,14,cat",
        "cx\tcy\tw\th\n2.75\t4\t3.5\t4\n8.5\t10\t7\t8",
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n41,1,1,2,3.5,4,1,-1,-1,-1\n42,1,5,6,7,8,1,-1,-1,-1",
        "x1,y1,x2,y2,x3,y3\n1,2,4.5,2,1,6\n5,6,12,6,5,14",
        "1,2,4.5,2,4.5,6,1,6\n8,6, 12,9, 9,14, 5,10\n",
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "truth.txt").write_bytes(text.encode())
    assert read_regions(tmp_path / "truth.txt").boxes.tolist() == [[1, 2, 3.5, 4], [5, 6, 7, 8]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"1,5;2,5;3,5;4,5", "line 1.*decimals"),
        (b"1,5 2,5 3,5 4,5", "line 1.*decimals"),
        (b"1,2,3,4\n1,2,3", "line 2.*3 numbers"),
        (b"1,,2,3,4", "line 1.*empty"),
        (b"a,b,c,d\n1,2,3,4", "line 1.*not a row of numbers or a known header"),
        (b"20,30,40,50,0.9,1,0,0\n22,31,40,50,0.9,1,0,0", "box with extra columns"),
        (b"20,0,100,0,40,0,40,0\n22,0,101,0,40,0,40,0", "decimal commas"),
        (b"".join(b"%d,1,5,5,9,9,1,-1,-1,-1\n" % frame for frame in (41, 42, 43)), "frame number"),
        (b"frame,x,y,w,h\n1,1,2,3,4\n3,1,2,3,4", "frame 3 after frame 1"),
        (b"frame,id,x,y,w,h\n1,1,1,2,3,4\n2,2,1,2,3,4", "2 ids"),
        (b"x,left,y,w,h\n1,1,2,3,4", "more than one column for x"),
        (b"x;y;w;h\n1,5;2;3;4", "decimals with a point"),
        (b"x,y,w,h\n1,2,3", "3 cells"),
        (b"1,2,inf,4", "line 1.*infinite"),
        (b"1\n1,2,3,4", "line 1.*1 numbers"),
        (b"1,2,3,4,0.9,7\n1,2,3,4,0.8,7", "two more columns"),
        (b"".join(b"%d,1,5,5,9,9,1,-1,-1,-1\n" % frame for frame in (1, 2, 3)), "frame number"),
        (b"m5,7,3,2,1,3,3", "do not fit"),
        (b"m5,7,3,2,1.5", "not a mask"),
        (b"m0,0,99999,99999,5", "more than"),
        (b"\n", "no boxes"),
        ("1,2,3,4".encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_files_are_refused(data, message, tmp_path):
    (tmp_path / "truth.txt").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read_regions(tmp_path / "truth.txt")


def test_masks_and_codes(tmp_path):
    (tmp_path / "run.txt").write_text("1\nm5,7,3,2,1,3,2\nm5,7,3,2,4,1\nm0,0,0,0,0\n2\n0\nnan,1,1,1")
    regions = read_regions(tmp_path / "run.txt", is_result=True)
    assert regions.shapes[1].decode().tolist() == [[0, 1, 1], [1, 0, 0]]
    assert regions.boxes[1:4].tolist() == [[5, 7, 3, 2], [6, 8, 1, 1], [0, 0, 0, 0]]
    assert regions.codes[regions.is_coded].tolist() == [1, 2, 0, 0]


@pytest.mark.parametrize(
    ("text", "pad", "expected"),
    [
        ("1,0,1", False, [1, 0, 1]),
        ("1\r\n\r\n0\r\n\r\n1\r\n", False, [1, 0, 1]),
        ("\n0.5\n1\n", False, [np.nan, 0.5, 1]),
        ("1\n\n", True, [1, 0, 0]),
        ("1\n", False, None),
        ("\n1\n", True, None),
        ("0,5\n0,5\n0,5", False, None),
        ("1\nyes\n1", False, None),
    ],
)
def test_values(text, pad, expected, tmp_path):
    (tmp_path / "a.value").write_text(text)
    if expected:
        np.testing.assert_array_equal(read_values(tmp_path / "a.value", 3, pad=pad), expected)
    else:
        with pytest.raises(ValueError, match=r"a\.value"):
            read_values(tmp_path / "a.value", 3, pad=pad)
