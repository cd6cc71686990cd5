"""`surefoot mcp`: an agent as an MCP server. A client starts runs and follows them. Only a person approves."""
