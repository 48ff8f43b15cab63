use std::path::PathBuf;

use files::Settings;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    model: String,
    task: Task,
    parts: Vec<Task>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Task {
    top_k: usize,
    queries: PathBuf,
}

fn parse(text: &str, arguments: &[&str]) -> files::Result<Config> {
    let mut settings = Settings::from_toml("a.toml", text)?;
    arguments.iter().try_for_each(|argument| settings.set(argument))?;
    settings.parse()
}

#[test]
fn arguments_override_the_file() {
    let arguments = ["task.top_k=3", "model=org/name=1", "parts.0.top_k = 9", "task.top_k=4"];
    let config = parse("task.top_k = 5\n[[parts]]\n", &arguments).unwrap();
    assert_eq!((config.task.top_k, config.parts[0].top_k), (4, 9));
    assert_eq!(config.model, "org/name=1");
}

#[test]
fn errors_name_the_line_or_the_argument() {
    let cases: [(&str, &[&str], &str); 8] = [
        (
            "\n[task]\ntopk = 1",
            &[],
            "a.toml, line 3: unknown key `task.topk`; did you mean `top_k`?",
        ),
        ("[[parts]]\n[[parts]]\ntop_k = 'x'", &[], "a.toml, line 3: `parts.1.top_k`: invalid type"),
        ("\nmodel = ", &[], "a.toml, line 2: this is not valid TOML"),
        (
            "",
            &["task.querys=a"],
            "argument `task.querys=a`: unknown key `task.querys`; did you mean `queries`?",
        ),
        (
            "",
            &["tusk.top_k=1"],
            "argument `tusk.top_k=1`: unknown key `tusk`; did you mean `task`?",
        ),
        ("task.top_k = 1", &["task.top_k=-1"], "argument `task.top_k=-1`: `task.top_k`: invalid"),
        ("model = 'a'", &["model.size=1"], "argument `model.size=1`: `model` has no part `size`"),
        ("", &["steps"], "argument `steps`: write a setting as key=value"),
    ];
    for (text, arguments, expected) in cases {
        let message = parse(text, arguments).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_path_is_relative_to_where_it_was_written() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.toml");
    let text = "model = 'org/name'\nparts = [{ queries = 'a' }, { queries = 'b' }]";
    std::fs::write(&file, text).unwrap();
    let load = || {
        let mut settings = Settings::from_file(&file).unwrap();
        settings.set("parts.1.queries=c").unwrap();
        settings.resolve_paths(&["parts.*.queries", "task.queries"]);
        settings.resolve_if_exists(&["model"]);
        settings.parse::<Config>().unwrap()
    };

    let config = load();
    assert_eq!(config.parts[0].queries, folder.path().join("a"));
    assert_eq!(config.parts[1].queries, std::env::current_dir().unwrap().join("c"));
    assert_eq!(config.model, "org/name");
    std::fs::create_dir_all(folder.path().join("org/name")).unwrap();
    assert_eq!(PathBuf::from(load().model), folder.path().join("org/name"));
}
