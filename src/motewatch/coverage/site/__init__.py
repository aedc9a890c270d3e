"""What is guarded and with what: regions, coordinates, obstacles and layouts, as values that are read and written."""
