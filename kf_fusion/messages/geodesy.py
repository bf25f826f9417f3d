"""Between WGS 84 and the map frame: east, north and up in the tangent plane at the datum."""

import numpy as np
import pymap3d
from numpy.typing import ArrayLike

from kf_fusion.fusion.state import EARTH_RADIUS
from kf_fusion.kalman.arrays import Array

Datum = tuple[float, float, float]  # latitude °, longitude °, altitude m

ALTITUDE_PASSES = 6  # each leaves 1 - cos(distance / radius) of the error


def to_map(geodetic: ArrayLike, datum: Datum) -> Array:
    """Rows of latitude, longitude, altitude to rows of east, north, up."""
    return np.array(pymap3d.geodetic2enu(*np.asarray(geodetic).T, *datum)).T


def from_map(position: ArrayLike, datum: Datum, planar: bool = False) -> Array:
    """The reverse of to_map. A planar position is taken to lie at the datum's altitude."""
    east, north, up = np.asarray(position).T
    if planar:
        up = -(east**2 + north**2) / (2 * EARTH_RADIUS)
    return np.array(pymap3d.enu2geodetic(east, north, up, *datum)).T


def from_map_at_altitude(position: ArrayLike, datum: Datum) -> Array:
    """The place at the datum's altitude that has this east and north. Slower, but exact."""
    east, north, up = np.asarray(position).T
    up = np.zeros_like(up)
    for _ in range(ALTITUDE_PASSES):
        place = from_map(np.array([east, north, up]).T, datum)
        up = up + datum[2] - place[..., 2]
    return place


def turn_between(old: Datum, new: Datum) -> Array:
    """The rotation matrix that takes a vector in one datum's map into another's."""
    earth_fixed = pymap3d.enu2uvw(*np.eye(3), *old[:2])
    return np.array(pymap3d.ecef2enuv(*earth_fixed, *new[:2]))
