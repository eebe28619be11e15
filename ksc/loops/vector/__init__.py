"""What becomes of a loop that has been given the lanes."""
