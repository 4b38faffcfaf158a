"""Log every module's scores and train ACFN's attention network: `python models/acfn.py [ROOT]...`. See acfn.md."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from augmentations import keep_original
from safetensors.torch import save_file
from scenes import Scenes, TextureLibrary
from torch import Tensor

from tracker import Config
from tracker.core.attention.selection import (
    HISTORY_LENGTH,
    WEIGHTS_PATH,
    AttentionNetwork,
    complete_scores,
    select_at_every_size,
)
from tracker.core.state import FRAME_METADATA
from tracker.evaluation.datasets.discovery import open_benchmark
from tracker.ops.frames import Frame
from tracker.result import Array
from tracker.runtime.cpu import CpuRunner
from tracker.runtime.engine import Engine

_FRAME, _LENGTH, _BATCH, _TRAINING_TOP_COUNT = 192, 80, 100, 5
Clip = tuple[Iterable[Array], Array]


def generate_clips(count: int, random: np.random.Generator) -> Iterator[Clip]:
    """Clips from a camera that drifts and zooms, and their first boxes."""
    textures = TextureLibrary(random)
    for _ in range(count):
        scene, frames, speed = Scenes(textures, 1, random), [], np.zeros(3)
        box, pace = scene.boxes()[0], random.uniform(0.02, 0.25)
        first = view = np.array([0, 0, np.log(4.5)])
        for index in range(_LENGTH):
            picture = scene.render(np.array([[*view[:2], *np.exp(view[[2, 2]])]]), _FRAME, clear=index == 0)[0][0]
            frames.append((picture.transpose(1, 2, 0) * 255).astype(np.uint8, order="C"))
            speed = 0.85 * speed + random.normal(size=3) * [0.02, 0.02, 0.003]
            view = first + 0.97 * (view - first) + speed
            scene.advance(pace)
        yield frames, np.append(box[:2] - box[2:] / 2 + 2.25, box[2:]) * _FRAME / 4.5


def log_scores(frames: Iterable[Array], box: Array) -> Tensor:
    """Normalised scores (T, MODULE_COUNT) with every module running, after the zeros that a new target starts from."""
    engine, remaining = Engine(CpuRunner(Config.preset("acfn", selection="all"))), map(Frame, frames)
    engine.add_targets(next(remaining), 0, np.array([box]), 0)
    history, metadata = engine.runner.model.localizer.score_history[0], np.zeros(1, FRAME_METADATA)
    scores = list(history.clone())
    for frame in remaining:
        if engine.track_frame([frame], metadata)["visible"][0]:
            scores.append(history[-1].clone())
    return torch.stack(scores)


def train(logs: list[Tensor], steps: int) -> AttentionNetwork:
    scores, network = torch.cat(logs), AttentionNetwork()
    firsts = np.cumsum([0, *map(len, logs)])
    starts = torch.cat([torch.arange(first, following - HISTORY_LENGTH) for first, following in pairwise(firsts)])

    def draw_batch() -> tuple[Tensor, Tensor]:
        windows = scores[starts[torch.randint(len(starts), (_BATCH, 1))] + torch.arange(HISTORY_LENGTH + 1)]
        return windows[:, :-1], windows[:, -1]

    def mask_last_frame(history: Tensor) -> Tensor:
        """In use only the chosen modules are measured, so the last frame is shown that way."""
        with torch.no_grad():
            predicted = network.predict_scores(history[:, :-1])
            chosen = select_at_every_size(predicted)
            return torch.cat(
                [history[:, :-1], complete_scores(predicted, chosen, history[:, -1].gather(1, chosen))[:, None]], 1
            )

    optimizer = torch.optim.AdamW([*network.memory.parameters(), *network.predictor.parameters()], 2e-3)
    for step in range(steps):
        history, truth = draw_batch()
        optimizer.zero_grad()
        (network.predict_scores(mask_last_frame(history) if step % 2 else history) - truth).square().mean().backward()
        optimizer.step()

    optimizer = torch.optim.AdamW(network.selector.parameters(), 3e-4)
    for _ in range(steps // 2):
        history, truth = draw_batch()
        predicted = network.predict_scores(history).detach()
        priorities, raw = network.compute_priorities(predicted, _TRAINING_TOP_COUNT)
        optimizer.zero_grad()
        (((1 - priorities) * (predicted - truth)).square().mean() + 0.1 * raw.abs().log1p().mean()).backward()
        optimizer.step()
    return network


def main(
    roots: Annotated[
        list[Path] | None, typer.Argument(help="Benchmarks to learn from, instead of generated scenes.")
    ] = None,
    out: Path = WEIGHTS_PATH,
    scenes: int = 110,
    steps: int = 3000,
    seed: int = 0,
) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    clips: Iterable[Clip] = generate_clips(scenes, np.random.default_rng(seed))
    if roots:
        clips = (
            (frames, truth[0])
            for root in roots
            for one in open_benchmark(root).sequences
            for frames, truth in [keep_original(one, one)]
        )
    network = train([log_scores(*clip) for clip in clips], steps)
    save_file({name: value.half() for name, value in network.state_dict().items()}, out)


if __name__ == "__main__":
    typer.run(main)
