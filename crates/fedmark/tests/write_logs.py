"""Writes the logs of a small RAG system, with LlamaIndex, OpenInference and Ragas themselves.

Usage: write_logs.py DIR. Each of three publishers has one document. The model is a stand-in that
answers with the sentence of its prompt that shares most words with the question.
"""

import json
import re
import sys
import zlib
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from llama_index.core import Settings, SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.llms import CompletionResponse, MockLLM
from llama_index.core.llms.callbacks import llm_completion_callback
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from ragas import EvaluationDataset

DOCUMENTS = {
    "harbour": "The ferry leaves pier seven at dawn. Tickets cost four crowns aboard.",
    "bakery": "Rye bread comes fresh every Friday morning. Deliveries use a bicycle.",
    "museum": "The lighthouse was built by Ingrid Solberg. Its lamp burns whale oil.",
}
QUESTIONS = ["When ferry leaves?"] * 2 + ["What do tickets cost?", "Who built lighthouse?"]


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


class Hashed(MockEmbedding):  # type: ignore[misc]
    def _get_text_embedding(self, text: str) -> list[float]:
        places = {zlib.crc32(word.encode()) % self.embed_dim for word in words(text)}
        return [float(place in places) + 1e-3 for place in range(self.embed_dim)]

    _get_query_embedding = _get_text_embedding


class Quoting(MockLLM):  # type: ignore[misc]
    @llm_completion_callback()  # type: ignore[untyped-decorator]
    def complete(self, prompt: str, formatted: bool = False, **_: Any) -> Any:
        context, question = prompt.split("Query:")
        sentences = re.split(r"(?<=\.) |\n", context)
        return CompletionResponse(
            text=max(sentences, key=lambda s: len(words(s) & words(question)))
        )


def main(out: Path) -> None:
    for publisher, text in DOCUMENTS.items():
        (out / "docs" / publisher).mkdir(parents=True)
        (out / "docs" / publisher / "about.txt").write_text(text)
    rows = "".join(f"{out / 'docs' / name},{name}\n" for name in DOCUMENTS)
    (out / "sources.csv").write_text("prefix,client\n" + rows)

    provider, memory = TracerProvider(), InMemorySpanExporter()
    with (out / "console.json").open("w") as console:
        for exporter in [memory, ConsoleSpanExporter(out=console)]:
            provider.add_span_processor(SimpleSpanProcessor(exporter))
        LlamaIndexInstrumentor().instrument(tracer_provider=provider)
        Settings.llm, Settings.embed_model = Quoting(), Hashed(embed_dim=256)
        documents = SimpleDirectoryReader(input_files=sorted(out.glob("docs/*/*.txt"))).load_data()
        engine = VectorStoreIndex.from_documents(documents).as_query_engine(similarity_top_k=3)
        responses = [(question, engine.query(question)) for question in QUESTIONS]
        provider.shutdown()
    request = MessageToDict(encode_spans(memory.get_finished_spans()))
    (out / "otlp.jsonl").write_text(json.dumps(request) + "\n")

    with (out / "llamaindex.jsonl").open("w") as log:
        for question, own in responses:
            nodes = [node.model_dump(mode="json") for node in own.source_nodes]
            row = {"query": question, "response": own.response, "source_nodes": nodes}
            print(json.dumps(row), file=log)

    samples = EvaluationDataset.from_list(
        [
            {
                "user_input": question,
                "response": own.response,
                "retrieved_contexts": [node.text for node in own.source_nodes],
                "retrieved_context_ids": [node.metadata["file_path"] for node in own.source_nodes],
            }
            for question, own in responses
        ]
    )
    samples.to_jsonl(out / "ragas.jsonl")
    samples.to_csv(out / "ragas.csv")
    samples.to_pandas().to_parquet(out / "ragas.parquet")
    samples.to_pandas().to_excel(out / "ragas.xlsx")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
