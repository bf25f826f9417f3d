"""Answers what users ask about the map's place on Earth. An InputError says why not."""

import math

import numpy as np

from kf_fusion.config.loading import check_on_earth
from kf_fusion.config.parameters import FARTHEST
from kf_fusion.errors import InputError
from kf_fusion.kalman.arrays import Array
from kf_fusion.messages import geodesy
from kf_fusion.messages.pipeline import Pipeline


def to_map(places: Array, pipeline: Pipeline) -> Array:
    """Rows of latitude, longitude and altitude to rows of x, y and z."""
    datum, planar = pipeline.datum, pipeline.config.planar
    assert datum
    places = places.copy()
    # Nav2's waypoints have altitude 0. Taken at its word on a site 500 m up, that would shift a
    # goal sideways by 8 cm for each km from the datum, since verticals diverge.
    is_unstated = np.isnan(places[:, 2]) | (places[:, 2] == 0.0) | planar
    robot = None if planar else pipeline.place()
    places[is_unstated, 2] = (robot or datum)[2]
    for place in places:
        check_on_earth(place, "it")
    points = geodesy.to_map(places, datum)
    _check_in_reach(points, "it")
    if planar:
        points[:, 2] = 0.0
    return points


def to_place(point: Array, pipeline: Pipeline) -> Array:
    _check_in_reach(point, "it")
    return pipeline.place_of(point)


def set_datum(place: Array, pipeline: Pipeline) -> None:
    latitude, longitude, altitude = place.tolist()
    if math.isnan(altitude):
        altitude = pipeline.datum[2] if pipeline.datum else 0.0
    datum = latitude, longitude, altitude
    check_on_earth(datum, "it")
    if robot := pipeline.place():
        _check_in_reach(geodesy.to_map(robot, datum), "the robot")
    pipeline.set_datum(datum)


def _check_in_reach(points: Array, subject: str) -> None:
    """Far away the map folds over: the opposite side of the Earth has the origin's x and y."""
    if not (np.abs(points) <= FARTHEST).all():
        raise InputError(f"{subject} must lie within {FARTHEST / 1000:.0f} km of the datum")
