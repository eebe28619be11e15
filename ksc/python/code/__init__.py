"""The `.ks` program that staging writes."""
