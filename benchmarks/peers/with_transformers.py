"""Decoding in transformers, and a Sokoban step that does what RAGEN does."""

import copy
import json
from typing import Any

import torch
import transformers
from protocol import CHECKED, Order, clock, report, rounds
from torch import Tensor
from with_torch import dtype, ids, masked_gae, scores

NAME = f"transformers {transformers.__version__}"
MICRO_BATCH = 4
"""Episodes, as in RAGEN."""


def load(order: Order, weights: torch.dtype) -> Any:
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(order.model, dtype=weights)
    return model.to(order.device)


def mixed(order: Order) -> torch.autocast:
    """bf16 arithmetic on f32 master weights, if the order asks for bf16."""
    return torch.autocast(order.device.split(":")[0], torch.bfloat16, order.precision == "bf16")


def training_check(order: Order, model: Any) -> list[float]:
    """A text's log-probabilities, and the norm of the gradient of their sum."""
    text = ids(order, "tokens")
    with mixed(order):
        log_probs, _ = scores(model(text[None, :-1]).logits[0], text[1:])
    gradients = torch.autograd.grad(log_probs.sum(), list(model.parameters()))
    return [*log_probs.tolist(), torch.stack([g.double().norm() for g in gradients]).norm().item()]


@torch.inference_mode()
def decode(order: Order) -> None:
    """A bare loop over the cache, without the bookkeeping of `generate`."""
    model, prompts = (
        load(order, dtype(order)),
        ids(order, "tokens").reshape(order.work["batch"], -1),
    )

    def advance(tokens: Tensor, cache: Any) -> tuple[Tensor, Any]:
        out = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
        return out.logits[:, -1].float(), out.past_key_values

    def draw(logits: Tensor) -> Tensor:
        """By the cumulative sum: one random number for a row, not one for each token."""
        passed = logits.softmax(-1).cumsum(-1)
        return torch.searchsorted(passed, passed[:, -1:] * torch.rand_like(passed[:, :1]))

    check, cache = [], None
    for position in range(CHECKED):
        logits, cache = advance(prompts[:1, position : position + 1], cache)
        check.append(logits.log_softmax(-1).max().item())
    first, prefilled = advance(prompts, None)
    for _ in rounds(NAME, check):
        tokens, cache = draw(first), copy.deepcopy(prefilled)
        start = clock(order)
        for _ in range(order.work["tokens"]):
            logits, cache = advance(tokens, cache)
            tokens = draw(logits)
        report(order, start)


