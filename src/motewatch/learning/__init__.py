"""Models: the catalogue, training, metrics and the model file."""
