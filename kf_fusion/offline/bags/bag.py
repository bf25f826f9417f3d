"""Read a recording, whatever its format, as a stream of CDR messages."""

import contextlib
import functools
import re
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1

from kf_fusion.errors import InputError
from kf_fusion.offline.bags import mcap
from kf_fusion.offline.bags.salvage import Remains, journal_of, unpack_file, unpack_message

SUFFIXES = (".mcap", ".db3", ".bag")
METADATA = "metadata.yaml"
SPLIT_NAME = re.compile(r"(.*?)(?:_?\d{4}(?:-\d\d){5})?(?:_(\d+))?")  # ROS 1 dates each part
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")


class Topic(NamedTuple):
    message_type: str
    count: int  # type: ignore[assignment]


class Bag:
    """A rosbag2 folder, a bare .mcap, .db3 or ROS 1 .bag file, or a folder of such files.

    One that was cut off gives what it holds, and `warnings` are printed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        self.warnings: list[str] = []
        self._readers: list[tuple[Any, bool]] = []  # each with whether it reads ROS 1
        self._open = contextlib.ExitStack()

    def __enter__(self) -> "Bag":
        with self._explained(), contextlib.ExitStack() as stack:
            self._add(_file_or_folder(self.path), stack)
            if self.warnings and not any(reader.connections for reader, _ in self._readers):
                raise EOFError("it is damaged, and no message is left")
            self._open = stack.pop_all()
        for warning in self.warnings:
            _warn_once(warning)
        for connection in (c for reader, _ in self._readers for c in reader.connections):
            name = absolute(connection.topic)
            before = self.topics[name].count if name in self.topics else 0
            self.topics[name] = Topic(connection.msgtype, before + connection.msgcount)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Topic, receive time and bytes, in the order received."""
        with self._explained():
            for reader, is_ros1 in self._readers:
                wanted = [c for c in reader.connections if absolute(c.topic) in topics]
                names = {connection.id: absolute(connection.topic) for connection in wanted}
                for connection, received, raw in reader.messages(wanted) if wanted else ():
                    message = (
                        _from_ros1(raw, connection.msgtype) if is_ros1 else unpack_message(raw)
                    )
                    yield names[connection.id], received, message

    def _add(self, part: Path, stack: contextlib.ExitStack) -> None:
        if part.is_dir():
            self._add_folder(part, stack)
            return
        suffix = _storage_name(part).suffix
        file = part
        if part.suffix == ".zstd":
            file = unpack_file(part, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        reader: Any = None
        if not journal_of(file):
            with contextlib.suppress(Exception):  # whatever is wrong, the start may be sound
                library = rosbag1 if suffix == ".bag" else mcap
                reader = stack.enter_context(library.Reader(file))
        if reader is None:
            reader = Remains(file, suffix)
            count = sum(connection.msgcount for connection in reader.connections)
            self.warnings.append(f"{part} is cut off or damaged; using its first {count} messages")
        self._readers.append((reader, suffix == ".bag"))

    def _add_folder(self, folder: Path, stack: contextlib.ExitStack) -> None:
        cause = f"it has no {METADATA}"
        if (folder / METADATA).exists():
            try:
                self._readers.append((stack.enter_context(mcap.Reader(folder)), False))
                return
            except Exception as error:
                cause = _one_line(error)
        files = _files_in(folder)
        if (folder / METADATA).exists() or _storage_name(files[0]).suffix != ".bag":
            self.warnings.append(f"{folder} is not a finished bag ({cause}); using the files in it")
        for file in files:
            self._add(file, stack)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except PermissionError as error:
            raise InputError(
                f"cannot read the bag {self.path} ({_one_line(error)}); check its owner and mode"
            ) from error
        except Exception as error:  # damage surfaces as any of a dozen libraries' errors
            raise InputError(
                f"cannot read the bag {self.path} ({_one_line(error)}); copy it again, or repair "
                "it with `ros2 bag reindex` or `mcap recover`"
            ) from error


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


@functools.cache
def _warn_once(warning: str) -> None:
    print(f"kf_fusion: warning: {warning}", file=sys.stderr)


def _file_or_folder(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"there is no bag at {path}; check the path")
    if path.name == METADATA:
        return path.parent
    if path.is_file() and _storage_name(path).suffix not in SUFFIXES:
        raise InputError(
            f"{path} is not a bag ({', '.join(SUFFIXES)}); give a rosbag2 folder or a bag file"
        )
    return path


def _storage_name(file: Path) -> Path:
    """rosbag2 adds .zstd to a file that it has compressed, and ROS 1 .active while it records."""
    return file.with_suffix("") if file.suffix in (".zstd", ".active") else file


def _files_in(path: Path) -> list[Path]:
    """The parts of a folder's one recording, in order."""
    files = [
        file
        for file in path.glob("*")
        if _storage_name(file).suffix in SUFFIXES
        and file.is_file()
        and not (file.suffix == ".zstd" and file.with_suffix("").exists())  # half compressed
    ]
    if not files:
        inside = min((file.parent for file in path.glob(f"*/{METADATA}")), default=None)
        remedy = f"did you mean {inside}?" if inside else "give a rosbag2 folder or a bag file"
        raise InputError(f"{path} is not a bag ({', '.join(SUFFIXES)}); {remedy}")
    splits = [SPLIT_NAME.fullmatch(_storage_name(file).stem) for file in files]
    keys = [(split[1], int(split[2] or 0)) for split in splits if split]
    if len({recording for recording, _ in keys}) > 1 or len(set(keys)) < len(files):
        raise InputError(f"{path} holds several recordings; name one, such as {min(files)}")
    return [file for _, file in sorted(zip(keys, files, strict=True))]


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
