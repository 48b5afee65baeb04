"""Hours of flight in minutes: does the node stay alive, flat in memory and prompt?

Rounds of an idle and an overloading camera go on until the node has answered `--frames` frames.
One frame in a hundred is bad. Each camera is killed with SIGKILL in mid-stream, and the next comes
with another size or QoS. The exit status is 1 if a limit is missed.
"""

import argparse
import array
import fnmatch
import itertools
import multiprocessing
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import psutil
import rclpy
from common import add_data_option, print_table
from diagnostic_msgs.msg import DiagnosticArray
from node import keep_ros_on_this_host
from node_race.camera import STAMP, STAMP_OFFSET
from node_race.scenes import all_cases
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from fasterx.resources import share_directory
from fasterx_ros.cdr import parse_header
from fasterx_ros.node.shared_memory import SEGMENT_LOCK

IDLE, OVERLOAD = 0.6, 4.0
"""The camera's rate over the rate that the node can serve."""
ROUNDS = 10
WARM_UP_ROUNDS = 2
CAMERAS = [((640, 360), ReliabilityPolicy.RELIABLE), ((512, 384), ReliabilityPolicy.BEST_EFFORT)]
MOST_GROWTH_MB = 2.0
"""Resident memory jitters by this much with what is in flight."""
MOST_LATENCY_RATIO = 2.0
PATIENCE = 60.0


