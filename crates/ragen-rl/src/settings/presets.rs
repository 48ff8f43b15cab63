//! The settings that are built in.

macro_rules! presets {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../presets/", $name, ".toml")))),*] };
}

/// The built-in settings, as names and TOML texts. Each text opens with a line that describes it.
pub const PRESETS: &[(&str, &str)] = presets![
    "bandit",
    "bandit-rev",
    "bandit-transfer",
    "bandit-transfer-rev",
    "sokoban-tiny",
    "sokoban-small",
    "sokoban-smollm2",
    "sokoban-vanilla",
    "sokoban-vanilla-grpo",
    "sokoban-starpo-s",
    "sokoban-transfer",
    "sokoban-coordinates",
    "frozenlake-tiny",
    "frozenlake-smollm2",
    "frozenlake",
    "cube-tiny",
    "game2048-tiny",
    "webshop",
    "countdown",
    "sudoku",
    "math",
];
