"""Denial of service in the telemetry of a LEACH network."""
