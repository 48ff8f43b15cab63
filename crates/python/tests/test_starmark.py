"""The installed package, as its users meet it."""

import asyncio
import json
import os
import runpy
import signal
import socket
import threading
import time
import urllib.request
from decimal import Decimal
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import starmark

EXAMPLES = Path(__file__).parents[3] / "examples/python"
VOTES = {"France": 4, "Germany": 4, "Italy": 4, "Belgium": 2, "Netherlands": 2, "$Luxembourg_$": 1}
QUICK = {"steps": 2, "validation.episodes": 8}

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def carries(members):
    return sum(VOTES[name] for name in members) >= 12


def volume(members):
    return np.sqrt(sum(members))


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def test_a_small_game_is_exact_and_comes_as_arrays_a_table_and_a_plot():
    result = starmark.value(carries, VOTES)
    assert (result.method, result.calls) == ("exact", 64)
    np.testing.assert_allclose(result.values * 60, [14, 14, 14, 9, 9, 0], atol=1e-9)
    assert result.to_pandas().loc["Belgium", "upper"] == pytest.approx(0.15)
    axes = result.plot()
    axes.figure.savefig("plot.png")
    assert [label.get_text() for label in axes.get_yticklabels()] == result.ranking()
    assert result.ranking()[-1] == "$Luxembourg_$" and "Belgium" in repr(result)


def test_batches_give_the_same_values_and_no_set_is_asked_for_twice():
    batches = []

    def many(sets):
        batches.append(sets)
        return np.array([volume(members) for members in sets])

    result = starmark.value(many, 40, calls=500, batch=64)
    asked = [tuple(members) for batch in batches for members in batch]
    assert max(map(len, batches)) == 64 and len(set(asked)) == len(asked) == result.calls <= 500
    assert np.array_equal(result.values, starmark.value(volume, 40, calls=500).values)
    assert result.values.sum() == pytest.approx(result.full - result.empty)


@pytest.mark.parametrize("error", [KeyError("mine"), StopIteration(), KeyboardInterrupt()])
def test_an_exception_comes_back_as_it_was_and_a_cache_keeps_the_work(error):
    cache, asked = {}, []

    def failing(members):
        if len(asked) == 70 and "raised" not in error.__dict__:
            error.raised = True
            raise error
        asked.append(members)
        return volume(members)

    with pytest.raises(type(error)) as caught:
        starmark.value(failing, 20, calls=200, cache=cache)
    assert caught.value is error and len(cache) == 70
    assert starmark.value(failing, 20, calls=200, cache=cache).calls == len(asked)


