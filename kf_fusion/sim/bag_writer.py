"""Write serialised messages as a rosbag2 that Humble and later can play."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Final

from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

STORAGE_PLUGINS = {"mcap": StoragePlugin.MCAP, "sqlite3": StoragePlugin.SQLITE3}
BAG_VERSION: Final = 8  # version 9 spells QoS in words, which Humble cannot read
TF_STATIC, TF_MESSAGE = "/tf_static", "tf2_msgs/msg/TFMessage"

_UNLIMITED = QosTime(0, 0)
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNLIMITED,
    lifespan=_UNLIMITED,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNLIMITED,
    avoid_ros_namespace_conventions=False,
)


class BagWriter:
    def __init__(self, folder: Path | str, storage: str = "mcap") -> None:
        """`folder` must not exist yet."""
        if storage not in STORAGE_PLUGINS:
            raise ValueError(f"storage is {storage!r}: use {' or '.join(STORAGE_PLUGINS)}")
        self._writer = Writer(folder, version=BAG_VERSION, storage_plugin=STORAGE_PLUGINS[storage])
        self._writer.open()
        self._typestore = get_typestore(Stores.ROS2_JAZZY)
        self._connections: dict[str, Connection] = {}

    def add_topics(self, msgtypes: Mapping[str, str]) -> None:
        for topic, msgtype in msgtypes.items():
            self._connections[topic] = self._writer.add_connection(
                topic,
                msgtype,
                typestore=self._typestore,
                offered_qos_profiles=[_LATCHED] if topic == TF_STATIC else [],
            )

    def write(self, messages: Iterable[tuple[str, int, bytes]]) -> None:
        """Each is a topic, a receive time in ns, and CDR."""
        for topic, received, data in messages:
            self._writer.write(self._connections[topic], received, data)

    def close(self) -> None:
        self._writer.close()
