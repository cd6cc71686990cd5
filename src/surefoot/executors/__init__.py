"""The steps that plans can take without a tool."""