def stream(photo: Path, size: tuple[int, int], reliability: int, rate: float) -> None:
    """The camera's process."""
    profile = share_directory("config") / "fastdds_large_images.xml"
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(profile)
    rclpy.init()
    qos = QoSProfile(depth=1, reliability=reliability)
    publisher = rclpy.create_node("camera").create_publisher(Image, "image_raw", qos)
    data = array.array("B", cv2.resize(cv2.imread(str(photo)), size).tobytes())
    fields = {"width": size[0], "height": size[1], "step": 3 * size[0], "encoding": "bgr8"}
    faults = [{}, {"step": 7}, {"height": 9000}, {"encoding": "h264"}, {"width": 2**31}]
    good, *bad = (bytearray(serialize_message(Image(data=data, **fields | f))) for f in faults)
    start = time.monotonic()
    for index in itertools.count(1):
        frame = good if index % 100 else bad[index // 100 % len(bad)]
        STAMP.pack_into(frame, STAMP_OFFSET, *divmod(time.time_ns(), 10**9))
        publisher.publish(bytes(frame))
        time.sleep(max(0.0, start + index / rate - time.monotonic()))


@dataclass(frozen=True)
class Leg:
    """The life of one camera."""

    latencies_ms: np.ndarray
    answer_rate: float
    memory_mb: float

    @property
    def median_ms(self) -> float:
        return float(np.median(self.latencies_ms))


class Soak:
    def __init__(self, photo: Path, parameters: dict[str, object]) -> None:
        command = [sys.executable, "-m", "fasterx_ros.node", "--ros-args", "--log-level", "error"]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={value}"]
        self.node = psutil.Popen(command)
        self.figures: dict[str, str] = {}
        """The node's own, from its last diagnostics."""
        self._photo = photo
        self._answers: list[tuple[float, float]] = []
        self._left_behind: set[str] = set()
        listener = rclpy.create_node("listener")
        listener.create_subscription(Detection2DArray, "detections", self._on_answer, 100, raw=True)
        listener.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 1)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(listener)

    def fly(self, camera_kind: tuple, rate: float, answers: int) -> Leg:
        spawn = multiprocessing.get_context("spawn")
        camera = spawn.Process(target=stream, args=(self._photo, *camera_kind, rate), daemon=True)
        started = time.time()
        camera.start()
        try:
            self._wait(lambda: self._answers and self._answers[-1][0] > started)
            self._answers.clear()
            self._wait(lambda: len(self._answers) >= answers)
            memory = self.node.memory_info()
            held = [each.path for each in psutil.Process(camera.pid).open_files()]
        finally:
            camera.kill()
            camera.join()
        # A killed Fast DDS process cannot remove its shared memory, so `close` does.
        self._left_behind |= set(fnmatch.filter(held, SEGMENT_LOCK))
        stamps, arrivals = np.array(self._answers).T
        rate = (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])
        return Leg((arrivals - stamps) * 1e3, rate, (memory.rss - memory.shared) / 2**20)

    def close(self) -> int:
        """The node's exit status."""
        if self.node.poll() is None:
            self.node.send_signal(signal.SIGINT)
        status = self.node.wait()
        for path in self._left_behind:
            Path(path).unlink(missing_ok=True)
            Path(path.removesuffix("_el")).unlink(missing_ok=True)
        return status

    def _on_answer(self, message: bytes) -> None:
        self._answers.append((parse_header(message).stamp, time.time()))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self.figures = {each.key: each.value for part in message.status for each in part.values}

    def _wait(self, done) -> None:
        heard, deadline = -1, 0.0
        while not done():
            if len(self._answers) != heard:
                heard, deadline = len(self._answers), time.monotonic() + PATIENCE
            self._executor.spin_once(timeout_sec=0.5)
            if self.node.poll() is not None:
                raise SystemExit(f"The node has crashed, with the status {self.node.returncode}")
            if time.monotonic() > deadline:
                raise SystemExit(f"The node has not answered for {PATIENCE:.0f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--frames", type=int, default=10_000, help="to be answered")
    parser.add_argument("--model", default="fast")
    parser.add_argument("--input-size", default="384x256")
    args = parser.parse_args()

    keep_ros_on_this_host()
    photo = next(case.photo for case in all_cases(args.data) if case.scene == "dense")
    rclpy.init()
    # One core for the network, and one for the camera, DDS and the listener.
    parameters = {"model": args.model, "input_size": args.input_size, "threads": 1, "track": True}
    soak = Soak(photo, parameters)
    rounds = []
    try:
        capacity = 1e3 / soak.fly(CAMERAS[0], 10, 25).median_ms
        answers = args.frames // ROUNDS
        for camera in itertools.islice(itertools.cycle(CAMERAS), ROUNDS):
            idle = soak.fly(camera, IDLE * capacity, answers // 4)
            busy = soak.fly(camera, OVERLOAD * capacity, answers - answers // 4)
            capacity = max(capacity, busy.answer_rate)
            rounds.append((idle, busy))
    finally:
        status = soak.close()
    return 0 if report(rounds, soak.figures, status) else 1


def report(rounds: list[tuple[Leg, Leg]], figures: dict[str, str], status: int) -> bool:
    """Prints the figures, and says whether they are within the limits."""
    print_table(
        "Latency is the median from the camera's stamp to the listener; memory is the node's own",
        ["Round", "Idle ms", "Overloaded ms", "Overloaded Hz", "Memory MB"],
        [
            (number, idle.median_ms, busy.median_ms, busy.answer_rate, busy.memory_mb)
            for number, (idle, busy) in enumerate(rounds, 1)
        ],
    )
    warm = rounds[WARM_UP_ROUNDS:]
    idle, busy = (np.concatenate([leg.latencies_ms for leg in legs]) for legs in zip(*warm))
    ratio = np.median(busy) / np.median(idle)
    memory = [busy_leg.memory_mb for _, busy_leg in rounds]
    growth = max(memory[WARM_UP_ROUNDS:]) - max(memory[:WARM_UP_ROUNDS])
    counts = [
        f"{figures[f'frames_{name}']} {name}"
        for name in ("in", "out", "skipped", "malformed", "lost")
    ]
    print(f"\nFrames: {', '.join(counts)}; {2 * len(rounds) + 1} cameras killed")
    print(f"Exit status after SIGINT: {status}")
    print(f"Memory growth after warm-up: {growth:.1f} MB (limit {MOST_GROWTH_MB:g})")
    print(
        f"Latency at {OVERLOAD:g}x overload over idle: {ratio:.2f} (limit {MOST_LATENCY_RATIO:g}); "
        f"99th percentiles {np.percentile(busy, 99):.1f} and {np.percentile(idle, 99):.1f} ms"
    )
    return status == 0 and growth <= MOST_GROWTH_MB and ratio <= MOST_LATENCY_RATIO


if __name__ == "__main__":
    sys.exit(main())
