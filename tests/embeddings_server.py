"""An OpenAI-compatible embeddings endpoint on loopback, with a real model behind it."""

import json

from reach_server.encoding import local
from reach_server.settings.encoder import ENGLISH
from tests.model_server import Reply


def embeds(request, dimensions=None):
    """A reply for a ModelServer to play. Its items come last first, as their indexes allow."""
    vectors = 3 * local.load(ENGLISH).encode(request["input"])[:, :dimensions]
    data = [{"object": "embedding", "index": at, "embedding": vector} for at, vector in enumerate(vectors.tolist())]
    return Reply(json.dumps({"object": "list", "model": request["model"], "data": data[::-1]}))
