"""Train the refiner's network on generated scenes: `python models/refiner.py`. See refiner.md."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
import typer
from safetensors.torch import save_file
from scenes import Scenes, TextureLibrary
from torch import Tensor, nn
from torch.nn import functional

from tracker.boxes import compute_iou, convert_to_xywh
from tracker.core.refiner.refiner import WEIGHTS_PATH, Refiner
from tracker.ops import numba as numba_backend
from tracker.ops.constants import CONVOLUTIONS, CROP_CONTEXT, CROP_SIZE, MAP_COUNT, MAP_SIZE
from tracker.ops.signals import CPU
from tracker.ops.state import allocate_state
from tracker.ops.tables import COLORS, FRAME, REFINE, ROW, Batch, Table
from tracker.result import Array

_WIDTHS, _HIDDEN = (32, 48, 48), 96
_SCENES, _FRAMES, _BATCH, _PASSES = 256, 14, 128, 2


def build_network() -> nn.Sequential:
    layers: list[nn.Module] = []
    channels, side = MAP_COUNT, MAP_SIZE
    for width, (kernel, stride) in zip(_WIDTHS, CONVOLUTIONS, strict=True):
        layers += [nn.Conv2d(channels, width, kernel, stride, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)]
        channels, side = width, (side - kernel) // stride + 1
    layers += [nn.Conv2d(channels, _HIDDEN, side, bias=False), nn.BatchNorm2d(_HIDDEN), nn.ReLU(True)]
    layers += [nn.Conv2d(_HIDDEN, _HIDDEN, 1, bias=False), nn.BatchNorm2d(_HIDDEN), nn.ReLU(True)]
    return nn.Sequential(*layers, nn.Conv2d(_HIDDEN, 9, 1), nn.Flatten())


def export_weights(model: nn.Sequential) -> dict[str, Tensor]:
    """Each layer as a matrix over (row, column, channel), with batch normalisation folded in."""
    layers = [nn.utils.fuse_conv_bn_eval(model[at].eval(), model[at + 1].eval()) for at in range(0, len(model) - 2, 3)]
    weights = {}
    for number, layer in enumerate([*layers, model[-2]]):
        weights[f"weight{number}"] = layer.weight.permute(2, 3, 1, 0).flatten(0, 2).half().contiguous()
        weights[f"bias{number}"] = layer.bias.half()
    return weights


def _apply_delta(boxes: Array, change: Array) -> Array:
    return np.concatenate([boxes[:, :2] + change[:, :2] * boxes[:, 2:], boxes[:, 2:] * np.exp(change[:, 2:])], 1)


def _compute_delta(boxes: Array, truth: Array) -> Array:
    return np.concatenate([(truth[:, :2] - boxes[:, :2]) / boxes[:, 2:], np.log(truth[:, 2:] / boxes[:, 2:])], 1)


@torch.no_grad()
def track_scenes(
    model: nn.Module, textures: TextureLibrary, random: np.random.Generator
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Track scenes with the network in the loop. Yields maps, the change that would fit each box, and presence.

    Noise stands in for the filters, which follow the target's bulk but not its outline.
    """

    def spread(low: float, high: float) -> Array:
        return np.exp(random.uniform(np.log(low), np.log(high), (_SCENES, 1)))

    def noise() -> Array:
        return random.normal(size=(_SCENES, 4))

    scenes, refiner = Scenes(textures, _SCENES, random), allocate_state(Refiner.create(numba_backend, CPU), _SCENES)
    rows, frame_table = np.zeros(_SCENES, ROW), Table.from_records(np.zeros(_SCENES, FRAME), CPU)
    batch = Batch(Table.from_records(rows, CPU), frame_table, frame_table)
    zoom = np.array([1, 1, CROP_CONTEXT, CROP_CONTEXT])
    # People draw boxes a little loose or tight, and the tracker should keep their margin.
    margin = noise() * spread(0.015, 0.13) * np.array([0.5, 0.5, 1, 1]) + np.array([0, 0, 0.03, 0.03])
    boxes = _apply_delta(scenes.boxes(), margin)
    rows["tasks"], rows["color_rate"], rows["anchor_rate"] = REFINE | COLORS, 1, 1
    refiner.initialize_from_crops(batch, torch.from_numpy(scenes.render(boxes * zoom, CROP_SIZE, clear=True)[0]))
    rows["anchor_rate"] = 0
    pace, slip, gain = spread(0.4, 2.2), spread(0.004, 0.06), spread(0.08, 1)
    reference_rate, color_rate = spread(0.08, 0.5), spread(0.06, 0.4)
    # Some trackers slip off their target and learn the background instead.
    slipped_at = np.where(random.random(_SCENES) < 0.05, random.integers(0, _FRAMES, _SCENES), _FRAMES)
    # Some targets soon look little like their first frame, as in a long video.
    aged = random.random(_SCENES) < 0.15
    for frame in range(_FRAMES):
        scenes.advance(pace[:, 0] * np.where(aged & (frame < 4), 2.5, 1))
        truth = _apply_delta(scenes.boxes(), margin)
        boxes = _apply_delta(boxes, slip * (noise()[:, [0, 1, 2, 2]] + noise() * [0, 0, 0.3, 0.3]))
        boxes = np.where(
            (compute_iou(convert_to_xywh(boxes), convert_to_xywh(truth)) < 0.3)[:, None],
            _apply_delta(truth, 0.1 * noise()),
            boxes,
        )
        # Some views are of another scene, of where the target was, of its surroundings, or badly placed on it.
        kind = np.digitize(random.random(_SCENES), [0.05, 0.1, 0.19, 0.33])
        kind[frame >= slipped_at] = 1
        foreign, hidden, away, rough, usual = (kind == number for number in range(5))
        views = _apply_delta(boxes, noise() * (away[:, None] * np.array([1.5, 1.5, 0.2, 0.2]) + rough[:, None] * 0.22))
        crops, shown = scenes.render(views * zoom, CROP_SIZE, hidden)
        crops[foreign] = np.roll(crops, 1, 0)[foreign]
        frame_start, frame_end = scenes.frames().transpose(2, 0, 1)
        rows["target_box"], rows["frame_size"] = (
            np.hstack([views[:, :2] - frame_start, views[:, 2:]]),
            frame_end - frame_start,
        )
        inputs = refiner.encode_crops(batch, torch.from_numpy(crops))
        maps = inputs.maps.view(-1, MAP_COUNT, MAP_SIZE, MAP_SIZE).to(torch.bfloat16, memory_format=torch.channels_last)
        present = (
            (compute_iou(convert_to_xywh(views), convert_to_xywh(truth)) / 0.2 - 0.5).clip(0, 1)
            * (shown / 0.3 - 0.3).clip(0, 1)
            * ~foreign
        )
        yield maps, torch.from_numpy(_compute_delta(views, truth)).float(), torch.from_numpy(present).float()

        with torch.autocast("cpu"):
            prediction = model(maps).float().numpy()
        learns = (usual & (present > 0.5))[:, None]
        boxes = _apply_delta(boxes, prediction[:, :4].clip(-0.5, 0.5) * gain * learns)
        learns |= (frame >= slipped_at)[:, None]
        rows["reference_rate"], rows["color_rate"] = (reference_rate * learns)[:, 0], (color_rate * learns)[:, 0]
        refiner.update(batch, inputs, colors=True)


