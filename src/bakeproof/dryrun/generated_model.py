"""A two-layer Llama with a byte-level tokenizer and no weights, so that nothing is downloaded."""

import json
from pathlib import Path

_SPECIAL = ("<s>", "</s>")
_VOCABULARY_SIZE = 1024
_CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message['role'] }}: {{ message['content'] }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def write_model(folder: Path, **changes: object) -> None:
    """`changes` replace values of its config.json."""
    files = {
        "config.json": _configuration() | changes,
        "tokenizer.json": _tokenizer(),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": _SPECIAL[0],
            "eos_token": _SPECIAL[1],
            "chat_template": _CHAT_TEMPLATE,
        },
    }
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def _configuration() -> dict[str, object]:
    # A head size of 128 with grouped queries, as in most real models: it decides the kernels.
    return {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": _VOCABULARY_SIZE,
        "hidden_size": 1024,
        "intermediate_size": 2048,
        "num_hidden_layers": 2,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        "torch_dtype": "bfloat16",
        "bos_token_id": 0,
        "eos_token_id": 1,
    }


def _tokenizer() -> dict[str, object]:
    tokens = [*_SPECIAL, *_byte_symbols()]
    tokens += [f"w{number}" for number in range(_VOCABULARY_SIZE - len(tokens))]
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": True,
    }
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": token, "special": True, **plain}
            for number, token in enumerate(_SPECIAL)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate(tokens)},
            "merges": [],
        },
    }


def _byte_symbols() -> list[str]:
    """Byte-level BPE writes a visible Latin-1 byte as itself, and the others from U+0100 on."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    return [*map(chr, visible), *(chr(0x100 + n) for n in range(256 - len(visible)))]
