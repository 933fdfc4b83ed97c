"""Times a peer in process. It reads the tools, then answers each line of requests with their times in ms."""

import json
import sys
import time
from collections.abc import Callable


def bigtool(texts: dict[str, str]) -> Callable[[str], object]:
    from langgraph.store.base import PutOp
    from langgraph.store.memory import InMemoryStore
    from langgraph_bigtool.tools import get_default_retrieval_tool
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    index = {"embed": lambda batch: model.encode(batch).tolist(), "dims": 384, "fields": ["description"]}
    store = InMemoryStore(index=index)
    store.batch([PutOp(("tools",), name, {"description": text}) for name, text in texts.items()])
    retrieve, _ = get_default_retrieval_tool(("tools",), limit=5)
    return lambda query: retrieve(query, store=store)


def router(texts: dict[str, str]) -> Callable[[str], object]:
    import numpy as np
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from semantic_router import IndexedRouter, Route
    from semantic_router.encoders import DenseEncoder
    from tokenizers import Tokenizer

    repository = "Xenova/all-MiniLM-L6-v2"
    session = onnxruntime.InferenceSession(hf_hub_download(repository, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()

    def encode(text: str) -> list[float]:
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        return (vector / np.linalg.norm(vector)).tolist()

    class Onnx(DenseEncoder):
        def __call__(self, docs: list[str]) -> list[list[float]]:
            return [encode(text) for text in docs]

    routes = [Route(name=name, utterances=[text]) for name, text in texts.items()]
    route = IndexedRouter(encoder=Onnx(name="minilm"), routes=routes)
    return lambda query: route(query, limit=5)


if __name__ == "__main__":
    search = {"bigtool": bigtool, "router": router}[sys.argv[1]](json.loads(sys.stdin.readline()))
    for line in sys.stdin:
        times = []
        for query in json.loads(line):
            started = time.perf_counter()
            found = search(query)
            times.append((time.perf_counter() - started) * 1000)
            assert found, query
        print(json.dumps(times), flush=True)
