"""Train the matcher: `python models/matcher.py STILLS CLIPS`. See matcher.md."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
import typer
from episodes import FRAME_COUNT, EpisodeGenerator
from footage import Sprite, Window, load_stills, load_windows
from matcher_network import MatcherNetwork, compute_losses
from safetensors.torch import save_file
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from tracker import Config
from tracker.core.attention.estimator import AttentionEstimator
from tracker.core.features.extractor import FeatureExtractor
from tracker.core.matcher.matcher import WEIGHTS_PATH
from tracker.evaluation.datasets.discovery import open_benchmark
from tracker.ops import numba as numba_backend
from tracker.ops.constants import REGION_SIZE, STEM_STRIDE
from tracker.ops.signals import CPU
from tracker.ops.state import allocate_state
from tracker.ops.tables import FRAME, LOCATE, ROW, TREE, Batch, Table
from tracker.result import Array

_LEARNING_RATE, _WEIGHT_DECAY, _MOMENTUM = 3e-3, 0.03, 0.95
_WARM_UP_STEPS, _DECAY_FRACTION, _CHECKPOINT_STEPS = 60, 0.8, 250
# The fraction of episodes without a foreground probability, as with `attention="none"`.
_NO_ATTENTION_PROBABILITY = 0.07


class EpisodeBatches(Dataset[dict[str, Tensor]]):
    """Batch `index` depends only on `seed` and `index`, so a resumed run sees what an uninterrupted one would."""

    def __init__(
        self, photographs: list[Array], sprites: list[Sprite], clips: list[list[Window]], size: int, seed: int
    ) -> None:
        self._footage, self._size, self._seed = (photographs, sprites, clips), size, seed

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        random = np.random.default_rng([self._seed, index])
        generator = EpisodeGenerator(*self._footage, random)
        episodes = [vars(generator.create_episode()) for _ in range(self._size)]
        arrays = {name: np.stack([episode[name] for episode in episodes]) for name in episodes[0]}
        regions, is_learned = arrays.pop("regions"), arrays["presence"] > 0.5
        arrays["foreground"] = _run_trees(regions, arrays["believed_boxes"], is_learned)
        arrays["foreground"][random.random(self._size) < _NO_ATTENTION_PROBABILITY] = 0.5
        arrays["template_rates"] = is_learned * random.uniform(0.35, 0.9, is_learned.shape)
        grid = REGION_SIZE // STEM_STRIDE
        cells = regions.reshape(-1, grid, STEM_STRIDE, grid, 3 * STEM_STRIDE).swapaxes(2, 3)
        pixels = torch.from_numpy(cells.reshape(self._size, FRAME_COUNT, grid, grid, -1))
        return {name: torch.from_numpy(values).float() for name, values in arrays.items()} | {"pixels": pixels}


def _run_trees(regions: Array, boxes: Array, is_learned: Array) -> Array:
    """Return each frame's foreground probability, from attention trees that have learned the frames before it."""
    config, rows = Config(), np.zeros(len(regions), ROW)
    frame_table = Table.from_records(np.zeros(len(rows), FRAME), CPU)
    batch, maps = Batch(Table.from_records(rows, CPU), frame_table, frame_table), []
    extractor = allocate_state(FeatureExtractor.create(config, numba_backend, CPU), len(rows))
    estimator = allocate_state(AttentionEstimator.create(config, numba_backend, CPU), len(rows))
    rows["template_fraction"], rows["update_weight"] = boxes[:, 0, 2:] / REGION_SIZE, 1
    for index in range(FRAME_COUNT):
        patches = torch.from_numpy(regions[:, index]).permute(0, 3, 1, 2).contiguous() / 255
        rows["tasks"] = LOCATE | TREE * is_learned[:, index]
        rows["offset"] = boxes[:, index, :2] / REGION_SIZE - 0.5 if index else 0
        if not index:
            extractor.fit_projection(batch, patches)
        _, samples = numba_backend.compute_features(batch, LOCATE, patches, extractor.projection, True)
        if not index:
            estimator.initialize(batch, samples)
        output = estimator.evaluate(batch, LOCATE, samples)
        maps.append(output.foreground.numpy())
        # The tracker would have updated its trees several times between these frames.
        for _ in range(2 if 0 < index < FRAME_COUNT - 1 else 0):
            estimator.update(batch, output)
    return np.stack(maps, 1)


