import dataclasses
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from tests.helpers import create_texture, track_frames
from tracker import PRESETS, Config


def test_a_preset_with_changes():
    assert Config.preset("bacf", grid=np.int64(40)) == dataclasses.replace(PRESETS["bacf"], grid=40)


@pytest.mark.parametrize(
    ("name", "settings", "error", "message"),
    [
        ("defualt", {}, ValueError, "'default'"),
        (None, {}, TypeError, "None"),
        ("default", {"lerning_rate": 0.1}, TypeError, "learning_rate"),
        ("default", {"learning_rate": float("nan")}, ValueError, "0 to 1"),
        ("default", {"grid": 32.5}, TypeError, "int"),
        ("default", {"history": True}, TypeError, "int"),
        ("default", {"grid": 33}, ValueError, "even"),
        ("default", {"attention": "all"}, ValueError, "'subtrees'"),
        ("mosse", {"attention": "tree"}, ValueError, "needs features"),
        ("bacf", {"recrop": False}, ValueError, "needs recrop"),
    ],
)
def test_bad_settings_are_refused(name, settings, error, message):
    with pytest.raises(error, match=message):
        Config.preset(name, **settings)


def test_a_setting_without_effect_gives_a_warning_that_names_it():
    with pytest.warns(UserWarning, match="selection='all' has no effect"):
        Config.preset("default", selection="all")
    with warnings.catch_warnings(action="error"):
        Config.preset("acfn", selection="all")
        Config.preset("bacf", scale="none")


EXTREMES = {
    f.name: st.sampled_from(f.metadata.get("choices") or f.metadata["range"])
    for f in dataclasses.fields(Config)
    if f.metadata
}


@pytest.mark.filterwarnings("ignore:.*has no effect")
@given(st.data())
def test_every_accepted_config_runs(presets, data):
    name = data.draw(st.sampled_from(presets))
    chosen = data.draw(
        st.lists(st.sampled_from([key for key in EXTREMES if key != "deep" or key in presets]), max_size=5)
    )
    try:
        config = Config.preset(name, **{key: data.draw(EXTREMES[key]) for key in chosen})
    except ValueError:
        reject()
    assert np.isfinite(track_frames(config, [create_texture(60, 80, seed) for seed in range(3)], (20, 20, 30, 9))).all()


def test_the_docs_give_every_setting_of_every_preset():
    page = (Path(__file__).parents[1] / "docs/settings.md").read_text(encoding="utf-8")
    rows = {cells[1].strip(" `"): cells[2:-2] for line in page.splitlines() if len(cells := line.split("|")) > 5}
    for field in dataclasses.fields(Config):
        for cell, config in zip(rows[field.name], PRESETS.values(), strict=True):
            assert cell.strip() == (
                "-" if field.name in config.list_unused_settings() else str(getattr(config, field.name))
            )
