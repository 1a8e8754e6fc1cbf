"""Tools from Python, MCP servers and OpenAPI documents, and the traits that make them safe."""