def observations(order: Order) -> list[list[list[int]]]:
    """For each episode and turn, the tokens that our side was shown before it replied."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(order.model)
    lines = (order.folder / "run/transcripts.jsonl").read_text().splitlines()
    groups = [
        [tokenizer.encode(turn["spans"][0]["text"]) for turn in json.loads(line)["turns"]]
        for line in lines
    ]
    groups = [group for group in groups if len(group) == order.work["turns"]]
    size = order.work["group_size"]
    return [groups[episode // size % len(groups)] for episode in range(order.work["groups"] * size)]


def padded(order: Order, rows: list[list[int]], left: bool) -> Tensor:
    tensors = [torch.tensor(row, device=order.device) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, True, padding_side="left" if left else "right")


def roll_out(order: Order, model: Any, shown: list[list[list[int]]]) -> tuple[Tensor, Tensor, int]:
    """Each turn sends the whole history. Returns the episodes, where replies lie, and the tokens."""
    episodes: list[list[int]] = [[] for _ in shown]
    replied: list[list[int]] = [[] for _ in shown]
    count = order.work["tokens"]
    for turn in range(order.work["turns"]):
        for episode, marks, messages in zip(episodes, replied, shown, strict=True):
            episode += messages[turn]
            marks += [0] * len(messages[turn]) + [1] * count
        out = model.generate(
            padded(order, episodes, left=True),
            attention_mask=padded(order, [[1] * len(episode) for episode in episodes], left=True),
            max_new_tokens=count,
            do_sample=True,
            top_k=0,
        )
        for episode, reply in zip(episodes, out[:, -count:].tolist(), strict=True):
            episode += reply
    tokens = sum(len(episode) - 1 for episode in episodes)
    return padded(order, episodes, left=False), padded(order, replied, left=False).bool(), tokens


def descend(model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> None:
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimiser.step()
    optimiser.zero_grad()


def sokoban(order: Order) -> None:
    """Rollout, old log-probabilities, values, advantages, and the critic's and the actor's update.

    Only replies meet the output matrix. The environment costs nothing here, and rewards are random.
    """
    actor, shown = load(order, torch.float32), observations(order)
    sampler = load(order, torch.bfloat16) if order.precision == "bf16" else actor
    head = torch.nn.Linear(actor.config.hidden_size, 1, device=order.device)
    trunks = [copy.deepcopy(actor.model)] if order.work["critic"] else []
    critic = torch.nn.ModuleList([*trunks, head])
    optimisers = [torch.optim.AdamW(m.parameters(), 1e-6, fused=True) for m in (actor, critic)]
    size = MICRO_BATCH if order.device == "cpu" else 4 * MICRO_BATCH
    parts = [slice(start, start + size) for start in range(0, len(shown), size)]

    def states(trunk: Any, part: slice) -> Tensor:
        hidden: Tensor = trunk(episodes[part, :-1], use_cache=False).last_hidden_state
        return hidden[replies[part, 1:]]

    def policy(part: slice) -> tuple[Tensor, Tensor]:
        with mixed(order):
            return scores(actor.lm_head(states(actor.model, part)), episodes[part][replies[part]])

    def value(part: slice) -> Tensor:
        with mixed(order):
            values: Tensor = head(states(critic[0], part))
        return values[:, 0].float()

    for _ in rounds(NAME, training_check(order, actor)):
        start = clock(order)
        if sampler is not actor:
            sampler.load_state_dict(actor.state_dict())
        episodes, replies, tokens = roll_out(order, sampler, shown)
        rolled = clock(order)

        returns = torch.rand(len(shown), device=order.device)
        with torch.no_grad():
            old = torch.cat([policy(part)[0] for part in parts]).reshape(len(shown), -1)
            if order.work["critic"]:
                values = torch.cat([value(part) for part in parts]).reshape(old.shape)
                rewards = torch.nn.functional.pad(returns[:, None], (old.shape[1] - 1, 0))
                advantages = masked_gae(rewards, values, torch.ones_like(old).bool(), 1.0, 1.0)
                targets = advantages + values
                advantages = (advantages - advantages.mean()) / advantages.std()
            else:
                groups = returns.reshape(order.work["groups"], -1)
                groups = (groups - groups.mean(1, keepdim=True)) / groups.std(1, keepdim=True)
                advantages = groups.reshape(-1, 1).expand(old.shape)
        scored = clock(order)

        if order.work["critic"]:
            for part in parts:
                new, before, target = value(part), values[part].flatten(), targets[part].flatten()
                near = new.clamp(before - 0.5, before + 0.5)
                loss = torch.maximum((new - target) ** 2, (near - target) ** 2)
                torch.autograd.backward(0.5 * loss.sum() / old.numel())
            descend(critic, optimisers[1])
        for part in parts:
            (log_probs, entropy), gain = policy(part), advantages[part].flatten()
            ratio = (log_probs - old[part].flatten()).exp()
            loss = -torch.minimum(ratio * gain, ratio.clamp(0.8, 1.28) * gain) - 0.001 * entropy
            torch.autograd.backward(loss.sum() / old.numel())
        descend(actor, optimisers[0])
        phases = [("rollout", rolled - start), ("advantages", scored - rolled)]
        report(order, start, tokens=tokens, phases=[*phases, ("update", clock(order) - scored)])
