"""Rewrites that the builder applies to each call and loop as it is made."""
