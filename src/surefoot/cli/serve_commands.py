"""The command that serves the page and the API."""
