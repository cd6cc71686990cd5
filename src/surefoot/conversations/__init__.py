"""Conversations: runs that follow each other, with one transcript and one set of names."""
