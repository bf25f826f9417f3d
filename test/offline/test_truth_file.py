"""Truth files as people save them, and what replay makes of them."""

import re

import numpy as np
import pytest
from offline.bags import rows_of, short_drive

from kf_fusion.errors import InputError
from kf_fusion.offline.truth import read_truth

CLEAN = "1700000000.25 1.5 -2.125 0.5 0 0 0 1\n1700000000.75 2.5 -3.0 0.25 0 0 0 1\n"
DRIVE = short_drive(30.0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n\r\n"),
        "# timestamp tx ty tz qx qy qz qw\n" + CLEAN.replace(" ", "\t"),
        "Run 3\nt,x,y,z,qx,qy,qz,qw\n" + CLEAN.replace(" ", ", ") + ",,,,,,,\n",
        CLEAN.replace(" ", ";").replace(".", ","),
        "time (s),y,x,z\n1700000000.75,-3,2.5,.25\n1700000000.25,-2.125,1.5,.5\n",
        "row,t,x,y,z\n0,1700000000.25,1.5,-2.125,.5\n1,1700000000.75,2.5,-3,.25\n",
        "Truth for the run: t x y z\n" + CLEAN,
        CLEAN + CLEAN + "1700000001 nan nan nan 0 0 0 1 # lost\n",
    ],
)
def test_spellings(tmp_path, text, encoding):
    (tmp_path / "truth").write_bytes(text.encode(encoding))
    expected = [[1700000000.25, 1.5, -2.125, 0.5], [1700000000.75, 2.5, -3.0, 0.25]]
    assert read_truth(tmp_path / "truth").tolist() == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "fewer than two poses"),
        (CLEAN.replace(".", ",").replace(" ", ","), "line 1 has 12 values"),
        (CLEAN.replace("2.5", "east"), "line 2 has 'east'"),
        (re.sub(r"1700000000...", "1.7E+09", CLEAN), "share a time"),
        (CLEAN.replace("0000.", "0000"), "give t in seconds"),
    ],
)
def test_refusals(tmp_path, text, words):
    (tmp_path / "truth").write_text(text)
    with pytest.raises(InputError, match=words):
        read_truth(tmp_path / "truth")


def replay_against(replay, tmp_path, shift=(0, 0, 0, 0), datum=("--datum", *DRIVE.datum)):
    stamps = DRIVE.epoch + np.arange(1, 30) * 10**9
    truth = np.column_stack([stamps / 1e9, DRIVE.truth(stamps).position])
    np.savetxt(tmp_path / "truth.tum", truth + shift)
    return replay(rows_of(DRIVE), "--truth", tmp_path / "truth.tum", *datum), truth


def test_the_figures_are_those_of_the_table(replay, tmp_path):
    result, truth = replay_against(replay, tmp_path)
    rows = result.table[np.searchsorted(result.table["t"], truth[:, 0] - 0.01)]
    errors = np.column_stack([rows["x"], rows["y"]]) - truth[:, 1:3]
    spreads = [[[r["cov_xx"], r["cov_xy"]], [r["cov_xy"], r["cov_yy"]]] for r in rows]
    inside = np.einsum("ni,nij,nj->n", errors, np.linalg.inv(spreads), errors) < 5.991
    rmse = float(re.search(r"horizontal RMSE: (\S+)", result.summary)[1])
    assert rmse == pytest.approx(np.sqrt(2 * np.mean(errors**2)), abs=0.01)
    assert f"ellipse: {inside.mean():.1%}" in result.summary
    assert "WARNING" not in result.summary


def test_a_truth_that_cannot_match_is_named(replay, tmp_path):
    assert "miss the replay's" in replay_against(replay, tmp_path, (-1e9, 0, 0, 0))[0].summary
    assert re.search("moved -(99|100)", replay_against(replay, tmp_path, (0, 100, 0, 0))[0].summary)
    assert "origin is the first fix" in replay_against(replay, tmp_path, datum=())[0].summary
