"""Estimation mathematics with no robots in it."""
