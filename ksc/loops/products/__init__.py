"""Matrix products, found in loops however they are spelled. Start at `blocks.py`."""
