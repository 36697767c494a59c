"""The choices that are made before compiling: storage, precision, block size and memory."""
