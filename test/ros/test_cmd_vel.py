"""`cmd_vel` and `filter: ukf` in the real node."""

import pytest
from geometry_msgs.msg import Twist, TwistStamped
from ros.rig import running


@pytest.mark.parametrize(("kind", "filter_name"), [(Twist, "ekf"), (TwistStamped, "ukf")])
def test_the_node_follows_a_command_of_either_type(kind, filter_name):
    settings = ["sensors.cmd.type:=cmd_vel", "sensors.cmd.topic:=cmd_vel", f"filter:={filter_name}"]
    message = kind()
    twist = message if kind is Twist else message.twist
    twist.linear.x, twist.angular.z = 0.8, -0.3

    def has_settled():
        rig.publish("/cmd_vel", message)
        now = rig.output[-1].twist.twist if len(rig.output) else Twist()
        return (now.linear.x, now.angular.z) == pytest.approx((0.8, -0.3), abs=0.02)

    inputs = {"/cmd_vel": f"geometry_msgs/msg/{kind.__name__}"}
    with running([word for setting in settings for word in ("-p", setting)], inputs) as rig:
        rig.player.wait_for(has_settled)
        assert rig.status("cmd").level == b"\0"
