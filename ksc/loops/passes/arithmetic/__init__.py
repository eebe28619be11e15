"""Passes that choose how numbers are divided, compared and added up."""
