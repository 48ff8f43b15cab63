"""A single-turn step of TRL's GRPOTrainer."""

import json
import random
from typing import Any

import datasets
import torch
import transformers
import trl
from protocol import Order, clock, report, rounds
from with_transformers import load, training_check

MICRO_BATCH = 8
"""Episodes, which is TRL's default."""


def single_turn(order: Order) -> None:
    work, model = order.work, load(order, torch.float32)
    asked = rounds(f"TRL {trl.__version__}", training_check(order, model))
    episodes = work["groups"] * work["group_size"]
    lengths: list[int] = []

    def reward(prompts: list[Any], completion_ids: list[list[int]], **_: object) -> list[Any]:
        for prompt, completion in zip(prompts, completion_ids, strict=True):
            context = tokenizer.apply_chat_template(prompt, add_generation_prompt=True)
            lengths.append(len(context["input_ids"]) + len(completion) - 1)
        return [random.random() for _ in prompts]

    class Rounds(transformers.TrainerCallback):
        def on_step_begin(self, *_: object, **__: object) -> None:
            if next(asked, None) is None:
                raise SystemExit
            lengths.clear()
            self.start = clock(order)

        def on_step_end(self, *_: object, **__: object) -> None:
            report(order, self.start, tokens=sum(lengths))

    lines = (order.folder / "prompts.jsonl").read_text().splitlines()
    chats = [[{"role": "user", "content": json.loads(line)["prompt"]}] for line in lines]
    # TRL needs an end token. This one is never sampled, so every reply has its full length.
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(order.model, eos_token="<|im_end|>")
    size = min(MICRO_BATCH, episodes)
    settings = trl.GRPOConfig(  # type: ignore[attr-defined]
        output_dir=str(order.folder / "trl"),
        use_cpu=order.device == "cpu",
        bf16=order.precision == "bf16",
        gradient_checkpointing=False,
        num_generations=work["group_size"],
        per_device_train_batch_size=size,
        gradient_accumulation_steps=episodes // size,
        max_completion_length=work["tokens"],
        generation_kwargs={"min_new_tokens": work["tokens"]},
        beta=0.0,
        max_steps=1000,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer: Any = trl.GRPOTrainer(  # type: ignore[attr-defined]
        model,
        reward,
        settings,
        datasets.Dataset.from_dict({"prompt": chats}),
        processing_class=tokenizer,
        callbacks=[Rounds()],
    )
    trainer.train()
