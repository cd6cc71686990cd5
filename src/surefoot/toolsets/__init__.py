"""Ready-made tools: for a folder and its tables, code, the shell, the web, MCP servers and OpenAPI documents."""
