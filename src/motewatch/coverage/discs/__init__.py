"""The bit-parallel kernel, which counts barriers of plain discs, and the proofs and repairs that rest on it."""
