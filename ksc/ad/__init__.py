"""Differentiation, from core IR to core IR."""
