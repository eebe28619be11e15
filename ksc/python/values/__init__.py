"""Staged values, and the cells that hold them."""
