"""A Whisper of random weights, as Transformers would save it. It is tiny, and has only English."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file
from tokenizers import ByteLevelBPETokenizer, pre_tokenizers

WIDTH, VOCABULARY = 16, 300
SPECIAL = [
    f"<|{name}|>"
    for name in (
        *("endoftext", "startoftranscript", "en", "translate", "transcribe"),
        *("startoflm", "startofprev", "nospeech", "notimestamps"),
    )
]


def _shapes():
    yield "model.decoder.embed_tokens.weight", (VOCABULARY, WIDTH)
    layers = {"model.encoder.conv1": (WIDTH, 80, 3), "model.encoder.conv2": (WIDTH, WIDTH, 3)}
    for side, positions, kinds in (
        ("encoder", 1500, ["self"]),
        ("decoder", 448, ["self", "encoder"]),
    ):
        yield f"model.{side}.embed_positions.weight", (positions, WIDTH)
        at = f"model.{side}.layers.0"
        layers |= {f"model.{side}.layer_norm": (WIDTH,), f"{at}.final_layer_norm": (WIDTH,)}
        layers |= {f"{at}.fc1": (2 * WIDTH, WIDTH), f"{at}.fc2": (WIDTH, 2 * WIDTH)}
        for kind in kinds:
            layers[f"{at}.{kind}_attn_layer_norm"] = (WIDTH,)
            layers |= {f"{at}.{kind}_attn.{p}_proj": (WIDTH, WIDTH) for p in ("q", "k", "v", "out")}
    for name, shape in layers.items():
        yield f"{name}.weight", shape
        if not name.endswith("k_proj"):
            yield f"{name}.bias", shape[:1]


def write_whisper(folder, dtype=np.float32, *, shards=1, whole_tokenizer=True):
    """The weights, which every `dtype` holds exactly."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    weights = {name: (rng.integers(-64, 65, shape) / 256) for name, shape in _shapes()}
    files = (
        [f"model-{n}.safetensors" for n in range(shards)] if shards > 1 else ["model.safetensors"]
    )
    homes = {name: files[n % shards] for n, name in enumerate(weights)}
    kind = ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    for file in files:
        save_file({n: weights[n].astype(kind) for n in homes if homes[n] == file}, folder / file)

    config = {"model_type": "whisper", "vocab_size": VOCABULARY, "num_mel_bins": 80}
    for side in "encoder", "decoder":
        config |= {f"{side}_layers": 1, f"{side}_attention_heads": 2}
    letters = [*sorted(pre_tokenizers.ByteLevel.alphabet()), SPECIAL[0]]
    documents = {
        "config.json": config,
        "vocab.json": {letter: n for n, letter in enumerate(letters)},
        "added_tokens.json": {token: n for n, token in enumerate(SPECIAL[1:], len(letters))},
    } | ({"model.safetensors.index.json": {"weight_map": homes}} if shards > 1 else {})
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    if whole_tokenizer:
        tokenizer = ByteLevelBPETokenizer(documents["vocab.json"], [])
        tokenizer.add_special_tokens(SPECIAL)
        tokenizer.save(str(folder / "tokenizer.json"))
    return weights
