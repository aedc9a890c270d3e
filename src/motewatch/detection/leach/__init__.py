"""All that knows the LEACH protocol."""
