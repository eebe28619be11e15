"""The passes over functions that call themselves."""
