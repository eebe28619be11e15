"""Passes over scalar loops, one to a module."""
