"""Writes a model folder: the networks, the weights, and model.yaml with what was measured."""

import logging
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch

from fasterx import Detector
from fasterx.datasets import Dataset, Sample
from fasterx.frames import Frame
from fasterx.metrics import Scores, evaluate
from fasterx.model import FORMAT, PADDING
from fasterx.parameter_file import write_parameter_file
from fasterx.settings import Settings
from fasterx.tiling import fitted_size
from fasterx_train.export.check import check_against_pytorch
from fasterx_train.export.graph import store_as_fp16, to_onnx
from fasterx_train.export.quantize import quantize
from fasterx_train.network import FasterX, count_gflops, count_parameters
from fasterx_train.training.run import Run, refuse_to_overwrite, write_yaml
from fasterx_train.training.weights import WEIGHTS_FILE, Weights

PARAMETER_FILE = "parameters.yaml"
CALIBRATION_IMAGES = 32
THRESHOLD_IMAGES = 150
FEWEST_TRUE_SCORE = 0.1  # a barely trained model's best threshold would pass hundreds of guesses
NMS_THRESHOLD = 0.55
INT8_MOST_AP_LOST = 0.5

logger = logging.getLogger(__name__)


def export_model(
    run: Run,
    name: str,
    output: Path,
    training: Dataset,
    validation: Dataset | None,
    input_size: tuple[int, int],
    int8: bool,
) -> None:
    """`output` appears whole or not at all. Only `training` images set scales and thresholds."""
    refuse_to_overwrite(output)
    weights, progress = Weights.load(str(run.folder)), run.load()[1]
    stored = {
        name: (tensor.half() if tensor.ndim > 1 else tensor)
        for name, tensor in weights.state.items()
    }
    network = replace(weights, state=stored).build().eval()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=output.parent) as scratch:
        folder = Path(scratch, output.name)
        folder.mkdir()
        (folder / WEIGHTS_FILE).write_bytes(safetensors.torch.save(stored))
        description: dict[str, Any] = {
            "format": FORMAT,
            "name": name,
            "classes": list(run.classes),
            "input_size": list(input_size),
            "gflops": round(count_gflops(network, input_size), 2),
            "parameters": count_parameters(network),
            "score_threshold": FEWEST_TRUE_SCORE,
            "nms_threshold": NMS_THRESHOLD,
            "onnx": _write_networks(folder, network, training, input_size, int8),
            "weights": WEIGHTS_FILE,
            "default_precision": {"onnxruntime": "fp32", "tensorrt": "fp16"},
            "network": weights.network.model_dump(mode="json"),
            "training": {
                "dataset": run.data.name,
                "images": len(training.samples),
                "fine_tuned_from": run.init and Path(run.init).name,
                "steps": progress.steps,
                "epochs": round(progress.epochs, 1),
                "minutes": round(progress.seconds / 60, 1),
            },
        }
        write_yaml(folder / "model.yaml", description)
        _measure(folder, description, training, validation)
        write_yaml(folder / "model.yaml", description)
        write_parameter_file(folder / PARAMETER_FILE, {"model": output.resolve()})
        folder.replace(output)


def _write_networks(
    folder: Path, network: FasterX, training: Dataset, input_size: tuple[int, int], int8: bool
) -> dict[str, str]:
    images = [_fitted(sample, input_size) for sample in _spread(training, CALIBRATION_IMAGES)]
    fp32 = to_onnx(network, torch.float32)
    graphs = {"fp32": store_as_fp16(fp32), "fp16": to_onnx(network, torch.float16)}
    if int8:
        graphs["int8"] = quantize(fp32, images)
    # A second size and batch show that the free axes really are free.
    batches = [images[0], np.concatenate(images[-2:])[:, :192, :320].copy()]
    files = {precision: f"{precision}.onnx" for precision in graphs}
    for precision, graph in graphs.items():
        onnx.save(graph, folder / files[precision])
        if precision != "int8":  # which is judged by its AP
            error = check_against_pytorch(folder / files[precision], network, batches)
            logger.info(f"{precision}: scores are within {error:.4f} of PyTorch's")
    return files


def _measure(
    folder: Path, description: dict[str, Any], training: Dataset, validation: Dataset | None
) -> None:
    """Set the threshold, the scores and ONNX Runtime's default precision."""
    settings = Settings(model=str(folder), backend="onnxruntime", precision="fp32")
    seen = replace(training, samples=_spread(training, THRESHOLD_IMAGES))
    on_training = evaluate(seen, settings)
    description["score_threshold"] = max(round(on_training.best_threshold, 2), FEWEST_TRUE_SCORE)
    logger.info(f"score_threshold {description['score_threshold']}, by F1 on training images")

    scores: dict[str, Scores] = {
        "fp32": evaluate(validation, settings) if validation else on_training
    }
    judged, role = (validation, "validation") if validation else (seen, "training")
    logger.info(f"fp32: {scores['fp32']} on {len(judged.samples)} {role} images")
    if "int8" in description["onnx"]:
        in_int8 = replace(settings, precision="int8")
        scores["int8"] = evaluate(judged, in_int8)
        lost = scores["fp32"].ap - scores["int8"].ap
        speed = _seconds_per_frame(settings) / _seconds_per_frame(in_int8)
        logger.info(f"int8: {scores['int8']}: {lost:.2f} AP lost, {speed:.1f}x as fast on this CPU")
        if validation and lost <= INT8_MOST_AP_LOST and speed > 1:
            description["default_precision"]["onnxruntime"] = "int8"
    if validation:
        description["scores"] = {
            "protocol": scores["fp32"].protocol,
            "dataset": f"{len(validation.samples)} validation images",
        } | {name: {"ap": round(s.ap, 2), "ap50": round(s.ap50, 2)} for name, s in scores.items()}


def _seconds_per_frame(settings: Settings) -> float:
    times = []
    with Detector(settings) as detector:
        for _ in range(9):
            began = perf_counter()
            detector.backend.run(0)
            times.append(perf_counter() - began)
    return statistics.median(times)


def _spread(dataset: Dataset, count: int) -> list[Sample]:
    total = len(dataset.samples)
    return [dataset.samples[i] for i in np.linspace(0, total - 1, min(count, total), dtype=int)]


def _fitted(sample: Sample, input_size: tuple[int, int]) -> np.ndarray:
    """A batch of one image, as the detector would feed it."""
    batch = np.full((1, input_size[1], input_size[0], 3), PADDING, np.uint8)
    width, height = fitted_size((sample.width, sample.height), input_size)
    Frame.from_bgr(sample.read()).resize_into(batch[0, :height, :width])
    return batch
