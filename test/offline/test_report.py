"""The report, as a browser shows it."""

import html
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from offline.bags import CONFIG, rows_of, short_drive

from kf_fusion.offline.report.reduction import BINS, Bins, Thinned

MARKUP = "<img src=x onerror=alert(1)>$\\frac{$&amp;"
DRIVE = short_drive(20.0)


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", "", page[page.index("<body") :]))


def test_a_browser_shows_the_verdict_first_and_names_as_text(replay, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    rows = [(topic.replace("gps/fix", MARKUP), *rest) for topic, *rest in rows_of(DRIVE)]
    config = CONFIG.replace("gps/fix", f"'{MARKUP}'") + f"    map_frame: '{MARKUP}'\n"
    result = replay(rows, "--report", "--withhold", "gps", 12, 16, config=config)
    command = [browser, "--headless", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--disable-background-networking", *["--no-sandbox"] * (os.geteuid() == 0)]
    command += ["--dump-dom", (result.folder / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout

    sections = re.findall(r'<section id="(\w+)"', page)
    assert sections == ["verdict", "track", "uncertainty", "events", "sensors", "calibration"]
    assert "the estimate looks sound" in text_of(page)
    assert text_of(page).count(MARKUP) == 2
    assert re.search(r"gps\s*withheld\s*4.2 s", text_of(page))
    assert page.count("<svg") > 15
    assert not re.search(r'<(img|script|link)|href="[^#]|url\([^#]', page)
    assert result.lines == replay(rows, "--withhold", "gps", 12, 16, config=config).lines


def test_faults_lead_the_verdict(replay):
    rows = [
        row
        for row in rows_of(DRIVE)[1:]  # without the mounts
        if row[0] != "/gps/fix" or not 5e9 < row[2] - DRIVE.epoch < 9e9
    ]
    text = text_of((replay(rows, "--report").folder / "report.html").read_text())
    assert text.index("Do not rely") < text.index("imu: no static transform") < text.index("gps: ")
    assert "gps: gave no reading for 4.2 s" in text


def test_a_long_stream_keeps_its_size_and_its_spikes():
    bins, thinned = Bins(1), Thinned(1, 100)
    values = np.zeros((360_000, 1))
    values[1234], values[7] = 9.0, np.nan
    for rows in np.array_split(np.arange(len(values)), 77):
        bins.add(rows / 100, values[rows])
        thinned.add(rows[:, None])
    assert (bins.count.shape, bins.count.sum(), bins.sum.sum()) == ((BINS, 1), 359_999, 9.0)
    assert bins.seconds[np.nanargmax(bins.greatest)] == pytest.approx(12.34, abs=bins.width)
    assert thinned.rows[:, 0].tolist() == list(range(0, 360_000, 4096))
