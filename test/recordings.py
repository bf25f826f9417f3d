"""Real recordings, which lie beside the checkout and are no part of it."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_recordings = pytest.mark.skipif(
    not (SHARED / "drives").is_dir(), reason="the recordings in ../shared are absent"
)
