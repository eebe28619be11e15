"""An interpreter of the loop IR with shadow memory, by which every loop pass can be checked."""
