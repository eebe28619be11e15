"""What it takes to run pure updates in place."""
