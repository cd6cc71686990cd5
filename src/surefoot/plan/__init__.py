"""The plan language: reading a plan's text and checking it."""
