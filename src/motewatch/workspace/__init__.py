"""Saved sites, and all that the web page does with them. It needs the web extra, but knows nothing of HTTP."""
