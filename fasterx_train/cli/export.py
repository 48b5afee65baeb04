"""`fasterx-train export`."""

import argparse
import logging
from pathlib import Path

from fasterx.datasets import Dataset, load_dataset
from fasterx.errors import FasterXError
from fasterx.settings import parse_input_size
from fasterx_train.export.folder import PARAMETER_FILE, export_model
from fasterx_train.training.run import Run

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="the run's folder")
    parser.add_argument("--output", type=Path, help="the model folder (default: RUN/model)")
    parser.add_argument("--data", type=Path, help="the training set, if it has moved")
    parser.add_argument(
        "--validation", type=Path, help="images to score on (default: the set's val split, if any)"
    )
    parser.add_argument("--input-size", metavar="WxH", help="the model's default input size")
    parser.add_argument("--no-int8", dest="int8", action="store_false", help="skip INT8")


def run(args: argparse.Namespace) -> int:
    trained = Run.open(args.run)
    input_size = parse_input_size(args.input_size) if args.input_size else trained.config.input_size
    data, output = args.data or trained.data, args.output or args.run / "model"
    training = load_dataset(data, "train")
    validation = _validation_set(args.validation, data, training)
    name = (args.output or args.run).resolve().name
    export_model(trained, name, output, training, validation, input_size, args.int8)
    logger.info(
        f"Wrote {output}. To fly it:\n"
        f"ros2 launch fasterx_ros detector.launch.py params_file:={output / PARAMETER_FILE}"
    )
    return 0


def _validation_set(named: Path | None, data: Path, training: Dataset) -> Dataset | None:
    try:
        validation = load_dataset(named or data, "val")
        seen = {sample.path.resolve() for sample in training.samples}
        if any(sample.path.resolve() in seen for sample in validation.samples):
            raise FasterXError(f"{named or data} has no val images apart from its training images")
    except FasterXError as error:
        if named:
            raise
        logger.warning(f"The model will have no scores: {error}")
        return None
    return validation
