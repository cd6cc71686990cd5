"""Planners turn a goal, and the progress so far, into plan text."""
