"""A real model behind both wire formats: SmolLM2, served on loopback by llama.cpp.

The first use installs llama.cpp from conda-forge, downloads the model from Hugging Face and converts it.
Later ones find all that in the user's cache.
"""

import json
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

import gguf
import httpx2
import numpy as np

from tests.beds.needs import CACHE, conda, making, run
from trialyard.embedded.process import Process, plain_environment

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 4096

_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


@contextmanager
def serving(*options):
    """The URL of a server that takes any model name."""
    programs = conda("llama-9222", "llama.cpp ==9222 cpu*", "huggingface_hub >=1") / "bin"
    weights = _weights(programs)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [programs / "llama-server", "--model", weights, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--ctx-size", str(WINDOW), "--parallel", "1", "--threads", "1", *options]
    server = Process("llama-server", command, environment=plain_environment() | {"MKL_NUM_THREADS": "1"})
    try:
        server.wait_until(lambda: _is_up(url), 180)
        yield url
    finally:
        server.stop()


def grammar_for(url, schema):
    """What the server makes of a JSON schema, in the form that its option `--grammar` takes."""
    asked = {"prompt": "JSON:", "n_predict": 1, "json_schema": schema}
    response = httpx2.post(f"{url}/completion", json=asked, trust_env=False, timeout=120)
    return response.raise_for_status().json()["generation_settings"]["grammar"]


def _is_up(url):
    try:
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def _weights(programs):
    with making("smollm2-135m.gguf") as weights:
        if not weights.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                run(programs / "hf", "download", MODEL, *_FILES, "--local-dir", folder)
                _convert(Path(folder), Path(folder, weights.name))
                Path(folder, weights.name).rename(weights)
    return weights


def _convert(source, target):
    config = json.loads((source / "config.json").read_bytes())
    layers, width = config["num_hidden_layers"], config["hidden_size"]
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(width // heads["q_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, source, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in _tensors(source / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows of a head, where Transformers pairs its two halves.
            tensor = tensor.reshape(count, 2, -1, width).swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        renamed = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(renamed, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, source, config):
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((source / "tokenizer_config.json").read_bytes())["chat_template"])


def _tensors(path):
    """The safetensors library cannot give NumPy a bfloat16, which is the upper half of a float32."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        data = np.memmap(path, "<u2", "r", offset=file.tell())
    for name, entry in header.items():
        assert entry["dtype"] == "BF16", name
        start, end = (offset // 2 for offset in entry["data_offsets"])
        yield name, (np.array(data[start:end], np.uint32) << 16).view(np.float32).reshape(entry["shape"])
