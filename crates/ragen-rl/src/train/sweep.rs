//! A grid of settings over seeds, as a folder of ordinary runs with one report.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::run::continuity::data_hashes;
use crate::run::folder::{REPORT, Run};
use crate::run::page;
use crate::settings::{Schedule, leaves, resolve_paths};
use crate::{Error, Job, PRESETS, Purpose, Settings, Validations, train};

const MOST_RUNS: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    /// A preset or a settings file.
    base: String,
    #[serde(default = "three_seeds")]
    seeds: Vec<u64>,
    /// Settings for every run.
    #[serde(default)]
    set: Table,
    /// Named alternatives, each a table of settings.
    #[serde(default)]
    arms: BTreeMap<String, Table>,
    /// Settings with a list of values each; every arm meets every combination.
    #[serde(default)]
    grid: Table,
}

fn three_seeds() -> Vec<u64> {
    vec![1, 2, 3]
}

/// One run of a sweep.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SweepRun {
    /// Its arm and its values from the grid.
    pub cell: String,
    /// Its seed.
    pub seed: u64,
    /// The final policy's results.
    pub validation: Validations,
    /// The step at which the monitor stopped it, if it did.
    pub collapsed_at: Option<usize>,
    /// The first step at which validation was clearly under half of its best so far.
    pub fell_at: Option<u64>,
    /// The step of the monitor's first warning.
    pub first_warning: Option<u64>,
}

/// Trains every run of the sweep in `file` under `out`, and writes `report.html` there. Runs that
/// are finished are not repeated, and one that was cut short is resumed. `overrides` apply to every
/// run, over the file's own settings.
pub fn sweep(
    job: &Job,
    file: &Path,
    overrides: &[impl AsRef<str>],
    out: &Path,
) -> Result<Vec<SweepRun>, Error> {
    let plan = Plan::read(file)?;
    // Every run's settings are checked before the first is trained.
    let (cells, mut runs, mut folders) = (plan.cells(file)?, Vec::new(), HashSet::new());
    for &seed in &plan.seeds {
        for (cell, arguments) in &cells {
            let given = overrides.iter().map(|argument| argument.as_ref().to_owned());
            let arguments: Vec<_> =
                arguments.iter().cloned().chain(given).chain([format!("seed={seed}")]).collect();
            if arguments.iter().filter(|argument| argument.starts_with("seed=")).count() > 1 {
                return Err(files::Error::at(
                    file,
                    None,
                    "`seed` cannot be set in a sweep; list them in `seeds`",
                )
                .into());
            }
            let settings = Settings::load(&plan.base, &arguments);
            let settings = settings
                .map_err(|error| files::Error::at(file, None, format!("in `{cell}`: {error}")))?;
            let folder = out.join(folder_name(cell)).join(format!("seed-{seed}"));
            if !folders.insert(folder.clone()) {
                let problem = format!(
                    "two runs would share {}; remove the repeated seed or value",
                    folder.display()
                );
                return Err(files::Error::at(file, None, problem).into());
            }
            runs.push((cell, seed, settings, folder));
        }
    }
    // A setting may serve only some arms, but one that serves none would compare equal runs.
    let idle =
        runs.iter().map(|(_, _, settings, _)| settings.clone().used_for(Purpose::Train).err());
    if let Some(error) = idle.collect::<Option<Vec<_>>>().and_then(|mut errors| errors.pop()) {
        return Err(error);
    }
    let is_begun = |folder: &Path| Run::at(folder).step(None).is_ok();
    let has_new = !runs.iter().all(|(.., folder)| is_begun(folder));
    for (_, _, settings, folder) in runs.iter().filter(|(.., folder)| is_begun(folder)) {
        check_like(job, settings, &Run::open(folder)?, has_new)?;
    }
    let (count, mut results, mut pages) = (runs.len(), Vec::new(), Vec::new());
    for (cell, seed, settings, folder) in runs {
        let name = format!("{cell}, seed {seed}");
        job.note(&format!("run {} of {count}: {name}", results.len() + 1));
        let crate::Outcome { validation, collapsed_at } = train(job, &settings, &folder, true)?;
        let page = Run::open(&folder)?.page(name, Some(cell.clone()))?;
        let (cell, fell_at, first_warning) = (cell.clone(), page.fell_at(), page.first_warning());
        results.push(SweepRun { cell, seed, validation, collapsed_at, fell_at, first_warning });
        pages.push(page);
        files::write_atomic(out.join(REPORT), page::render(&out.display().to_string(), &pages))?;
    }
    Ok(results)
}

