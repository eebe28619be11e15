"""The stages wired together, and the cache of what they make."""
