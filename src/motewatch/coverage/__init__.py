"""Barriers in a sensor field: count them, plan them, repair them and schedule them."""
