"""The optimiser: passes from core IR to core IR."""
