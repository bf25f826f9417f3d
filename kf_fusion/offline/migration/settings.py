"""Frames, transforms, the datum, and the other settings that are not about one input."""

import math

from kf_fusion.config import Config
from kf_fusion.config.loading import spec_of
from kf_fusion.offline.migration.draft import Draft
from kf_fusion.offline.migration.nodes import Node

UKF_KEYS = ("alpha", "kappa", "beta")
OTHER_FILTER = "the other filter's value is used"


def carry_settings(draft: Draft) -> None:
    """Call once the sensors are in the draft."""
    _carry_frames(draft)
    _carry_transforms(draft)
    _carry_timing(draft)
    _carry_model(draft)
    _carry_initial_state(draft)
    if draft.has_sensor("gps"):
        _carry_datum(draft)
    else:
        for navsat in draft.navsats:
            navsat.drop("no filter reads navsat_transform's output", *navsat.settings)


def _carry_frames(draft: Draft) -> None:
    # The filter that sends a transform names its frames.
    for name, key, default, nodes in (
        ("map_frame", "map_frame", "map", draft.filters[::-1]),
        ("odom_frame", "odom_frame", "odom", draft.filters),
        ("base_frame", "base_link_frame", "base_link", draft.filters),
    ):
        frame = nodes[0].frame(key, default)
        for node in nodes:
            if node.frame(key, default) == frame:
                draft.put(name, frame, node, key)
            node.drop(OTHER_FILTER, key)
    sender, base = draft.filters[0], draft.parameters["base_frame"]
    output = sender.frame("base_link_frame_output", base)
    draft.put("base_frame", output, sender, "base_link_frame_output")
    if output != base:
        for node in draft.filters:
            node.carry(f"base_frame: {output}", "base_link_frame")
        draft.check(f"The pose is that of {output}, so /tf_static must join it to {base}.")
    if draft.parameters["map_frame"] == draft.parameters["odom_frame"] and not draft.map_filter:
        draft.put("map_frame", f"{draft.parameters['map_frame']}_unused", sender, "map_frame")


def _carry_transforms(draft: Draft) -> None:
    for name, node in (
        ("publish_odom_tf", draft.odom_filter),
        ("publish_map_tf", draft.map_filter),
    ):
        draft.parameters[name], draft.comments[name] = False, ""
        if node:
            draft.put(name, node.flag("publish_tf", True), node, "world_frame", "publish_tf")
    odom, base = draft.parameters["odom_frame"], draft.parameters["base_frame"]
    if draft.parameters["publish_map_tf"] and not draft.parameters["publish_odom_tf"]:
        draft.check(f"Another node must send {odom} -> {base}, or set `publish_odom_tf: true`.")
    if node := draft.map_filter:
        lead = max(node.number("transform_time_offset"), 0.0)
        draft.put("map_tf_lead", lead, node, "transform_time_offset")
    elif draft.odom_filter and draft.fuses_gps:
        _put_gps_in_odom(draft, draft.odom_filter, odom, base)
        return
    outputs = [
        f"{node.label} is now {topic}"
        for node, topic in (
            (draft.odom_filter, "odometry/filtered"),
            (draft.map_filter, "odometry/global"),
        )
        if node
    ]
    draft.check(f"The output of {', and that of '.join(outputs)}; remap to suit its readers.")


def _put_gps_in_odom(draft: Draft, node: Node, odom: str, base: str) -> None:
    """Our odom never jumps. So theirs, which GPS corrects, takes the place of our map."""
    smooth = f"{odom}_smooth"
    draft.parameters |= {"map_frame": odom, "odom_frame": smooth}
    draft.parameters["publish_map_tf"] = draft.parameters["publish_odom_tf"]
    keys = "map_frame", "odom_frame", "world_frame", "publish_tf"
    sent = "sent" if draft.parameters["publish_map_tf"] else "not sent"
    node.carry(f"the frames {odom} -> {smooth} -> {base}, {sent} on /tf", *keys)
    draft.check(
        f"GPS corrects {odom} -> {base} as before, now through a new frame, {smooth}. That pose is "
        "on odometry/global. For the usual map -> odom, remove map_frame and odom_frame."
    )


