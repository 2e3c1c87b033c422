"""LangChain and LlamaIndex, on our `Llama`."""

import json

import pytest

from support import command

pytestmark = pytest.mark.slow

PROGRAM = """
import json, sys
import llama_cpp, ssd_local

llama_cpp.Llama = ssd_local.Llama

from langchain_community.chat_models import ChatLlamaCpp
from langchain_community.embeddings import LlamaCppEmbeddings
from langchain_community.llms import LlamaCpp
from llama_index.llms.llama_cpp import LlamaCPP

model, embedder = sys.argv[1:]
options = {"model_path": model, "temperature": 0, "verbose": False}
unchanged = {"rope_freq_base": 0, "repeat_penalty": 1}
text = LlamaCpp(stop=["6"], **options, **unchanged)
chat = ChatLlamaCpp(max_tokens=12, **options, **unchanged)
vectors = LlamaCppEmbeddings(model_path=embedder, verbose=False)
index = LlamaCPP(generate_kwargs={"stop": ["6"]}, **options)
clients = text.client, chat.client, vectors.client, index._model
assert all(type(client) is ssd_local.Llama for client in clients)

tool = {"name": "city", "description": "", "parameters": {"type": "object", "required": ["name"],
        "properties": {"name": {"enum": ["Paris"]}}}}
choice = {"type": "function", "function": {"name": "city"}}
question = "What is the capital of France?"
call = chat.bind_tools([tool], tool_choice=choice).invoke(question, max_tokens=60).tool_calls[0]
print(json.dumps({
    "counts": [text.invoke("1, 2, 3,"), index.complete("1, 2, 3,").text,
               [*index.stream_complete("1, 2, 3,")][-1].text],
    "tokens": text.get_num_tokens("1, 2"),
    "answer": chat.invoke(question).content,
    "call": [call["name"], call["args"]],
    "widths": [*map(len, [*vectors.embed_documents(["a", "b"]), vectors.embed_query("c")])],
    "context": index.metadata.context_window,
    "default": bool(LlamaCpp(model_path=model, max_tokens=4, verbose=False).invoke("1, 2, 3,")),
}))
"""


def test_their_classes_run(real_draft, real_embedder):
    done = command.python(PROGRAM, real_draft, real_embedder)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert "Paris" in found.pop("answer")
    assert found == {
        "counts": [" 4, 5, "] * 3,
        "tokens": 4,
        "call": ["city", {"name": "Paris"}],
        "widths": [384] * 3,
        "context": 4096,
        "default": True,
    }
