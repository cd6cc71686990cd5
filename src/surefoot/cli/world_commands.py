"""The commands that solve and validate planning problems."""
