"""The reference interpreter of the core IR."""
