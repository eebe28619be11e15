"""The system's C++ compiler, and the loading of what it builds."""
