"""Judging reports live: where they come from, and where alerts go."""
