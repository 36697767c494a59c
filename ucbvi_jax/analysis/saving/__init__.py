"""The files that analyses write, and opening any saved file."""
