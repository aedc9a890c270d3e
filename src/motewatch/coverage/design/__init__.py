"""The cheapest perimeter from a catalogue: what may be bought, where it may stand, and which of it to choose."""
