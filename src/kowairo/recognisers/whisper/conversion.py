"""A Whisper as Transformers publishes it, rewritten for CTranslate2.

Only JSON, text and safetensors are read, so nothing of the model's can run.
"""

import json
import re
from itertools import product
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors import safe_open
from tokenizers import ByteLevelBPETokenizer, Tokenizer

from kowairo.recognisers.whisper.files import Files, read_json
from kowairo.runtime.arrays import Array

_LANGUAGE = re.compile(r"<\|[a-z]{2,3}\|>")


def convert(files: Files, out: Path) -> None:
    """Write the model into the folder `out`, with weights of 8 bits."""
    config = read_json(files("config.json"))
    tokenizer, weights = _tokenizer(files), _Weights(files)
    config |= read_json(files("generation_config.json"))
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    spec = WhisperSpec(config["encoder_layers"], config["encoder_attention_heads"], layers, heads)
    weights.fill(spec)

    tokens = list(map(tokenizer.id_to_token, range(tokenizer.get_vocab_size())))
    tokens += (f"<|{step / 50:.2f}|>" for step in range(config["vocab_size"] - len(tokens)))
    spec.register_vocabulary(tokens)
    spec.config.lang_ids = [n for n, token in enumerate(tokens) if _LANGUAGE.fullmatch(token)]
    spec.config.suppress_ids = config.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = config.get("begin_suppress_tokens") or []
    # A distilled model may list the heads of its teacher, which has more layers.
    listed = [head for head in config.get("alignment_heads") or () if head[0] < layers]
    spec.config.alignment_heads = listed or list(product(range(layers // 2, layers), range(heads)))
    spec.validate()
    spec.optimize("int8")
    spec.save(str(out))
    tokenizer.save(str(out / "tokenizer.json"))
    (out / "preprocessor_config.json").write_text(
        json.dumps({"feature_size": config["num_mel_bins"]}), "utf-8"
    )


def _tokenizer(files: Files) -> Any:
    """Transformers' trainer saves only the parts of one, so many fine-tuned models have those."""
    if whole := files("tokenizer.json"):
        return Tokenizer.from_file(str(whole))
    vocabulary, merges, added = map(files, ("vocab.json", "merges.txt", "added_tokens.json"))
    if not (vocabulary and merges and added):
        raise ValueError("it has no tokenizer.json")
    tokenizer, numbers = ByteLevelBPETokenizer(str(vocabulary), str(merges)), read_json(added)
    tokenizer.add_special_tokens(sorted(numbers, key=numbers.__getitem__))
    return tokenizer


class _Weights:
    def __init__(self, files: Files) -> None:
        found = [files("model.safetensors")]
        if not all(found):
            shards = read_json(files("model.safetensors.index.json")).get("weight_map", {})
            found = [files(Path(name).name) for name in {*shards.values()}]
        if not (found and all(found)):
            raise ValueError(
                "it has no weights in safetensors, and those in a pickle are never read, since "
                "they can run code"
            )
        opened: list[Any] = [safe_open(str(file), "numpy") for file in found]
        self._homes = {name: file for file in opened for name in file.keys()}  # noqa: SIM118

    def __getitem__(self, name: str) -> Array:
        return self._homes[name].get_tensor(name).astype(np.float32, copy=False)

    def fill(self, spec: Any) -> None:
        for side, stack in ("encoder", spec.encoder), ("decoder", spec.decoder):
            stack.position_encodings.encodings = self[f"model.{side}.embed_positions.weight"]
            self._norm(stack.layer_norm, f"model.{side}.layer_norm")
            for n, layer in enumerate(stack.layer):
                at = f"model.{side}.layers.{n}"
                self._attention(layer.self_attention, f"{at}.self_attn", "qkv")
                if side == "decoder":
                    self._attention(layer.attention, f"{at}.encoder_attn", "q", "kv")
                self._norm(layer.ffn.layer_norm, f"{at}.final_layer_norm")
                self._linear(layer.ffn.linear_0, f"{at}.fc1")
                self._linear(layer.ffn.linear_1, f"{at}.fc2")
        self._linear(spec.encoder.conv1, "model.encoder.conv1")
        self._linear(spec.encoder.conv2, "model.encoder.conv2")
        # The two are tied, and a file may hold either or both.
        tied = [
            n for n in ("model.decoder.embed_tokens.weight", "proj_out.weight") if n in self._homes
        ]
        spec.decoder.embeddings.weight, spec.decoder.projection.weight = (
            self[tied[0]],
            self[tied[-1]],
        )

    def _attention(self, spec: Any, at: str, *fused: str) -> None:
        self._norm(spec.layer_norm, f"{at}_layer_norm")
        for linear, parts in zip(spec.linear, (*fused, ["out"]), strict=True):
            self._linear(linear, *(f"{at}.{part}_proj" for part in parts))

    def _linear(self, spec: Any, *names: str) -> None:
        """Several layers with one input, as one. The keys' layer has no bias."""
        weights = [self[f"{name}.weight"] for name in names]
        biases = [
            self[f"{name}.bias"] if f"{name}.bias" in self._homes else np.zeros(len(weight))
            for name, weight in zip(names, weights, strict=True)
        ]
        spec.weight, spec.bias = np.concatenate(weights), np.concatenate(biases, dtype=np.float32)

    def _norm(self, spec: Any, name: str) -> None:
        spec.gamma, spec.beta = self[f"{name}.weight"], self[f"{name}.bias"]
