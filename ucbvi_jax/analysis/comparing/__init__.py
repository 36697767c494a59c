"""Comparing agents on the same random numbers, and tuning their scales."""
