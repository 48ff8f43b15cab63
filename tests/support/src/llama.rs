//! llama.cpp's server, with SmolLM2-135M-Instruct.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::Listening;

/// ChatML, up to the model's turn. llama.cpp learns the marks of a thought from how a template
/// shows an earlier one.
const TEMPLATE: &str = "{% for message in messages %}<|im_start|>{{ message.role }}\n\
    {% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}\
    {{ message.content }}<|im_end|>\n{% endfor %}\
    {% if add_generation_prompt %}<|im_start|>assistant\n";

static MODEL: LazyLock<PathBuf> = LazyLock::new(|| gguf("q8_0"));

/// SmolLM2-135M-Instruct for llama.cpp. It is made once, and kept in the user's cache.
pub fn gguf(precision: &str) -> PathBuf {
    let home = || env::home_dir().expect("set HOME or XDG_CACHE_HOME").join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    let file = cache.join(format!("starmark/SmolLM2-135M-Instruct-{precision}.gguf"));
    if !file.exists() {
        let python = env::var("STARMARK_PYTHON").expect("set STARMARK_PYTHON to the peers' Python");
        let here = Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut command = Command::new(python);
        command.arg("-B").arg(here.join("src/write_gguf.py")).arg(&file).arg(precision);
        let output =
            command.env("PYTHONPATH", here.join("../../benchmarks/peers")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    file
}

/// Where a server puts the model's thought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thought {
    /// In `content`, before the answer.
    Inline,
    /// In `reasoning_content`.
    Apart,
}

/// The program at `$STARMARK_LLAMA_SERVER`, on one thread, until this is dropped. It takes any
/// model's name. Its context is 1,024 tokens, unless `arguments` give `--ctx-size`.
pub struct LlamaServer(Listening);

impl LlamaServer {
    /// The model replies as it likes.
    pub fn start(arguments: &[&str]) -> Self {
        Self::with_opening("", arguments)
    }

    /// The model always gives this answer, with no thought.
    pub fn saying(answer: &str, arguments: &[&str]) -> Self {
        Self::start(&[&["--grammar", &only(answer)], arguments].concat())
    }

    /// The template opens a thought, and the model always writes this one and then this answer.
    pub fn thinking(place: Thought, thought: &str, answer: &str, arguments: &[&str]) -> Self {
        let grammar = only(&format!("{thought}</think>{answer}"));
        let format = if place == Thought::Inline { "none" } else { "deepseek" };
        let own = ["--grammar", &grammar, "--reasoning-format", format];
        Self::with_opening("<think>", &[&own, arguments].concat())
    }

    /// The API's base, which ends in `/v1`.
    pub fn url(&self) -> String {
        format!("{}/v1", self.0.url())
    }

    fn with_opening(opening: &str, arguments: &[&str]) -> Self {
        let program = env::var("STARMARK_LLAMA_SERVER");
        let mut command =
            Command::new(program.expect("set STARMARK_LLAMA_SERVER to a llama-server"));
        command.arg("--model").arg(&*MODEL);
        // The converter names no end token; this one is `<|im_end|>`.
        command.args(["--override-kv", "tokenizer.ggml.eos_token_id=int:2"]);
        command.args(["--jinja", "--chat-template", &format!("{TEMPLATE}{opening}{{% endif %}}")]);
        command.args("--threads 1 --parallel 1 --ctx-size 1024 --no-warmup --offline".split(' '));
        Self(Listening::start(command.args(arguments).args(["--host", "127.0.0.1", "--port"])))
    }
}

/// A grammar that allows only `text`. Its strings are written as JSON's are.
fn only(text: &str) -> String {
    format!("root ::= {}", serde_json::Value::from(text))
}
