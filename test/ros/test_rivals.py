"""The watch for other publishers of the node's transforms, in this process."""

import contextlib
import time

from ros.rig import TF

from kf_fusion.messages.transforms import StaticTree
from kf_fusion.ros import rivals
from kf_fusion.ros.player import Player
from kf_fusion.ros.sandbox import private_domain
from kf_fusion.sim import cdr


def test_an_own_transform_still_queued_when_listening_ends_is_no_rival(monkeypatch):
    monkeypatch.setattr(rivals, "LISTENING_TIME", 0.0)
    with private_domain() as domain, contextlib.closing(Player(domain)) as player:
        link = rivals.Link("odom", "base_link", "publish_odom_tf", "base_frame")
        watch = rivals.RivalWatch(player.node, StaticTree(), [link])
        player.advertise({"/tf": TF})
        player.connect()
        message = cdr.serialise_transforms(1, [("odom", "base_link", (0.0,) * 6)])
        watch.note_own(message)
        player.publishers["/tf"].publish(message)
        time.sleep(0.05)
        assert watch.problems(has_clock=True) == []  # and stops listening
        player.wait(0.05)
        assert watch.problems(has_clock=True) == []
