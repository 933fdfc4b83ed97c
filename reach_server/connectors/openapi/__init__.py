"""Swagger 2.0 and OpenAPI 3 documents, read into HTTP tools. Nothing here needs a server."""
