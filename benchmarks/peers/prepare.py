"""Writes the model and the prompts that all sides of `against-peers` use."""

import json
import random
from pathlib import Path
from typing import Any

from protocol import Order

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHAPES = {
    "gpu": {"layers": 24, "width": 896, "mlp": 4864, "heads": 14, "kv": 2, "vocabulary": 151936},
    "smoke": {"layers": 2, "width": 64, "mlp": 128, "heads": 2, "kv": 1, "vocabulary": 49152},
}
LAYER_NAMES = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def write_model(order: Order, folder: Path) -> None:
    """The model has no end token, so that every reply on every side has its full length."""
    import torch
    import transformers

    model: Any
    if shape := SHAPES.get(order.scale):
        config = transformers.AutoConfig.for_model(
            "qwen2" if order.scale == "gpu" else "llama",
            num_hidden_layers=shape["layers"],
            hidden_size=shape["width"],
            intermediate_size=shape["mlp"],
            num_attention_heads=shape["heads"],
            num_key_value_heads=shape["kv"],
            vocab_size=shape["vocabulary"],
            tie_word_embeddings=True,
        )
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config).bfloat16()  # type: ignore[no-untyped-call]
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    model.config.eos_token_id = model.generation_config.eos_token_id = None
    model.save_pretrained(folder)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.eos_token = None
    tokenizer.save_pretrained(folder)
    if order.scale != "gpu":
        for precision in ("f32", "bf16"):
            write_gguf(model, folder, precision)


def write_gguf(model: Any, folder: Path, precision: str) -> None:
    """The same Llama model, unquantised, for llama.cpp."""
    import gguf

    config, weights = model.config, {k: v.float().numpy() for k, v in model.state_dict().items()}
    writer = gguf.GGUFWriter(folder / f"{precision}.gguf", "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    pieces = json.loads((folder / "tokenizer.json").read_text())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    tokens = sorted(pieces["vocab"], key=pieces["vocab"].get)
    kinds = [gguf.TokenType["CONTROL" if token.startswith("<|") else "NORMAL"] for token in tokens]
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in pieces["merges"]])

    names = {"token_embd": "embed_tokens", "output_norm": "norm"}
    for layer in range(config.num_hidden_layers):
        names |= {f"blk.{layer}.{k}": f"layers.{layer}.{v}" for k, v in LAYER_NAMES.items()}
    for name, source in names.items():
        weight = weights[f"model.{source}.weight"]
        if name.endswith(("attn_q", "attn_k")):
            # llama.cpp rotates neighbours, where transformers pairs the halves of a head.
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        kind = gguf.GGMLQuantizationType[precision.upper() if weight.ndim == 2 else "F32"]
        writer.add_tensor(f"{name}.weight", gguf.quantize(weight, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_prompts(order: Order) -> None:
    """Random words, so many that the chat has exactly the wanted tokens."""
    import transformers

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(order.model)
    words = sorted(
        w[1:] for w in tokenizer.vocab if w[0] == "Ġ" and w[1:].isascii() and w[1:].isalpha()
    )
    rng = random.Random(0)

    def prompt() -> str:
        text = "Continue:"
        while True:
            chat = [{"role": "user", "content": text}]
            tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
            if len(tokens) >= order.work["prompt"]:
                return json.dumps({"prompt": text, "answer": "yes"}) + "\n"
            text += " " + rng.choice(words)

    for name, count in [("prompts", order.work["groups"]), ("validation", 1)]:
        (order.folder / f"{name}.jsonl").write_text("".join(prompt() for _ in range(count)))


def main() -> None:
    order = Order.from_arguments()
    if order.work["kind"] in ("decode", "single_turn", "sokoban") and not order.model.exists():
        write_model(order, order.folder / "model")
        (order.folder / "model").rename(order.model)
    if order.work["kind"] == "single_turn":
        write_prompts(order)


if __name__ == "__main__":
    main()
