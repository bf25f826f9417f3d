"""Write a simulated drive as a rosbag2, with its truth beside it."""

import contextlib
import heapq
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import yaml

from kf_fusion.sim import cdr
from kf_fusion.sim.bag_writer import TF_MESSAGE, TF_STATIC, BagWriter
from kf_fusion.sim.drive import Drive

TRUTH_PERIOD_NS = 20_000_000


def write_bag(
    drive: Drive, folder: Path | str, storage: str = "mcap", clock_rate: float | None = None
) -> None:
    """Write a bag to `folder`, which must not exist yet.

    Receive times are the streams' arrivals. With `clock_rate` (Hz), /clock follows them.
    """
    messages = drive.messages()
    first, last = (messages[0][1], messages[-1][1]) if messages else (drive.epoch, drive.epoch)
    msgtypes = {topic: stream.msgtype for topic, stream in drive.streams.items()}
    ticks = []
    if clock_rate is not None:
        msgtypes["/clock"] = "rosgraph_msgs/msg/Clock"
        period = round(cdr.NS_PER_SECOND / clock_rate)
        ticks = [("/clock", t, cdr.serialise_clock(t)) for t in range(first, last + period, period)]
    merged = list(heapq.merge(ticks, messages, key=lambda message: message[1]))
    if drive.transforms:
        msgtypes = {TF_STATIC: TF_MESSAGE} | msgtypes
        merged.insert(0, (TF_STATIC, first, drive.static_transforms()))
    write_messages(merged, msgtypes, folder, storage)


def write_messages(
    messages: Iterable[tuple[str, int, bytes]],
    msgtypes: Mapping[str, str],
    folder: Path | str,
    storage: str = "mcap",
) -> None:
    """Write (topic, receive time in ns, CDR) as a bag. `msgtypes` has each topic's type."""
    with contextlib.closing(BagWriter(folder, storage)) as writer:
        writer.add_topics(msgtypes)
        writer.write(messages)


def write_drive(drive: Drive, folder: Path | str) -> None:
    """Write bag/, truth.tum (base_link in the map, 50 Hz) and info.yaml into an empty folder."""
    folder = Path(folder)
    write_bag(drive, folder / "bag")

    span = round(drive.duration * cdr.NS_PER_SECOND)
    stamps = drive.epoch + np.arange(0, span + 1, TRUTH_PERIOD_NS, dtype=np.int64)
    truth = drive.truth(stamps)
    rows = np.column_stack(
        [*np.divmod(stamps, cdr.NS_PER_SECOND), truth.position, truth.quaternion]
    )
    with (folder / "truth.tum").open("x") as file:
        np.savetxt(file, rows, fmt="%d.%09d" + " %.6f" * 3 + " %.9f" * 4)

    info = {
        "name": "simulated",
        "enu_origin": dict(zip(("lat", "lon", "alt"), map(float, drive.datum), strict=True)),
        "truth_has_real_attitude": True,
        "duration_s": float(drive.duration),
    }
    with (folder / "info.yaml").open("x") as file:
        yaml.safe_dump(info, file, sort_keys=False, default_flow_style=None)
