"""The WGS 84 Earth as seen from the map frame: Cartesian east-north-up, tangent at the datum."""

import numpy as np
import pymap3d

from kf_fusion.sim import quaternions

GRAVITY = 9.80665  # m/s², standard gravity, everywhere; the Earth does not rotate here

Datum = tuple[float, float, float]  # latitude (deg), longitude (deg), altitude (m)


def _ecef_from_enu(latitude: np.ndarray | float, longitude: np.ndarray | float) -> np.ndarray:
    return quaternions.from_euler(np.radians(90.0 - latitude), 0.0, np.radians(90.0 + longitude))


class Earth:
    def __init__(self, datum: Datum) -> None:
        self.datum = datum
        self._map_from_ecef = quaternions.inverse(_ecef_from_enu(datum[0], datum[1]))

        # Up is the gradient of the ellipsoid through the datum, which is linear in position:
        # gradient = z + curvature · position. Far cheaper than a geodetic conversion a sample.
        equator, pole = (max(pymap3d.geodetic2ecef(lat, 0.0, datum[2])) for lat in (0.0, 90.0))
        axes = np.array([equator, equator, pole])
        ecef_axes = quaternions.rotate(self._map_from_ecef, np.eye(3))
        gradient_at_datum = np.array(pymap3d.geodetic2ecef(*datum)) / axes**2
        self._curvature = (ecef_axes.T / axes**2) @ ecef_axes / np.linalg.norm(gradient_at_datum)

    def geodetic(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Latitude (deg), longitude (deg) and altitude (m) of map positions."""
        return pymap3d.enu2geodetic(*position.T, *self.datum)

    def ground(self, east: float, north: float) -> np.ndarray:
        """The map position at (east, north) that has the datum's altitude."""
        position = np.array([east, north, 0.0])
        if east or north:
            for _ in range(5):
                position[2] -= self.geodetic(position)[2] - self.datum[2]
        return position

    def local_from_map(self, position: np.ndarray) -> np.ndarray:
        """Rotation into the east-north-up frame at each position, whose north is true north."""
        latitude, longitude, _ = self.geodetic(position)
        map_from_local = quaternions.multiply(
            self._map_from_ecef, _ecef_from_enu(latitude, longitude)
        )
        return quaternions.inverse(map_from_local)

    def up(self, position: np.ndarray) -> np.ndarray:
        """The unit vector against gravity at each position, in the map frame."""
        gradient = np.einsum("ij,nj->ni", self._curvature, position)
        gradient[:, 2] += 1.0
        return gradient / np.linalg.norm(gradient, axis=1, keepdims=True)

    def tilt_rate(self, up: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        """Angular rate (rad/s, map frame) of `tilt(up)` when moving at `velocity` (map frame)."""
        swing = np.cross(up, np.einsum("ij,nj->ni", self._curvature, velocity))
        return swing - up * swing[:, 2:] / (1.0 + up[:, 2:])


def tilt(up: np.ndarray) -> np.ndarray:
    """The shortest rotation that takes the map's z axis to `up`."""
    x, y, z = up.T
    return np.stack([-y, x, np.zeros_like(z), 1.0 + z], axis=-1) / np.sqrt(2.0 + 2.0 * z)[:, None]
