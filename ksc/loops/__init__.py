"""The loop compiler: from core IR to scheduled loops over flat buffers."""
