"""Leaping: hold one plan for many episodes, and draw all their transitions at once. See docs/leaping.md."""
