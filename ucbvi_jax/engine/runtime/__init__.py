"""Running a job: threads, devices, compiled programs, checkpoints and progress."""
