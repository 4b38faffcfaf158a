import json
from contextlib import closing

import av
import numpy as np
import pytest

from tests.helpers import read_images, write_video
from tests.media.videos import create_numbered_image, encode_video
from tracker.media.sources import open_source
from tracker.media.writer import VideoWriter

PLAY = """
const [video, done] = [document.querySelector("video"), arguments[0]];
video.onerror = () => done({error: video.error.message});
video.onended = () => done({
  size: [video.videoWidth, video.videoHeight], duration: video.currentTime, audio: video.webkitAudioDecodedByteCount > 0
});
Object.assign(video, {muted: true, playbackRate: 4}).play().catch(error => done({error: error.message}));
"""


def play_video(browser, path):
    path.with_suffix(".html").write_text(f"<video src={json.dumps(path.name)}></video>")
    browser.get(path.with_suffix(".html").as_uri())
    return browser.execute_async_script(PLAY)


def copy_video(source_path, path, indices):
    source = open_source(source_path)
    with closing(VideoWriter(path, source.get_properties())) as writer:
        for frame in source.read(indices):
            writer.write(frame.image, frame.time)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.AVI", "take:1.mkv", "clip.webm", "clip.mov"])
def test_a_video_reads_back_with_every_pixel(name, tmp_path, frames):
    images = np.array(frames[:5])[:, :239, :319]
    write_video(tmp_path / name, images, 30000 / 1001)
    assert open_source(tmp_path / name).fps == pytest.approx(29.97, abs=0.2)
    assert np.abs(np.array(read_images(tmp_path / name), float)[:, :239, :319] - images).mean() < 8


@pytest.mark.parametrize(("codec", "name"), [("aac", "a.mp4"), ("pcm_s16le", "a.mp4"), ("aac", "a.webm")])
def test_audio_stays_in_step_with_a_part_of_a_variable_rate_video(codec, name, tmp_path):
    times = np.cumsum([0] + [40] * 19 + [70] * 20).tolist()
    encode_video(tmp_path / "in.mov", [create_numbered_image(i) for i in range(40)], times, audio=(codec, 4))
    copy_video(tmp_path / "in.mov", tmp_path / name, range(5, 30))
    np.testing.assert_allclose(open_source(tmp_path / name).times * 1000, np.subtract(times[5:30], 200), atol=1)
    with av.open(tmp_path / name) as container:
        video_start = float(container.streams.video[0].start_time * container.streams.video[0].time_base)
        sounds = list(container.decode(audio=0))
    is_loud = np.abs(np.hstack([frame.to_ndarray()[0] for frame in sounds])) > 0.1
    assert sounds[0].time + is_loud.argmax() / 48000 - video_start == pytest.approx(0.5 - 0.2, abs=0.01)
    assert sounds[-1].time == pytest.approx(1.3, abs=0.06)


def test_chromium_plays_it_with_its_audio(browser, tmp_path):
    encode_video(tmp_path / "in.mp4", [create_numbered_image(i) for i in range(50)], audio=("aac", 2))
    for name in ("a.mp4", "b.webm"):
        copy_video(tmp_path / "in.mp4", path := tmp_path / name, range(50))
        assert play_video(browser, path) == {"size": [64, 48], "duration": pytest.approx(2, abs=0.1), "audio": True}


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_a_full_disk_is_an_error_and_what_was_written_plays(name, run, browser, tmp_path, frames):
    resource = pytest.importorskip("resource")
    encode_video(tmp_path / "in.mp4", frames * 3, audio=("aac", 5))
    command, limits = (
        f"track in.mp4 --box 34,99,41,41 --preset mosse --video {name}",
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    assert run(command)[0] == 0
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / name).stat().st_size // 2, limits[1]))
    try:
        status, _, error = run(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, "cannot write the video" in error, "Tracked" in error) == (1, True, False)
    assert play_video(browser, tmp_path / name).get("duration", 0) > 1
