"""Passes that make indices affine, and their checks few."""
