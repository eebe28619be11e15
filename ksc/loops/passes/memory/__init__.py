"""Passes that spare loads, stores and buffers."""
