import driving
import pytest


@pytest.fixture(params=["ekf", "ukf"])
def both_filters(request, monkeypatch):
    monkeypatch.setitem(driving.DEFAULTS, "filter", request.param)
