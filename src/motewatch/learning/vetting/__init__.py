"""Checks on a stored learner, before its library's compiled code trusts the indices and lengths in it."""
