"""The passes over the core IR, one to a module."""