def test_ctrl_c_ends_a_valuation_whose_function_runs_no_python():
    threading.Timer(0.2, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        starmark.value(len, 1000, calls=1_000_000)


@pytest.mark.parametrize(
    ("fn", "players", "options", "cause"),
    [
        (lambda _: float("nan"), 3, {}, "gave nan for"),
        (lambda _: None, 3, {}, "`empty_value`"),
        (lambda _: [1.0], 3, {"batch": 4}, "a utility for each"),
        (len, ["a", "a"], {}, "a label twice"),
        (len, 0, {}, "`players`"),
        (len, 30, {"calls": 5}, "raise `calls`"),
        (len, 3, {"calls": -1}, "negative"),
        (len, 3, {"method": "best"}, "choose one of"),
    ],
)
def test_bad_input_names_its_cause(fn, players, options, cause):
    with pytest.raises(ValueError, match=cause):
        starmark.value(fn, players, **options)


def test_the_sources_with_shuffled_labels_rank_last():
    result = runpy.run_path(str(EXAMPLES / "sources.py"))["result"]
    assert sorted(result.ranking()[-3:]) == [0, 1, 2]


def test_a_market_runs_verifies_and_shows_a_changed_payment():
    settings = {"budget": Decimal("99.99"), "payment": {"mode": "royalty"}}
    settings["risk"] = {"originals": ["harbour-office"]}
    assert starmark.plan_market("sample", settings)["sellers"] == 6
    result = starmark.run_market("sample", Path("l"), settings)
    assert result.new and result.paid == result.to_pandas().payment.sum() == Decimal("99.99")
    found = starmark.verify("l", key="l/operator.pub", market="sample", settings=settings)
    assert found and found.data["rounds"][0]["replayed"]

    payments = Path("l/payments.csv")
    payments.write_text(payments.read_text().replace(str(result.payments["bakery"]), "77.00"))
    assert not starmark.verify("l") and "`bakery`" in starmark.verify("l").faults[0]
    with pytest.raises(ValueError, match="budget"):
        starmark.run_market("sample", "m", {"budgte": 1})


def test_own_parts_settle_a_market_on_the_callers_thread_and_replay():
    Path("a.csv").write_text("client,path,cost\na,a.txt,0\nb,b.txt,0\nc,c.txt,0\n")
    for name, text in {"a": "One Two Three", "b": "Four", "c": "Call 555-0100"}.items():
        Path(f"{name}.txt").write_text(text)
    Path("q.csv").write_text("query,answer\nAny?,Four\n")
    Path("market.toml").write_text("budget = 8\nartifacts = 'a.csv'\ntask.queries = 'q.csv'\n")
    threads = set()

    def words(coalition):
        threads.add(threading.current_thread())
        ((query, found, answers, evidence, weight, _),) = coalition.retrieved
        assert (query, answers, evidence, weight) == ("Any?", ["Four"], [], 1)
        assert found == coalition.passages[::-1] and len(found) == len(
            set(coalition.sellers) - {"c"}
        )
        return sum(len(text.split()) for text in found)

    own = {
        "utility": words,
        "retriever": lambda query, passages: np.arange(len(passages))[::-1],
        "detector": lambda text: "a telephone number" if "555" in text else None,
    }
    assert starmark.plan_market("market.toml", **own)["calls"] > 0 and not threads
    result = starmark.run_market("market.toml", "l", **own)
    assert result.payments == {"a": 6, "b": 2, "c": 0} and threads == {threading.main_thread()}
    assert result.data["clients"][2]["withholdings"][0]["reason"] == "a telephone number"
    assert starmark.verify("l", market="market.toml", **own).data["rounds"][0]["replayed"]
    partial = starmark.verify("l", market="market.toml", utility=words)
    assert "utility, retriever, detector" in partial.faults[0]


@pytest.mark.parametrize("part", ["utility", "retriever", "detector"])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_in_an_own_part_comes_back_and_nothing_is_paid(part, error):
    def fail(*_):
        raise error

    with pytest.raises(error):
        starmark.run_market("sample", "l", **{part: fail})
    assert not Path("l/payments.csv").exists()


def test_ctrl_c_ends_a_market_before_anything_is_paid():
    Path("slow.py").write_text(
        "import json, os, signal, sys, time\n"
        "for line in sys.stdin:\n"
        f"    os.kill({os.getpid()}, signal.SIGINT)\n"
        "    time.sleep(0.5)\n"
        "    print(json.dumps({'utilities': [len(it) for it in json.loads(line)['coalitions']]}))\n"
    )
    rows = "".join(f"[[artifacts]]\nclient = '{name}'\ncost = 0\n" for name in "abc")
    Path("market.toml").write_text(f"budget = 9\ntask.command = 'python3 slow.py'\n{rows}")
    with pytest.raises(KeyboardInterrupt):
        starmark.run_market("market.toml", "l")
    assert not Path("l/payments.csv").exists()


def test_the_corridor_is_learned():
    result = runpy.run_path(str(EXAMPLES / "corridor.py"))["result"]
    assert result.success > 0.95 and result.before < 0.7 and result.random < 0.7
    assert result.reward > 0.9
    assert len(result.metrics()) >= 100 and (result.out / "report.html").exists()


def test_a_reward_function_is_learned_and_validated_on_prompts_never_trained_on():
    rows = [{"prompt": f"{n:03}", "answer": ["even", "odd"][n % 2]} for n in range(1000)]
    env = starmark.questions(rows, lambda row, it: it == row["answer"], actions=["even", "odd"])
    trained = {env().reset(2**31 + n) for n in range(1000)}
    assert trained.isdisjoint(env().reset(n) for n in range(1000))
    settings = {"steps": 150, "reward.scale": 1, "validation.episodes": 100}
    assert starmark.train(env, "run", settings, quiet=True).success > 0.95


def test_an_estimator_on_arrays_learns_named_rewards_over_epochs():
    rows = [{"prompt": f"{n:03}", "answer": ["even", "odd"][n % 2]} for n in range(400)]
    seen, steps = [], []

    def right(row, answer):
        seen.append(row["prompt"])
        return answer == row["answer"]

    def centred(batch):
        assert batch.rewards.shape == batch.mask.shape and (batch.log_probs[batch.mask] < 0).all()
        return batch.returns - batch.returns.mean()

    rewards = {"right": right, "odd": lambda _, answer: answer == "odd"}
    env = starmark.questions(rows, rewards, weights={"odd": 0.01}, actions=["even", "odd"])
    settings = {"epochs": 14, "reward.scale": 1, "validation.episodes": 40}
    result = starmark.train(
        env, "run", settings, quiet=True, estimator=centred, on_step=steps.append
    )
    assert result.success > 0.95 and steps == result.metrics()
    last = steps[-1]["envs"]["python"]["metrics"]
    assert steps[-1]["reward"] == pytest.approx(last["rewards/right"] + 0.01 * last["rewards/odd"])
    assert {seen.count(row["prompt"]) for row in env.split.training} <= {28, 30}
    with pytest.raises(ValueError, match="the shape"):
        starmark.train(env, "other", QUICK, estimator=lambda _: [1.0])


def test_an_environment_s_exception_or_nonsense_ends_training():
    def answering(reward):
        return starmark.questions(map(str, range(99)), reward, actions=["a", "b"])

    with pytest.raises(ZeroDivisionError):
        starmark.train(answering(lambda *_: 1 / 0), "one", QUICK)
    with pytest.raises(ValueError, match="a finite reward"):
        starmark.train(answering(lambda *_: float("nan")), "two", QUICK)
    with pytest.raises(ValueError, match="steps"):
        starmark.train(answering(lambda *_: 0), "three", {"stpes": 1})


def test_ctrl_c_leaves_a_run_that_resumes():
    log, sent = Path("run/metrics.jsonl"), threading.Lock()

    def reward(*_):
        if log.exists() and log.read_text().count("\n") >= 2 and sent.acquire(blocking=False):
            interrupt()
            time.sleep(0.2)
        return 1

    env = starmark.questions(map(str, range(99)), reward, actions=["a", "b"])
    with pytest.raises(KeyboardInterrupt):
        starmark.train(env, "run", QUICK | {"steps": 50}, quiet=True)
    assert json.loads(log.read_text().splitlines()[-1])["step"] < 50
    result = starmark.train(env, "run", QUICK | {"steps": 50}, resume=True, quiet=True)
    assert result.metrics()[-1]["step"] == 50


def test_rows_are_valued_as_enumeration_values_them_and_summed_by_owner():
    luck = np.random.default_rng(0)
    x, y = luck.integers(0, 3, (9, 2)).astype(np.float32), luck.choice(["cat", "dog"], 9)

    def share(rows):
        order = [sorted(rows, key=lambda row: ((x[row] - at) ** 2).sum())[:2] for at in x[6:]]
        return np.mean([(y[near] == label).sum() / 2 for near, label in zip(order, y[6:])])

    expected = starmark.value(share, 6).values
    assert np.allclose(starmark.value_rows(x[:6], y[:6], x[6:], y[6:], k=2).values, expected)
    owners = starmark.value_rows(x[:6], y[:6], x[6:], y[6:], k=2, owners="babbab")
    assert owners.players == ("b", "a") and np.isclose(owners.values[1], expected[[1, 4]].sum())
    assert np.allclose(
        starmark.value(share, 6, method="beta-shapley", beta=(1, 1)).values, expected
    )
    with pytest.raises(ValueError, match="give each a label"):
        starmark.value_rows(x[:6], y[:5], x[6:], y[6:])


def say(base_url, api_key, text):
    """One chat completion, which must be `odd` or `even`."""
    body = {
        "messages": [{"role": "user", "content": text}],
        "structured_outputs": {"choice": ["odd", "even"]},
    }
    headers = {"Authorization": f"Bearer {api_key}"}
    request = urllib.request.Request(
        f"{base_url}/chat/completions", json.dumps(body).encode(), headers
    )
    with urllib.request.build_opener().open(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]


def plain_agent(row, base_url, api_key):
    return say(base_url, api_key, row["prompt"]) == row["answer"]


async def async_agent(row, base_url, api_key):
    right = await asyncio.to_thread(plain_agent, row, base_url, api_key)
    return {"reward": np.float32(right), "metrics": {"right": np.bool_(right)}}


PARITY = [{"prompt": str(n), "answer": ["even", "odd"][n % 2]} for n in range(400)]
SMALL_AGENT = {"model": "scratch", "validation.episodes": 32, "rollout.group_size": 4}


def test_a_plain_and_an_async_agent_learn_alike(tmp_path, monkeypatch):
    unanswered = socket.socket()
    unanswered.bind(("127.0.0.1", 0))
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "")
    settings = SMALL_AGENT | {"steps": 40}
    plain, other = (
        starmark.train(starmark.agent(function, PARITY), tmp_path / function.__name__, settings)
        for function in [plain_agent, async_agent]
    )
    assert plain.before < 0.75 and plain.success > 0.9
    assert [step["reward"] for step in plain.metrics()] == [
        step["reward"] for step in other.metrics()
    ]
    assert other.metrics()[-1]["envs"]["python"]["metrics"]["right"] > 0.75


def test_an_agent_that_fails_loses_only_its_episode(tmp_path):
    def erratic(row, base_url, api_key):
        say(base_url, api_key, row)
        return {"raise": lambda: 1 / 0, "hang": lambda: time.sleep(600), "text": str}.get(
            row, float
        )()

    rows = ["raise", "hang", "text", "a", "b", "c", "d", "e"]
    agent = starmark.agent(erratic, rows, validation=["f"], timeout=3)
    [step] = starmark.train(agent, tmp_path, SMALL_AGENT | {"epochs": 1}).metrics()
    assert step["faults"] == {
        "agent answered nonsense": 4,
        "agent crashed": 4,
        "agent timed out": 4,
    }
