"""Detectors, their thresholds and their evidence."""