def _carry_timing(draft: Draft) -> None:
    frequency = max(node.number("frequency", 30.0) for node in draft.filters)
    for node in draft.filters:
        draft.put("frequency", frequency, node, "frequency")
        if node.flag("smooth_lagged_data"):
            history = draft.parameters.get("history", Config.history)
            history = max(history, abs(node.number("history_length")))
            history = min(history, spec_of("history").bounds[1])
            draft.put("history", history, node, "smooth_lagged_data", "history_length")
    timed = [node for node in draft.filters + draft.navsats if "use_sim_time" in node.settings]
    for node in timed:
        draft.put("use_sim_time", any(n.flag("use_sim_time") for n in timed), node, "use_sim_time")


def _carry_model(draft: Draft) -> None:
    # One filter in 3D needs the height, which `planar` would take from both.
    planar = all(node.flag("two_d_mode") for node in draft.filters)
    for node in draft.filters:
        if node.flag("two_d_mode") == planar:
            draft.put("planar", planar, node, "two_d_mode")
        node.drop(OTHER_FILTER, "two_d_mode")
        if "ukf" in node.name.lower() or not node.settings.keys().isdisjoint(UKF_KEYS):
            draft.parameters["filter"] = "ukf"
            node.drop("`filter: ukf` is set, whose constants are fixed", *UKF_KEYS)
        namespace = node.name.rpartition("/")[0]
        if namespace and "*" not in namespace:
            draft.check(f"Start the node with namespace:={namespace}.")
    if draft.has_sensor("gps") and not any(map(draft.has_sensor, ("odometry", "twist"))):
        draft.check("The robot is taken not to move sideways. For a boat, set `holonomic: true`.")


def _carry_initial_state(draft: Draft) -> None:
    node = draft.map_filter
    if node is None or draft.has_sensor("gps"):
        return
    x, y, z, _, _, yaw, *_ = node.numbers("initial_state", 15)
    if any((x, y, z, yaw)):
        draft.parameters["initial_pose.position"] = [x, y, z]
        draft.parameters["initial_pose.yaw"] = math.remainder(yaw, math.tau)
        node.carry("initial_pose, with position and yaw only", "initial_state")


def _carry_datum(draft: Draft) -> None:
    """Theirs counts only with wait_for_datum, and its third number is a yaw."""
    for node in draft.navsats:
        if not node.flag("wait_for_datum"):
            node.carry("the first fix is the datum", "wait_for_datum")
            node.drop("robot_localization ignores it without wait_for_datum", "datum")
        elif "datum" not in node.settings:
            node.drop("the node does not wait: the first fix is the datum", "wait_for_datum")
            draft.check("The datum was set elsewhere. Write it here: `datum: [lat, lon, alt]`.")
        elif "datum" in draft.parameters:
            node.drop("the first navsat_transform's datum is used", "wait_for_datum", "datum")
        else:
            latitude, longitude, yaw = node.numbers("datum", 3, ignored=2)  # ROS 1 adds frames
            draft.put("datum", [latitude, longitude, 0.0], node, "wait_for_datum", "datum")
            draft.comments["datum"] = "latitude, longitude, altitude"
            draft.check(
                "The datum had no altitude, and now has 0. Give it the site's, which heights and "
                "long distances depend on."
            )
            yaw += node.number("magnetic_declination_radians") + node.number("yaw_offset")
            if abs(turn := math.degrees(math.remainder(yaw, math.tau))) > 0.01:
                draft.check(
                    f"The old map's x axis pointed {turn:.2f}° anticlockwise from east. The new "
                    "one points east, so turn saved maps and waypoints by that about the datum."
                )
