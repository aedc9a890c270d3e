"""The general engine: barriers of sectors, discs and beams, among obstacles and on terrain. All in local metres."""
