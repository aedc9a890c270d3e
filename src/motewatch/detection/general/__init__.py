"""Any table of measurements over time, by node or for a whole network."""
