import io
import json
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest

from tests.helpers import create_texture, write_sequence
from tracker.evaluation.datasets import catalog, download
from tracker.evaluation.datasets.discovery import open_benchmark

IMAGE = cv2.imencode(".jpg", create_texture(64, 64))[1].tobytes()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, data = self.server, self.server.files.get(self.path)
        server.requests.append((self.path, self.headers["Range"]))
        first = int(self.headers["Range"][6:-1]) if self.headers["Range"] and server.supports_ranges else 0
        if data is None or first >= len(data):
            self.send_error(404 if data is None else 416)
            return
        self.send_response(206 if first else 200)
        self.send_header("Content-Length", len(data) - first)
        self.end_headers()
        self.wfile.write(data[first : server.truncate_at.pop(self.path, None)])

    def log_message(self, *_):
        pass


def create_archive(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)
    return data.getvalue()


def create_description(*names):
    entry = {"fps": 30, "annotations": {"url": "labels.zip"}, "channels": {"color": {"url": "../all/color.zip"}}}
    return json.dumps({"sequences": [entry | {"name": name} for name in names]}).encode()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.truncate_at, server.supports_ranges = [], {}, True
        server.files = {
            "/main/description.json": create_description("ants"),
            "/main/labels.zip": create_archive({"groundtruth.txt": "1,2,9,9\n"}),
            "/all/color.zip": create_archive({"00000001.jpg": IMAGE}),
        }
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.command = f"datasets download vot2016 here --url {server.url}/main/description.json"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_vot_resumes_a_truncated_archive(supports_ranges, server, run, tmp_path):
    server.truncate_at["/all/color.zip"], server.supports_ranges = 500, supports_ranges
    status, _, error = run(server.command)
    assert (status, "ants" in error, (tmp_path / "here/ants").exists()) == (1, True, False)
    assert run(server.command)[0] == 0
    assert server.requests[-1] == ("/all/color.zip", "bytes=500-")
    assert (tmp_path / "here/ants/color/00000001.jpg").read_bytes() == IMAGE
    benchmark = open_benchmark(tmp_path / "here")
    assert (benchmark.layouts, benchmark.year, benchmark.errors) == (["VOT"], 2016, {})
    assert "holds vot2016" in run(server.command.replace("vot2016", "vot2017"))[2]


def test_otb_gets_what_is_missing_and_replaces_nothing(server, run, tmp_path):
    for video in {name.partition("-")[0] for name in catalog.list_otb_subset("otb50")} - {"Deer"}:
        server.files[f"/{video}.zip"] = create_archive({f"{video}/img/0001.jpg": IMAGE, "__MACOSX/x": ""})
    (tmp_path / "datasets/otb50/Bolt").mkdir(parents=True)
    status, out, error = run(f"datasets download otb50 --url {server.url}")
    assert (status, "48 of 49" in out, "Deer.zip: the server answered 404" in error) == (1, True, True)
    assert not list((tmp_path / "datasets/otb50/Bolt").iterdir())
    write_sequence(tmp_path / "datasets/otb50/Bolt", [create_texture(64, 64)], [[1, 2, 9, 9]])
    assert "download again" in open_benchmark(tmp_path / "datasets/otb50").errors["Deer"]
    server.files["/Deer.zip"], server.requests = create_archive({"Deer/img/0001.jpg": IMAGE}), []
    assert run(f"datasets download otb50 --url {server.url}")[0] == 0
    assert server.requests == [("/Deer.zip", None)]


@pytest.mark.parametrize(
    ("path", "data", "message"),
    [
        ("/all/color.zip", create_archive({"../../../../escaped": "x"}), "outside"),
        ("/all/color.zip", create_archive({"C:\\escaped": "x"}), "outside"),
        ("/all/color.zip", create_archive({"big": bytes(2_000_000)}), "would unpack"),
        ("/all/color.zip", b"<html>moved</html>", "not a usable zip"),
        ("/main/description.json", create_description("../escaped"), "not a plain directory name"),
        ("/main/description.json", b"<html>moved</html>", "not a VOT description"),
    ],
    ids=["traversal", "absolute", "bomb", "html", "name", "description"],
)
def test_bad_downloads_leave_nothing(path, data, message, server, run, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_UNCHECKED_SIZE", 100_000)
    good, server.files[path] = server.files[path], data
    status, _, error = run(server.command)
    assert (status, message in error) == (1, True)
    assert not [*tmp_path.rglob("*escaped"), *tmp_path.glob("here/ants")]
    server.files[path] = good
    assert run(server.command)[0] == 0


@pytest.mark.parametrize("failure", ["missing", "html"])
def test_the_catalogs_mirror_is_used_when_the_server_fails(failure, server, run, tmp_path, monkeypatch):
    # A web archive's path contains the original URL.
    prefix = "/web/2016id_/http://original/seq/"
    info = replace(catalog.BENCHMARKS["otb50"], url=f"{server.url}/dead/", mirrors=(server.url + prefix,))
    monkeypatch.setitem(catalog.BENCHMARKS, "otb50", info)
    for video in {name.partition("-")[0] for name in catalog.list_otb_subset("otb50")}:
        server.files[f"{prefix}{video}.zip"] = create_archive({f"{video}/img/0001.jpg": IMAGE})
        server.files[f"/dead/{video}.zip"] = b"<html>moved</html>" if failure == "html" else None
    assert run("datasets download otb50")[0] == 0
    assert (tmp_path / "datasets/otb50/Deer/img/0001.jpg").read_bytes() == IMAGE
    assert sum(path.startswith("/dead/") for path, _ in server.requests) == 1
