"""Augmented crops: where to cut, at what scale, and what becomes of the labels."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fasterx.datasets import Sample
from fasterx.model import PADDING
from fasterx_train.cluster import Cluster
from fasterx_train.config import Config
from fasterx_train.data.batch import Batch
from fasterx_train.data.lighting import relight
from fasterx_train.data.pool import ImagePool

CROPS_PER_NEW_IMAGE = 16  # when the set does not fit: keeps decoding under a twentieth of a step
LEAST_VISIBLE = 0.35  # a box cut to less is ignored: neither an object nor background
IGNORED = -1


class CropSampler:
    """Makes each step's batch from the step's number alone, so a resumed run sees the same ones.

    Most of an aerial image is empty ground, so most crops are placed around an object.
    """

    def __init__(self, samples: Sequence[Sample], config: Config, cluster: Cluster) -> None:
        self._config, self._augment = config, config.augment
        device, rank = self._device, self._rank = cluster.device, cluster.rank
        order = np.random.default_rng(config.seed).permutation(len(samples))
        self._samples = [samples[index] for index in order[rank % len(order) :: cluster.size]]
        self._longest_side = max(config.input_size)
        if device.type == "cuda":
            budget = torch.cuda.mem_get_info(device)[0] / 2
        else:
            budget = config.machine.image_memory_gb * 1e9 / cluster.on_this_machine
        largest = self._longest_side * max(self._augment.scale)
        self._pool = ImagePool(self._samples, largest, budget, device)
        counts = np.bincount(np.concatenate([sample.class_ids for sample in samples]))
        rarity = counts.max(initial=1) / np.maximum(counts, 1)
        self._rarity = torch.from_numpy(rarity).float().to(device)
        self._class_appeal = rarity**self._augment.balance
        self._image_appeal = np.array(
            [self._class_appeal[s.class_ids].sum() for s in self._samples]
        )

    def batch(self, step: int) -> Batch:
        count, side = self._config.schedule.batch, self._augment.crop
        random = np.random.default_rng([self._config.seed, self._rank, step])
        window = self._pool.slide_to(step * count // CROPS_PER_NEW_IMAGE)
        images = torch.full((count, side, side, 3), PADDING, dtype=torch.uint8, device=self._device)
        rows = []
        for owner, canvas in enumerate(images):
            for left, top, right, bottom in self._panes(random):
                boxes, class_ids = self._fill(canvas[top:bottom, left:right], window, random)
                boxes += (left, top, left, top)
                rows.append(np.column_stack([boxes, class_ids, np.full(len(boxes), owner)]))
        table = np.concatenate(rows).astype(np.float32)
        labels, ignored = (
            torch.from_numpy(table[mask]).to(self._device)
            for mask in (table[:, 4] != IGNORED, table[:, 4] == IGNORED)
        )
        classes = labels[:, 4].long()
        return Batch(
            images=relight(images, self._augment, random),
            boxes=labels[:, :4],
            class_ids=classes,
            rarity=self._rarity[classes],
            box_images=labels[:, 5].long(),
            ignored=ignored[:, :4],
            ignored_images=ignored[:, 5].long(),
        )

    def _panes(self, random: np.random.Generator) -> list[tuple[int, int, int, int]]:
        side = self._augment.crop
        if random.random() >= self._augment.mosaic:
            return [(0, 0, side, side)]
        x, y = random.integers(side // 4, 3 * side // 4, 2).tolist()
        return [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]

    def _choose(self, window: np.ndarray, random: np.random.Generator) -> tuple[int, np.ndarray]:
        """A sample, and a point in it as shares of its width and height."""
        appeal = self._image_appeal[window]
        if random.random() >= self._augment.object_share or not appeal.any():
            return int(random.choice(window)), random.random(2)
        index = int(random.choice(window, p=appeal / appeal.sum()))
        sample = self._samples[index]
        appeal = self._class_appeal[sample.class_ids]
        box = random.choice(sample.boxes, p=appeal / appeal.sum())
        return index, (box[:2] + box[2:]) / 2 / (sample.width, sample.height)

    def _fill(
        self, pane: Tensor, window: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Paint part of an image into the pane, and return its boxes and classes there."""
        index, point = self._choose(window, random)
        sample, image = self._samples[index], self._pool[index]
        held = np.array([image.shape[1], image.shape[0]])
        room = np.array([pane.shape[1], pane.shape[0]])
        scale = math.exp(random.uniform(*np.log(self._augment.scale)))
        stretch = (1 + self._augment.stretch) ** (random.uniform(-0.5, 0.5) * np.array([1, -1]))
        zoom = scale * stretch * self._longest_side / held.max()
        span = np.clip((room / zoom).round().astype(int), 1, held)
        size = np.where(span < held, room, np.clip((span * zoom).round().astype(int), 1, room))
        corner = np.clip(point * held - span * random.uniform(0.1, 0.9, 2), 0, held - span)
        x, y = corner.astype(int).tolist()
        patch = image[y : y + span[1], x : x + span[0]].permute(2, 0, 1)[None]
        patch = functional.interpolate(
            patch.float() if patch.is_cuda else patch, size[::-1].tolist(), mode="bilinear"
        )

        boxes = np.concatenate([sample.boxes, sample.ignored]).reshape(-1, 2, 2)
        boxes = (boxes * held / (sample.width, sample.height) - (x, y)) * size / span
        if random.random() < self._augment.flip:
            patch = patch.flip(3)
            boxes[:, :, 0] = size[0] - boxes[:, ::-1, 0]
        pane[: size[1], : size[0]] = patch[0].permute(1, 2, 0)

        cut = np.clip(boxes, 0, size)
        area, visible = ((each[:, 1] - each[:, 0]).prod(1) for each in (boxes, cut))
        class_ids = np.concatenate([sample.class_ids, np.full(len(sample.ignored), IGNORED)])
        class_ids[visible < LEAST_VISIBLE * area] = IGNORED
        return cut[visible > 0].reshape(-1, 4), class_ids[visible > 0]
