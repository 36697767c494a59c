"""Checks of a user's own agent, and of a job's leaps."""