def compute_losses(prediction: Tensor, change: Tensor, present: Tensor) -> Tensor:
    """The box's error, the fit of the error's own estimate (a Laplace likelihood), and presence."""
    error, log_scale, weight = (prediction[:, :4] - change).abs(), prediction[:, 4:8] - 2.5, (present > 0.5)[:, None]
    # The root of the scale favours precision where it is to be had, without giving up on hard cases.
    box = error * (-0.5 * log_scale.detach().clamp(min=-4.5)).exp() * weight
    scale = (error.detach() * (-log_scale).exp() + log_scale) * weight
    return torch.stack(
        [box.mean() * 4, scale.mean() / 4, functional.binary_cross_entropy_with_logits(prediction[:, 8], present)]
    )


def main(out: Path = WEIGHTS_PATH, rounds: int = 480, seed: int = 0) -> None:
    """Each round tracks 256 new scenes for 14 frames, and learns from them."""
    torch.manual_seed(seed)
    cv2.setNumThreads(1)
    random = np.random.default_rng(seed)
    textures, model = TextureLibrary(random), build_network().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 4e-3, rounds * _PASSES * _SCENES * _FRAMES // _BATCH, pct_start=0.05
    )
    total = torch.zeros(3)
    for number in range(1, rounds + 1):
        maps, change, present = map(torch.cat, zip(*track_scenes(model.eval(), textures, random), strict=True))
        model.train()
        for turned in range(_PASSES):
            for rows in torch.randperm(len(maps)).split(_BATCH):
                x, expected = maps.permute(0, 2, 3, 1)[rows], change[rows]
                if turned:
                    x, expected = (
                        x.flip(1).transpose(1, 2).contiguous(),
                        expected[:, [1, 0, 3, 2]] * torch.tensor([-1, 1, 1, 1]),
                    )
                with torch.autocast("cpu"):
                    prediction = model(x.permute(0, 3, 1, 2))
                loss = compute_losses(prediction.float(), expected, present[rows])
                optimizer.zero_grad()
                loss.sum().backward()
                optimizer.step()
                schedule.step()
                total.lerp_(loss.detach(), 0.003)
        if number % 20 == 0 or number == rounds:
            print(f"round {number}: box {total[0]:.3f}, scale {total[1]:.3f}, presence {total[2]:.3f}", flush=True)
            save_file(export_weights(model), out)


if __name__ == "__main__":
    typer.run(main)
