"""Gradients, Jacobians and batches, as functions from core IR to core IR."""
