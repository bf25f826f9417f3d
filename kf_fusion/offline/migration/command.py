"""From robot_localization's files to a written config, and an account of every key."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from kf_fusion.config import Config, from_parameters
from kf_fusion.config.loading import ROS_PARAMETERS
from kf_fusion.config.writing import to_text
from kf_fusion.errors import InputError
from kf_fusion.fusion.plan import make_plan
from kf_fusion.offline.migration.draft import Draft, start_draft
from kf_fusion.offline.migration.nodes import TOPIC, Setting, find_nodes, read_settings
from kf_fusion.offline.migration.reasons import reason_for
from kf_fusion.offline.migration.sensors import Sensors
from kf_fusion.offline.migration.settings import carry_settings
from kf_fusion.offline.staging import new_file

WIDTH = 96  # of the report, and of the file's comments


def import_rl(paths: Sequence[Path], output: Path, remaps: Sequence[str] = ()) -> str:
    """Write the config, and return what was carried, what was dropped and what to check."""
    settings = [setting for path in dict.fromkeys(paths) for setting in read_settings(path)]
    draft = start_draft(*find_nodes(settings), dict(map(_read_remap, remaps)))
    Sensors(draft).carry()
    carry_settings(draft)
    for name in sorted(draft.remaps.keys() - draft.used_remaps):
        draft.check(f"--remap {name} names no input, so it changed nothing.")
    config = _checked_config(draft)
    checks = [line for check in draft.checks for line in _wrap(check, "- ", "  ")]
    heading = ["Imported from robot_localization by `kf_fusion import-rl`. To check:", *checks]
    owned_by_ros = {k: v for k, v in draft.parameters.items() if k in ROS_PARAMETERS}
    with new_file(output) as staged:
        text = to_text(config, draft.comments, "\n".join(heading), owned_by_ros)
        staged.write_text(text, encoding="utf-8")
    carried = [(s, s.carried) for s in settings if s.carried]
    dropped = [(s, s.dropped or reason_for(s.key)) for s in settings if not s.carried]
    return "\n".join(
        [
            *("Carried:", *_account(carried, " -> ")),
            *("\nDropped:", *(list(_account(dropped, ": ")) or ["  nothing"])),
            *("\nCheck:", *(f"  {line}" for line in checks)),
            f"\nwrote {output}",
        ]
    )


def _read_remap(text: str) -> tuple[str, str]:
    old, _, new = text.partition(":=")
    if not (TOPIC.fullmatch(old) and TOPIC.fullmatch(new)):
        raise InputError(f"--remap takes two topics, as in gps/fix:=ublox/fix, not {text!r}")
    return old.lstrip("/"), new


def _checked_config(draft: Draft) -> Config:
    """Through the node's own checks, so that what is written will start it."""
    if not any(name.startswith("sensors.") for name in draft.parameters):
        raise InputError(
            "no input can be carried over; each needs a number that counts from 0, and a _config "
            "that selects something other than acceleration without gravity"
        )
    try:
        config = from_parameters(draft.parameters)
        make_plan(config)
    except InputError as error:
        raise InputError(f"in the imported config, {error}; correct the original") from None
    return config


def _account(fates: Sequence[tuple[Setting, str]], joint: str) -> Iterator[str]:
    """By node, with the keys that share a fate on one line."""
    grouped: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for setting, fate in fates:
        place = f"{setting.section} in {setting.path}" if setting.section else str(setting.path)
        grouped[place][fate].append(setting.key)
    for place, by_fate in grouped.items():
        yield from _wrap(place, "  ", "  ")
        for fate, keys in by_fate.items():
            yield from _wrap(", ".join(keys) + joint + fate, " " * 4, " " * 8)


def _wrap(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        "".join(c if c.isprintable() else " " for c in text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
