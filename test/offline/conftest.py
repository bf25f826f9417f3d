import itertools
from functools import cached_property

import numpy as np
import pytest
from offline.bags import write

from kf_fusion import cli


class Replayed:
    def __init__(self, folder, summary, warnings):
        self.folder, self.summary, self.warnings = folder, summary, warnings
        self.lines = (folder / "estimates.csv").read_text().splitlines()

    @cached_property
    def table(self):
        return np.loadtxt(
            self.lines[1:], [(name, "f8") for name in self.lines[0].split(",")], delimiter=","
        )

    def error(self, drive):
        """The horizontal distance from the truth in the last row."""
        last = self.table[-1]
        east, north, _ = drive.truth(round(last["t"] * 1e9)).position[0]
        return np.hypot(last["x"] - east, last["y"] - north)


@pytest.fixture
def replay(tmp_path, capsys):
    """Replay a bag, or a list of messages, and expect success."""
    numbers = itertools.count()

    def run(bag, *options, config=None):
        number = next(numbers)
        if isinstance(bag, list):
            bag = write(tmp_path / f"bag{number}", bag)
        if config:
            (tmp_path / "config.yaml").write_text(config)
            options += ("--config", tmp_path / "config.yaml")
        output = tmp_path / f"output{number}"
        code = cli.main(list(map(str, ["replay", bag, "--output", output, *options])))
        printed = capsys.readouterr()
        assert code == 0
        assert all(line.startswith("kf_fusion: warning: ") for line in printed.err.splitlines())
        return Replayed(output, printed.out, printed.err)

    return run


@pytest.fixture
def refusal(tmp_path, capsys):
    """Run a command, expect it to fail with one line and change no file, and return the line."""

    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run(*arguments, code=2):
        before = snapshot()
        if "--output" not in arguments:
            arguments += ("--output", tmp_path / "new" / "output")
        assert cli.main(list(map(str, arguments))) == code
        printed = capsys.readouterr()
        assert (printed.out, printed.err.count("\n")) == ("", 1)
        assert snapshot() == before
        return printed.err

    return run
