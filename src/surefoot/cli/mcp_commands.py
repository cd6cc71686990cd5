"""The command that serves an agent over MCP."""
