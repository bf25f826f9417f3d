"""Write output all or nothing, and never over what is there."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kf_fusion.errors import InputError


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder whose files appear in `path` only if the block succeeds."""
    with _scratch_beside(path) as scratch:
        _refuse_if_used(path)
        staged = scratch / "output"
        staged.mkdir()
        yield staged
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(path)
            return
        _refuse_if_used(path)
        for file in staged.iterdir():  # the folder itself may be a shell's, or a mount point
            file.rename(path / file.name)


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path of the same name, whose file becomes `path` if the block succeeds."""
    with _scratch_beside(path) as scratch:
        _refuse_if_there(path)
        staged = scratch / path.name
        yield staged
        _refuse_if_there(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(path)


def _refuse_if_there(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise InputError(f"{path} exists; name a new file")


def _refuse_if_used(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.glob("[!.]*"))):
        raise InputError(f"{path} is in use; give --output a new or empty folder")


@contextlib.contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    try:
        near = path if path.is_dir() else next(p for p in path.absolute().parents if p.exists())
        with tempfile.TemporaryDirectory(prefix=".kf_fusion-", dir=near) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}); choose another path") from None
