"""Plumbing that knows nothing of plans or runs."""
