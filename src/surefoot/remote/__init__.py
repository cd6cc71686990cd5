"""A specialist that is another agent, reached by A2A."""
