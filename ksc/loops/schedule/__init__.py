"""Which loops get the lanes and the threads."""
