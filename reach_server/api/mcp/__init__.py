"""The MCP door: four fixed tools in front of the whole catalogue, over Streamable HTTP or stdio."""
