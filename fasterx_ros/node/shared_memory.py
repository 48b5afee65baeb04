"""Notices when the files through which Fast DDS talks to other processes have been deleted."""

from __future__ import annotations

import fnmatch
import os
from pathlib import Path

from fasterx.errors import FasterXError

SEGMENT_LOCK = f"/dev/shm/fast*_{'[0-9a-f]' * 16}_el"


class SharedMemory:
    """Without its segment a process is still discovered, but is deaf and mute until it restarts.

    Make it after the node. Under another middleware there is nothing to watch.
    """

    def __init__(self) -> None:
        open_files = map(os.path.realpath, Path("/proc/self/fd").glob("*"))
        self._locks = fnmatch.filter(open_files, SEGMENT_LOCK)

    def check(self) -> None:
        if not all(map(os.path.exists, self._locks)):
            raise FasterXError(
                "Fast DDS's files in /dev/shm were deleted, so no message passes on this machine: "
                "restart its ROS nodes. systemd deletes them when their user logs out, unless you "
                "run `sudo loginctl enable-linger $USER`"
            )
