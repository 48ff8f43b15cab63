"""The manual: its worked examples, run with the installed wheel, and its links."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
# fedmark's own tests run the last two, with a service and a mock model.
NOT_RUN_HERE = {"install.md", "rounds.md", "royalties.md"}
GUIDES = [page for page in PAGES if page.parent.name in {"start", "how-to"}]
GUIDES = [page for page in GUIDES if page.name not in NOT_RUN_HERE]
BLOCK = re.compile(
    r"(?:[Ss]ave\s+this\s+as\s+`([^`]+)`:\s+)?^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE
)

# `cargo run` runs the wheel's program. Any other use of cargo must be a line of .ci/run.
SHELL = f"""
cargo() {{
    if [ "$1" = run ]; then "$4" "${{@:6}}"; else grep -qx " *cargo $*" {shlex.quote(str(ROOT))}/.ci/run; fi
}}
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
"""


def follow(page, folder):
    """Does what the page says, and checks the output that it shows."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    script, shown = [], []
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            script.append(f"mkdir -p $(dirname {name}); printf %s {shlex.quote(text)} > {name}")
        elif language == "text":
            shown += re.split(r"[…\n]", text)
        else:
            script.append({"sh": text, "python": f"python -c {shlex.quote(text)}"}[language])
    assert script
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", "\n".join([SHELL, *script])],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    # A model's scores and replies depend on the processor.
    varies = re.compile(r"episodes|±|assistant\"")
    assert [line for line in shown if line not in done.stdout and not varies.search(line)] == []


@pytest.mark.parametrize("page", [*GUIDES, ROOT / "docs/libraries/python.md"], ids=lambda p: p.name)
def test_a_guide_can_be_followed(page, tmp_path):
    follow(page, tmp_path)


def test_the_readme_can_be_followed_and_both_its_models_learn(tmp_path):
    follow(ROOT / "README.md", tmp_path)

    def result(run, env):
        last = (tmp_path / "runs" / run / "metrics.jsonl").read_text().splitlines()[-1]
        return json.loads(last)["validation"][env]

    sokoban, lake = result("sokoban-tiny", "sokoban"), result("frozenlake-smollm2", "frozenlake")
    assert sokoban["success"] >= 0.55 and sokoban["random"] < 0.2
    assert lake["success"] >= lake["before"] + 0.2


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_no_link_is_broken():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_book_links_only_within_itself_and_the_files_that_it_names_exist():
    book = ROOT / "docs"
    for page in book.glob("**/*.md"):
        assert [target for target, _ in links(page) if not target.is_relative_to(book)] == [], page
        named = re.findall(r"`((?:benchmarks|crates|examples|vendor)/[\w./-]+)`", prose(page))
        assert [name for name in named if not (ROOT / name).exists()] == [], page


def test_the_summary_lists_every_page():
    summary = ROOT / "docs/SUMMARY.md"
    assert {target for target, _ in links(summary)} == set(ROOT.glob("docs/**/*.md")) - {summary}