/// A run that has begun must end as a new one with these settings would, or the arms are unlike.
fn check_like(job: &Job, settings: &Settings, run: &Run, has_new: bool) -> Result<(), Error> {
    let config = settings.for_training(job, Some(&run.config()?))?;
    let (own, fresh) = (config.leaves(), settings.for_training(job, None)?.leaves());
    let is_derived = |key: &str| key == "steps" && config.epochs > 0.0;
    if let Some((key, value)) = own
        .iter()
        .find(|(key, value)| has_new && fresh.get(*key) != Some(value) && !is_derived(key))
    {
        let problem = format!(
            "this run began with another default than new runs would get; add `{key} = {value}` \
             to the sweep's [set], or sweep into a new --out"
        );
        return Err(files::Error::at(&run.path, None, problem).into());
    }
    run.compare(&config, |both| {
        both.check_resumable(&data_hashes(&config)?)?;
        let (key, is_extended) = match config.epochs {
            0.0 => ("steps", both.stored.steps != config.steps),
            epochs => ("epochs", both.stored.epochs != epochs),
        };
        if config.optimiser.schedule != Schedule::Constant && is_extended {
            let remedy = "under a linear schedule, or a cosine, it would be unlike a run that began with those, \
                          so sweep into a new --out, or";
            return Err(both.refusal(key, &format!("{remedy} {}", both.branching())));
        }
        Ok(())
    })
}

impl Plan {
    fn read(file: &Path) -> Result<Self, Error> {
        let mut source = files::Settings::from_file(file)?;
        for (prefix, suffix) in [("set.", ""), ("arms.*.", ""), ("grid.", ".*")] {
            resolve_paths(&mut source, prefix, suffix);
        }
        let base = source.table().get("base").and_then(Value::as_str);
        if !PRESETS.iter().any(|(name, _)| Some(*name) == base) {
            source.resolve_if_exists(&["base"]);
        }
        let plan: Self = source.parse()?;
        if plan.seeds.is_empty() {
            return Err(source.error("seeds", "list at least one").into());
        }
        Ok(plan)
    }

    /// Each cell's name, and its `key=value` arguments.
    fn cells(&self, file: &Path) -> Result<Vec<(String, Vec<String>)>, Error> {
        let arguments = |table: &Table| leaves(table).into_iter().filter_map(argument);
        let arm = |name: &str, table| {
            (name.to_owned(), arguments(&self.set).chain(arguments(table)).collect())
        };
        let mut cells: Vec<(String, Vec<String>)> =
            self.arms.iter().map(|(name, table)| arm(name, table)).collect();
        cells.sort_by_cached_key(|(name, _)| counting_order(name));
        if cells.is_empty() {
            cells.push(arm(if self.grid.is_empty() { "base" } else { "" }, &self.set));
        }
        for (key, values) in leaves(&self.grid) {
            let refuse =
                |problem: String| files::Error::at(file, None, format!("`grid.{key}` {problem}"));
            let values = values.as_array().filter(|values| !values.is_empty());
            let values =
                values.ok_or_else(|| refuse("must be a list of values, such as [1, 2]".into()))?;
            if cells.len() * values.len() * self.seeds.len() > MOST_RUNS {
                return Err(
                    refuse(format!("takes the sweep past {MOST_RUNS} runs; split it")).into()
                );
            }
            let with = |(name, arguments): &(String, Vec<String>), value: &Value| {
                let shown = value.as_str().map_or_else(|| value.to_string(), Into::into);
                let name = format!("{name} {key}={shown}").trim_start().to_owned();
                (name, [&arguments[..], &[format!("{key}={value}")]].concat())
            };
            cells = cells
                .iter()
                .flat_map(|cell| values.iter().map(|value| with(cell, value)))
                .collect();
        }
        Ok(cells)
    }
}

/// A key under which `every-5` sorts before `every-10`.
fn counting_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    parts.map(|part| (part.len(), part.to_vec())).collect()
}

/// An empty table changes nothing, except that `[env.NAME]` adds that environment.
fn argument((key, value): (String, Value)) -> Option<String> {
    if !value.is_table() {
        return Some(format!("{key}={value}"));
    }
    let name = key.trim_start_matches("validation.").strip_prefix("env.")?;
    Some(format!("{key}.kind={name}"))
}

/// A cell's name as one plain path component of bounded length.
fn folder_name(cell: &str) -> String {
    let plain = cell.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.=".contains(c), "_");
    let faithful = plain == cell.replace(' ', "_")
        && plain.len() <= 120
        && plain.starts_with(char::is_alphanumeric);
    let mark = core_compute::Seed::new(0).named(cell).bits() as u32;
    if faithful { plain } else { format!("{mark:08x}-{}", &plain[..plain.len().min(120)]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shipped(name: &str) -> std::path::PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("sweeps").join(name)
    }

    #[test]
    fn every_shipped_sweep_has_valid_settings_and_three_seeds() {
        let files = Vec::from_iter(shipped("").read_dir().unwrap().map(|it| it.unwrap().path()));
        assert!(!files.is_empty());
        for file in files {
            let plan = Plan::read(&file).unwrap();
            assert!(plan.seeds.len() >= 3, "{file:?}");
            for (cell, arguments) in plan.cells(&file).unwrap() {
                let config = Settings::load(&plan.base, &arguments).unwrap().0;
                assert!(config.validation.episodes >= 1000, "{file:?}, {cell}");
            }
        }
    }

    #[test]
    fn arms_are_in_the_order_of_the_numbers_in_their_names() {
        let file = shipped("freshness.toml");
        let cells = Plan::read(&file).unwrap().cells(&file).unwrap();
        let names = Vec::from_iter(cells.iter().map(|(name, _)| name.as_str()));
        assert_eq!(names, ["every-1", "every-5", "every-10", "every-40", "reuse-5"]);
    }
}
