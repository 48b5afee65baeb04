import cv2
import numpy as np
import pytest
import torch

from fasterx.datasets import load_dataset
from fasterx_train.cluster import Cluster
from fasterx_train.config import load_config
from fasterx_train.data import CropSampler
from fasterx_train.data.pool import ImagePool

CPU = Cluster(torch.device("cpu"))


@pytest.fixture
def squares(tmp_path):
    """Black images with a white car and a red ignored region, and one with nothing."""
    for part in ("images", "annotations"):
        (tmp_path / part).mkdir()
    for number, (width, height) in enumerate([(1400, 800), (500, 900), (120, 100), (300, 200)]):
        image, rows = np.zeros((height, width, 3), np.uint8), ""
        if number < 3:
            x, y, w, h = width // 3, height // 2, width // 25, height // 20
            image[y : y + h, x : x + w] = 255
            image[y : y + h, x + 2 * w : x + 3 * w, 2] = 255
            rows = f"{x},{y},{w},{h},1,4,0,0\n{x + 2 * w},{y},{w},{h},0,0,0,0\n"
        cv2.imwrite(str(tmp_path / f"images/{number}.png"), image)
        (tmp_path / f"annotations/{number}.txt").write_text(rows)
    return load_dataset(tmp_path).samples


@pytest.mark.parametrize("change", ["mosaic=0", "mosaic=1", "stretch=1"])
def test_labels_follow_their_pixels(squares, change):
    config = load_config("quick", [f"augment.{change}", "augment.colour=0"])
    batch = CropSampler(squares, config, CPU).batch(3)
    assert len(batch.boxes) >= 6
    assert (batch.class_ids == 3).all()
    unexplained = batch.images[..., 2] > 200
    for box, image in zip(batch.boxes.round().int(), batch.box_images, strict=True):
        assert batch.images[image, box[1] : box[3], box[0] : box[2]].mean() > 200
    boxes = torch.cat([batch.boxes, batch.ignored]).round().int()
    for box, image in zip(boxes, torch.cat([batch.box_images, batch.ignored_images]), strict=True):
        left, top = (box[:2] - 1).clamp(min=0)
        unexplained[image, top : box[3] + 1, left : box[2] + 1] = False
    assert not unexplained.any()


@pytest.mark.parametrize("stretch", [0, 0.5])
def test_stretch_is_the_largest_change_of_a_boxs_shape(squares, stretch):
    wide = next(sample for sample in squares if sample.width == 1400)
    config = load_config("quick", [f"augment.stretch={stretch}", "schedule.batch=200"])
    boxes = CropSampler([wide], config, CPU).batch(0).boxes
    whole = boxes[((boxes > 0) & (boxes < config.augment.crop)).all(1)]
    width, height = (whole[:, 2:] - whole[:, :2]).T
    change = width / height / (56 / 40)
    assert change.max() == pytest.approx(1 + stretch, rel=0.04)
    assert change.min() == pytest.approx(1 / (1 + stretch), rel=0.04)


def test_a_batch_depends_on_its_step_and_rank_alone(few_images):
    samples = load_dataset(few_images).samples
    config = load_config("quick", ["machine.image_memory_gb=0.01", "augment.dusk=0.5"])
    running = CropSampler(samples, config, CPU)
    batches = [running.batch(step).images for step in range(6)]
    assert torch.equal(CropSampler(samples, config, CPU).batch(5).images, batches[5])
    assert not torch.equal(
        CropSampler(samples, config, Cluster(CPU.device, rank=1)).batch(5).images, batches[5]
    )
    assert not torch.equal(batches[4], batches[5])


@pytest.mark.parametrize(("size", "held"), [(2, 4), (3, 4), (6, 6)])
def test_processes_share_the_images_out(squares, size, held):
    clusters = [Cluster(CPU.device, rank, size) for rank in range(size)]
    samplers = [CropSampler(squares, load_config("quick"), cluster) for cluster in clusters]
    parts = [id(sample) for sampler in samplers for sample in sampler._samples]
    assert (set(parts), len(parts)) == (set(map(id, squares)), held)
    assert all(len(sampler.batch(0).images) == 12 for sampler in samplers)


def test_a_crowd_keeps_every_box(test_data):
    crowd = max(load_dataset(test_data / "visdrone/train").samples, key=lambda s: len(s.boxes))
    whole = ["augment.crop=1024", "augment.scale=[1,1]", "schedule.batch=1"]
    batch = CropSampler([crowd], load_config("quick", whole), CPU).batch(0)
    assert len(batch.boxes) == len(crowd.boxes) > 800


def test_the_pool_keeps_to_its_budget_and_reaches_every_image(squares):
    budget, seen = 4e6, set()
    pool = ImagePool(squares, 1400, budget, CPU.device)
    for start in range(len(squares)):
        seen.update(pool.slide_to(start).tolist())
        assert sum(image.nbytes for image in pool._images.values()) <= budget
    assert seen == {0, 1, 2, 3}
