"""FastMCP's OpenAPI proxy, with no authentication or audit. Arguments: the document, the upstream's URL, a port."""

import json
import sys
from pathlib import Path

import httpx2
from fastmcp import FastMCP

document, upstream, port = sys.argv[1:]
client = httpx2.AsyncClient(base_url=upstream, trust_env=False)
proxy = FastMCP.from_openapi(json.loads(Path(document).read_text()), client=client)
proxy.run("http", host="127.0.0.1", port=int(port), json_response=True, show_banner=False, log_level="warning")
