"""What a function takes from the Python process, and what it gives back."""
