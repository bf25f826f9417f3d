"""Against closed forms on the WGS 84 ellipsoid, with no geodesy library."""

import math

import pytest
from messages.wire import FIX, decode, serialise
from numpy.testing import assert_allclose

from kf_fusion.messages.geodesy import from_map, to_map

A, B = 6378137.0, 6356752.314245  # m, the semi-axes
E2 = 1 - (B / A) ** 2
DATUMS = [(48.2, 11.6, 500.0), (-33.9, -70.6, 0.0), (0.0, 180.0, 0.0), (78.0, 6.0, -20.0)]


def test_the_pole_and_a_quarter_turn_seen_from_the_equator():
    places = to_map([(90, 0, 0), (0, 90, 0), (0, 0, 12)], (0, 0, 0))
    assert_allclose(places, [(0, B, -A), (A, 0, -A), (0, 0, 12)], atol=1e-3)


@pytest.mark.parametrize("datum", DATUMS)
def test_small_steps_follow_the_radii_of_curvature(datum):
    latitude, longitude, altitude = datum
    w2 = 1 - E2 * math.sin(math.radians(latitude)) ** 2
    east = (A / w2**0.5 + altitude) * math.cos(math.radians(latitude)) * math.radians(1e-4)
    north = (A * (1 - E2) / w2**1.5 + altitude) * math.radians(1e-4)
    for sign in (1, -1):  # across the equator, 180° and a UTM zone edge
        wrapped = (longitude + sign * 1e-4 + 180) % 360 - 180
        place = to_map((latitude + sign * 1e-4, wrapped, altitude), datum)
        assert_allclose(place, (sign * east, sign * north, 0), atol=1e-4)


@pytest.mark.parametrize("datum", DATUMS)
def test_from_map_undoes_to_map(datum):
    places = [(0, 0, 0), (30e3, -40e3, 100)]
    assert_allclose(to_map(from_map(places, datum), datum), places, atol=1e-4)


def test_a_planar_position_keeps_the_altitude_of_the_datum():
    assert from_map((6e3, 8e3, 0), DATUMS[0], planar=True)[2] == pytest.approx(500, abs=0.05)


def test_in_a_planar_map_a_place_is_one_point_whatever_its_altitude():
    def point(altitude):
        fix = serialise(FIX, {"latitude": 48.3, "longitude": 11.7, "altitude": altitude})
        return decode("gps", FIX, fix, datum=DATUMS[0], planar=True)["position"]["value"][:2]

    assert_allclose(point(2500.0), to_map((48.3, 11.7, 500.0), DATUMS[0])[:2], atol=1e-6)