def _echo_batches(batches: Iterable[dict[str, Tensor]]) -> Iterator[dict[str, Tensor]]:
    """Yield each batch, and then its transpose with reversed colors, since making one costs as much as learning it."""
    for batch in batches:
        yield batch
        pixels = batch["pixels"].unflatten(4, (STEM_STRIDE, STEM_STRIDE, 3)).permute(0, 1, 3, 2, 5, 4, 6).flip(6)
        boxes = {name: batch[name][..., [1, 0, 3, 2]] for name in ("boxes", "believed_boxes")}
        maps = {name: batch[name].mT for name in ("foreground", "masks")}
        yield batch | boxes | maps | {"pixels": pixels.flatten(4), "angles": -batch["angles"]}


@torch.no_grad()
def _apply_muon_step(weights: list[Tensor], velocities: list[Tensor], rate: float) -> None:
    """Muon (Jordan and others): momentum, orthogonalized by Newton-Schulz iteration.

    torch's version takes no convolution weights, and computes in bfloat16, which many CPUs emulate.
    """
    for weight, velocity in zip(weights, velocities, strict=True):
        update = weight.grad.lerp(velocity.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
        update /= update.norm() + 1e-7
        for _ in range(5):
            gram = update @ update.T
            update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
        weight.mul_(1 - rate * _WEIGHT_DECAY).sub_(update.view(weight.shape), alpha=rate * 0.2 * update.shape[1] ** 0.5)


def train_network(batches: EpisodeBatches, out: Path, checkpoint: Path, steps: int, workers: int) -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = MatcherNetwork().to(device, memory_format=torch.channels_last)
    weights = [layer[0].weight for layer in (*model.backbone, *model.head)]
    others = [parameter for parameter in model.parameters() if all(parameter is not weight for weight in weights)]
    optimizer, velocities, first_step = torch.optim.Adam(others, fused=True), list(map(torch.zeros_like, weights)), 0
    if checkpoint.exists():
        parameters, moments, velocities, first_step = torch.load(checkpoint, device)
        model.load_state_dict(parameters)
        optimizer.load_state_dict(moments)
    totals: Counter[str] = Counter()
    context = "fork" if workers else None
    loader = DataLoader(
        batches, None, sampler=range(first_step // 2, steps // 2), num_workers=workers, multiprocessing_context=context
    )
    for step, batch in enumerate(_echo_batches(loader), first_step + 1):
        batch = {name: values.to(device) for name, values in batch.items()}
        rate = _LEARNING_RATE * min(step / _WARM_UP_STEPS, 1, (steps + 1 - step) / steps / _DECAY_FRACTION)
        losses, iou = compute_losses(model.train()(batch), batch)
        model.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        _apply_muon_step(weights, velocities, rate)
        totals.update({name: value.detach() for name, value in losses.items()} | {"iou": iou, "count": 1})
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            count = totals.pop("count")
            print(
                f"step {step}:", ", ".join(f"{name} {total / count:.3f}" for name, total in totals.items()), flush=True
            )
            totals.clear()
            torch.save((model.state_dict(), optimizer.state_dict(), velocities, step), checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)
            save_file(model.export_weights(), out)


def main(
    stills: Path,
    clips: Path,
    out: Path = WEIGHTS_PATH,
    checkpoint: Path = Path("matcher.checkpoint"),
    steps: int = 14_000,
    batch_size: int = 10,
    workers: int = 1,
    seed: int = 0,
) -> None:
    """Train on photographs with masks and on a benchmark's sequences. An existing checkpoint is resumed."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    windows = [load_windows(sequence) for sequence in open_benchmark(clips).sequences]
    train_network(EpisodeBatches(*load_stills(stills), windows, batch_size, seed), out, checkpoint, steps, workers)


if __name__ == "__main__":
    typer.run(main)
