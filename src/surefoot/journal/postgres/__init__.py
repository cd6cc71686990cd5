"""Journals in PostgreSQL, which processes on many machines can share."""
