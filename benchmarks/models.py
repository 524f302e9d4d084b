"""The measured deployments: the generated model, with the sizes that each one's makers publish."""

from dataclasses import dataclass

_QWEN3 = {"vocab_size": 151936, "max_position_embeddings": 40960, "head_dim": 128}


@dataclass(frozen=True)
class Model:
    config: dict[str, object]
    flags: tuple[str, ...] = ()


QWEN_8B, QWEN_FP8, LLAMA_70B = "Qwen3-8B", "Qwen3-30B-A3B-FP8", "Llama-3.1-70B"
MODELS = {
    QWEN_8B: Model(
        {
            **_QWEN3,
            "architectures": ["Qwen3ForCausalLM"],
            "model_type": "qwen3",
            "num_hidden_layers": 36,
            "hidden_size": 4096,
            "intermediate_size": 12288,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
        }
    ),
    QWEN_FP8: Model(
        {
            **_QWEN3,
            "architectures": ["Qwen3MoeForCausalLM"],
            "model_type": "qwen3_moe",
            "num_hidden_layers": 48,
            "hidden_size": 2048,
            "intermediate_size": 6144,
            "num_attention_heads": 32,
            "num_key_value_heads": 4,
            "num_experts": 128,
            "num_experts_per_tok": 8,
            "moe_intermediate_size": 768,
            "norm_topk_prob": True,
            "quantization_config": {
                "quant_method": "fp8",
                "activation_scheme": "dynamic",
                "weight_block_size": [128, 128],
                "modules_to_not_convert": [f"model.layers.{n}.mlp.gate" for n in range(48)],
            },
        }
    ),
    LLAMA_70B: Model(
        {
            "num_hidden_layers": 80,
            "hidden_size": 8192,
            "intermediate_size": 28672,
            "num_attention_heads": 64,
            "num_key_value_heads": 8,
            "vocab_size": 128256,
            "max_position_embeddings": 131072,
        },
        ("--tensor-parallel-size=4",),
    ),
}
