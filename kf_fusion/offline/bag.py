"""Read a recording, whatever its format, as a stream of CDR messages."""

import contextlib
import functools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2

from kf_fusion.errors import InputError

SUFFIXES = (".mcap", ".db3", ".bag")
METADATA = "metadata.yaml"
SPLIT_NAME = re.compile(r"(.*?)(?:_?\d{4}(?:-\d\d){5})?(?:_(\d+))?")  # ROS 1 dates each part
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")


class Topic(NamedTuple):
    message_type: str
    count: int  # type: ignore[assignment]


class Bag:
    """A rosbag2 folder, a bare .mcap, .db3 or ROS 1 .bag file, or a folder of such files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        self._readers: list[Any] = []
        self._open = contextlib.ExitStack()

    def __enter__(self) -> "Bag":
        with self._explained(), contextlib.ExitStack() as stack:
            for part in _parts(self.path):
                reader = rosbag1.Reader(part) if part.suffix == ".bag" else rosbag2.Reader(part)
                self._readers.append(stack.enter_context(reader))
            self._open = stack.pop_all()
        for connection in (c for reader in self._readers for c in reader.connections):
            name = absolute(connection.topic)
            before = self.topics[name].count if name in self.topics else 0
            self.topics[name] = Topic(connection.msgtype, before + connection.msgcount)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Topic, receive time and bytes, in the order received."""
        with self._explained():
            for reader in self._readers:
                wanted = [c for c in reader.connections if absolute(c.topic) in topics]
                names = {connection.id: absolute(connection.topic) for connection in wanted}
                is_ros1 = isinstance(reader, rosbag1.Reader)
                for connection, received, raw in reader.messages(wanted) if wanted else ():
                    message = _from_ros1(raw, connection.msgtype) if is_ros1 else raw
                    yield names[connection.id], received, message

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # damage surfaces as any of a dozen libraries' errors
            cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            raise InputError(
                f"cannot read the bag {self.path} ({cause}); copy it again, or repair it with "
                "`ros2 bag reindex` or `mcap recover`"
            ) from error


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


def _parts(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"there is no bag at {path}; check the path")
    if path.name == METADATA:
        return [path.parent]
    if path.is_file():
        return [_file_or_its_folder(path)]
    if (path / METADATA).exists():
        return [path]
    files = [file for file in path.glob("*") if file.suffix in SUFFIXES and file.is_file()]
    if not files:
        inside = min((file.parent for file in path.glob(f"*/{METADATA}")), default=None)
        remedy = f"did you mean {inside}?" if inside else "give a rosbag2 folder or a bag file"
        raise InputError(f"{path} is not a bag ({', '.join(SUFFIXES)}); {remedy}")
    splits = [SPLIT_NAME.fullmatch(file.stem) for file in files]
    keys = [(split[1], int(split[2] or 0)) for split in splits if split]
    if len({recording for recording, _ in keys}) > 1 or len(set(keys)) < len(files):
        raise InputError(f"{path} holds several recordings; name one, such as {min(files)}")
    return [file for _, file in sorted(zip(keys, files, strict=True))]


def _file_or_its_folder(file: Path) -> Path:
    """Only the metadata says how rosbag2 compressed a file."""
    metadata = file.with_name(METADATA)
    text = metadata.read_text(errors="replace") if metadata.is_file() else ""
    if file.name in text and re.search(r"compression_format: \W?zstd", text):
        if len(list(file.parent.glob(f"*{file.suffix}"))) > 1:
            raise InputError(f"{file} is one part of a compressed bag; give {file.parent}")
        return file.parent
    if file.suffix == ".zstd":
        raise InputError(f"{file} has no {METADATA} beside it; unpack it with `zstd -d`")
    if file.suffix not in SUFFIXES:
        raise InputError(
            f"{file} is not a bag ({', '.join(SUFFIXES)}); give a rosbag2 folder or a bag file"
        )
    return file


@functools.cache
def _typestore() -> Any:
    from rosbags.typesys import Stores, get_typestore  # slow, and only ROS 1 bags need it

    return get_typestore(Stores.ROS2_HUMBLE)


def _from_ros1(raw: bytes, message_type: str) -> bytes:
    try:
        return _typestore().ros1_to_cdr(
            raw, TF_TYPES[0] if message_type in TF_TYPES else message_type
        )
    except Exception:  # the decoder counts an empty message as malformed
        return b""
