"""The episode loop and the leaping loop as pure JAX functions. Nothing here knows of threads, hardware or files."""
