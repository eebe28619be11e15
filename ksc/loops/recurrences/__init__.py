"""The passes over loops that update an array, and over their reverses."""
