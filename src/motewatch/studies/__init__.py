"""The four papers: each protocol and its published figures, as data over one runner."""
