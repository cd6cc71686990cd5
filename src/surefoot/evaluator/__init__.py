"""Runs a plan with its top-to-bottom meaning, and says which steps can start. It does no I/O of its own."""
