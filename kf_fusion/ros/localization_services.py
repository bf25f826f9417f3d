"""robot_localization's services, with that package's own types: Nav2 accepts no others."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point
from rclpy.node import Node
from rclpy.serialization import serialize_message

from kf_fusion.errors import InputError
from kf_fusion.kalman.arrays import Array
from kf_fusion.messages.pipeline import Pipeline
from kf_fusion.ros import georeference
from kf_fusion.ros.clock import steady_timer

try:
    from robot_localization import srv as service_types
except ImportError:
    service_types = None

DATUM_POLL = 0.2  # s between looks at whether a fix has set the datum
LEAST_HEADING = 1e-6  # rad

Handler = Callable[..., None]


class LocalizationServices:
    """Offers those whose type is installed.

    The replies have no status. So conversions are offered only once there is a datum, and a
    refused one gives NaN, where zeros would send the robot to the origin.
    """

    def __init__(
        self,
        node: Node,
        pipeline: Pipeline,
        set_pose: Callable[[bytes], None],
        guarded: Callable[[Handler], Handler],
    ) -> None:
        self._node, self._pipeline, self._log = node, pipeline, node.get_logger()
        self._set_pose, self._guarded = set_pose, guarded
        if service_types:
            self._offer("set_pose", "SetPose", self._on_set_pose)
            self._offer("datum", "SetDatum", self._on_datum)
            self._datum_poll = steady_timer(node, DATUM_POLL, guarded(self._offer_conversions))
            self._offer_conversions()

    def _offer_conversions(self) -> None:
        if self._pipeline.datum and not self._datum_poll.is_canceled():
            self._datum_poll.cancel()
            self._offer("fromLL", "FromLL", self._on_from_ll)
            self._offer("fromLLArray", "FromLLArray", self._on_from_ll_array)
            self._offer("toLL", "ToLL", self._on_to_ll)

    def _offer(self, name: str, type_name: str, handler: Handler) -> None:
        def fill(request: Any, response: Any) -> None:
            try:
                handler(request, response)
            except InputError as error:
                self._log.warning(f"{name} refused: {error}")

        def reply(request: Any, response: Any) -> Any:
            self._guarded(fill)(request, response)
            return response

        if service_type := getattr(service_types, type_name, None):
            self._node.create_service(service_type, name, reply)

    def _on_set_pose(self, request: Any, _: Any) -> None:
        self._set_pose(serialize_message(request.pose))

    def _on_datum(self, request: Any, _: Any) -> None:
        georeference.set_datum(_rows([request.geo_pose.position])[0], self._pipeline)
        self._log.info("datum set to {:.8f}, {:.8f}, {:.3f}".format(*self._pipeline.datum or ()))
        turn = request.geo_pose.orientation
        if 2.0 * abs(turn.z) > LEAST_HEADING * abs(turn.w):
            self._log.warning(
                "the datum's heading is ignored, since the map's x axis always points east; "
                "give the robot's own heading with set_pose"
            )
        self._offer_conversions()

    def _on_from_ll(self, request: Any, response: Any) -> None:
        response.map_point = _point([math.nan] * 3)
        (point,) = georeference.to_map(_rows([request.ll_point]), self._pipeline).tolist()
        response.map_point = _point(point)

    def _on_from_ll_array(self, request: Any, response: Any) -> None:
        """One bad place leaves the reply empty."""
        points = georeference.to_map(_rows(request.ll_points), self._pipeline)
        response.map_points = [_point(point) for point in points.tolist()]

    def _on_to_ll(self, request: Any, response: Any) -> None:
        point, reply = request.map_point, response.ll_point
        reply.latitude = reply.longitude = reply.altitude = math.nan
        place = georeference.to_place(np.array([point.x, point.y, point.z]), self._pipeline)
        reply.latitude, reply.longitude, reply.altitude = place.tolist()


def _rows(places: Sequence[Any]) -> Array:
    """Of geographic_msgs/GeoPoint."""
    return np.reshape([(p.latitude, p.longitude, p.altitude) for p in places], (-1, 3))


def _point(coordinates: Sequence[float]) -> Point:
    x, y, z = coordinates
    return Point(x=x, y=y, z=z)
