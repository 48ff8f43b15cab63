//! The built-in environments by name.

use serde::de::{Deserializer, Error as _};
use serde::{Deserialize, Serialize};

use crate::bandit::{Bandit, BanditSettings};
use crate::countdown::{Countdown, CountdownSettings};
use crate::cube::{Cube, CubeSettings};
use crate::frozenlake::{FrozenLake, FrozenLakeSettings};
use crate::game2048::{Game2048, Game2048Settings};
use crate::questions::search::{Search, SearchSettings};
use crate::sokoban::{Sokoban, SokobanSettings};
use crate::sudoku::{Sudoku, SudokuSettings};
use crate::webshop::{WebShop, WebShopSettings};
use crate::{Error, Task, agent, openenv, questions};

/// A built-in environment and its settings: one table, whose `kind` key picks the variant.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "a run holds only a few")]
pub enum Spec {
    /// Choose between a safe arm and a risky one, knowing only their names.
    Bandit(BanditSettings),
    /// Push boxes onto targets.
    Sokoban(SokobanSettings),
    /// Cross slippery ice to a goal, without falling into a hole.
    FrozenLake(FrozenLakeSettings),
    /// Search a shop, and buy what an instruction asks for.
    WebShop(WebShopSettings),
    /// Combine numbers into a target by arithmetic.
    Countdown(CountdownSettings),
    /// Fill a grid so that no row, column or block repeats a digit.
    Sudoku(SudokuSettings),
    /// Slide and merge tiles.
    Game2048(Game2048Settings),
    /// Solve a scrambled 2 × 2 Rubik's cube.
    Cube(CubeSettings),
    /// Answer questions by searching your corpus.
    Search(SearchSettings),
    /// Answer maths questions, with retries.
    Math(questions::Settings),
    /// Answer the prompts of your own file, scored by a match or by your command.
    Questions(questions::Settings),
    /// Play on an OpenEnv server.
    Openenv(openenv::Settings),
    /// Train [your own agent](gateway.md), which calls the policy through an OpenAI-compatible
    /// gateway.
    Agent(agent::Settings),
}

impl Spec {
    /// The values that `kind` may take.
    pub const KINDS: &[&str] = &[
        "bandit",
        "sokoban",
        "frozenlake",
        "webshop",
        "countdown",
        "sudoku",
        "game2048",
        "cube",
        "search",
        "math",
        "questions",
        "openenv",
        "agent",
    ];

    /// The keys, in any kind's table, whose values are paths.
    #[doc(hidden)]
    pub const PATH_KEYS: &[&str] =
        &["levels", "validation_levels", "data", "validation_data", "goals", "corpus"];

    /// Checks the settings and reads any files that they name.
    pub fn build(&self) -> Result<Box<dyn Task>, Error> {
        Ok(match self {
            Self::Bandit(settings) => Box::new(Bandit::new(settings)?),
            Self::Sokoban(settings) => Box::new(Sokoban::new(settings)?),
            Self::FrozenLake(settings) => Box::new(FrozenLake::new(settings)?),
            Self::WebShop(settings) => Box::new(WebShop::new(settings)?),
            Self::Countdown(settings) => Box::new(Countdown::new(settings)?),
            Self::Sudoku(settings) => Box::new(Sudoku::new(settings)?),
            Self::Game2048(settings) => Box::new(Game2048::new(settings)?),
            Self::Cube(settings) => Box::new(Cube::new(settings)?),
            Self::Search(settings) => Box::new(Search::new(settings)?),
            Self::Math(settings) => questions::build_math(settings)?,
            Self::Questions(settings) => questions::build(settings)?,
            Self::Openenv(settings) => openenv::build(settings)?,
            Self::Agent(settings) => agent::build(settings)?,
        })
    }
}

// By hand, since the derived form cannot say which key holds a value of the wrong type.
impl<'de> Deserialize<'de> for Spec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut table = toml::Table::deserialize(deserializer)?;
        let kind = table.remove("kind").ok_or_else(|| D::Error::missing_field("kind"))?;
        let spec = match kind.as_str() {
            Some("bandit") => table.try_into().map(Self::Bandit),
            Some("sokoban") => table.try_into().map(Self::Sokoban),
            Some("frozenlake") => table.try_into().map(Self::FrozenLake),
            Some("webshop") => table.try_into().map(Self::WebShop),
            Some("countdown") => table.try_into().map(Self::Countdown),
            Some("sudoku") => table.try_into().map(Self::Sudoku),
            Some("game2048") => table.try_into().map(Self::Game2048),
            Some("cube") => table.try_into().map(Self::Cube),
            Some("search") => table.try_into().map(Self::Search),
            Some("math") => table.try_into().map(Self::Math),
            Some("questions") => table.try_into().map(Self::Questions),
            Some("openenv") => table.try_into().map(Self::Openenv),
            Some("agent") => table.try_into().map(Self::Agent),
            Some(other) => return Err(D::Error::unknown_variant(other, Self::KINDS)),
            None => return Err(D::Error::unknown_variant(&kind.to_string(), Self::KINDS)),
        };
        spec.map_err(|error| D::Error::custom(error.to_string().trim().replace('\n', " ")))
    }
}
