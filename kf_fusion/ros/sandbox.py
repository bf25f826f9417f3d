"""Runs the node as a child process, on a ROS domain that nothing else here uses."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping

# DDS ports of higher domains fall among those that Linux hands out at random.
DOMAINS = range(101, 0, -1)
READY = "fusing "  # in the log, once the node has subscribed


@contextlib.contextmanager
def private_domain() -> Iterator[int]:
    """Reserve a domain id, and keep this process's and its children's traffic on this machine."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
    for domain in DOMAINS:
        if str(domain) == os.environ.get("ROS_DOMAIN_ID"):
            continue  # the user's own robot may be there
        # An abstract socket is a lock that leaves no file, and ends with its process.
        with socket.socket(socket.AF_UNIX) as lock:
            try:
                lock.bind(f"\0kf_fusion_domain_{domain}")
            except OSError:
                continue
            yield domain
            return
    raise RuntimeError("every ROS domain is taken")


class NodeProcess:
    """`log` grows by the lines that the node prints."""

    def __init__(
        self, domain: int, ros_arguments: list[str], environment: Mapping[str, str] | None = None
    ) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-m", "kf_fusion.ros.main", "--ros-args", *ros_arguments],
            env={**os.environ, **(environment or {}), "ROS_DOMAIN_ID": str(domain)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self.log: list[str] = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def lines_with(self, text: str) -> list[str]:
        return [line for line in self.log if text in line]

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the node exited with {self.wait()}:\n" + "\n".join(self.log))
        return bool(self.lines_with(READY))

    def wait(self, timeout: float = 10.0) -> int:
        """The exit code. A node that overstays is killed."""
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self._reader.join()
        return self.process.wait()

    def stop(self, number: signal.Signals = signal.SIGINT) -> int:
        self.process.send_signal(number)
        return self.wait()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                self.log.append(line.rstrip())
