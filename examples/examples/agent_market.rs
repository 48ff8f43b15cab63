//! A market for trained agents, with no download. `ragen` trains a base model and three sellers'
//! adapters on Sokoban, and `fedmark` pays each for the success that it adds on held-out levels. A
//! copier and a saboteur take part too. Everything is written to the folder named on the command
//! line, or to `runs/agent-market`.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use fedmark::Market;
use fedmark::ledger::{Evidence, SecretKey, verify};
use lm::Lora;
use ragen_rl::{Device, Job, Settings};

/// Each honest seller's name and steps of training.
const SELLERS: [(&str, usize); 3] = [("novice", 100), ("steady", 200), ("expert", 300)];
const LORA: [&str; 3] = ["lora.rank=8", "lora.alpha=16", "optimiser.learning_rate=5e-3"];

/// The agent plays by the rules that `sokoban-tiny` trains it on.
const MARKET: &str = r#"budget = "1000.00"
artifacts = "artifacts.csv"

[pipeline]
reader = "base"

[pipeline.agent]
env = { kind = "sokoban", distinct_validation = true }
episodes = 512
turns = 10
actions_per_turn = 1
actions_per_episode = 10
prompt = { style = "bare", system = "", think = false, constrained = true, context = "single_turn" }
"#;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).map_or("runs/agent-market".into(), PathBuf::from);
    if folder.exists() {
        return Err(format!("{} exists; name a new folder", folder.display()).into());
    }
    train(&folder, "base", 150, &[])?;
    for (seed, (name, steps)) in (2..).zip(SELLERS) {
        let (base, seed) =
            (format!("model={}", folder.join("base").display()), format!("seed={seed}"));
        train(&folder, name, steps, &[&[&*base, &*seed], &LORA[..]].concat())?;
    }
    // One passes off a rival's adapter, slightly rescaled. The other undoes a rival's training.
    let rival = |name| Lora::read(&folder.join(name));
    Lora::merge(&[(1.05, &rival("expert")?)])?.write(&folder.join("copier"))?;
    Lora::merge(&[(-1.0, &rival("steady")?)])?.write(&folder.join("saboteur"))?;

    let names = SELLERS.map(|(name, _)| name).into_iter().chain(["copier", "saboteur"]);
    let rows: String = names.map(|name| format!("{name},adapter,{name},20.00\n")).collect();
    fs::write(folder.join("artifacts.csv"), format!("client,type,path,cost\n{rows}"))?;
    fs::write(folder.join("market.toml"), MARKET)?;
    settle(&folder)
}

/// Trains in `folder/runs/name`, and exports the model or the adapter to `folder/name`.
fn train(
    folder: &Path,
    name: &str,
    steps: usize,
    overrides: &[&str],
) -> Result<(), Box<dyn Error>> {
    eprintln!("training {name} for {steps} steps");
    let steps = format!("steps={steps}");
    let settings = Settings::load(
        "sokoban-tiny",
        &[&[&*steps, "validation.episodes=128"], overrides].concat(),
    )?;
    let (job, run) = (Job::new(Device::cpu()), folder.join("runs").join(name));
    ragen_rl::train(&job, &settings, &run, false)?;
    Ok(ragen_rl::export(&job, &run, None, &folder.join(name))?)
}

fn settle(folder: &Path) -> Result<(), Box<dyn Error>> {
    let (market, key, round) =
        (Market::open(folder, &[])?, SecretKey::generate(), folder.join("round"));
    let settlement = market.play(&round, 1, Some(&key))?.settlement;
    println!("seller      value  payment");
    for client in &settlement.clients {
        let flags: String = client.flags.iter().map(|flag| format!(", flagged {flag}")).collect();
        println!(
            "{:9} {:7.4} {:>8}  {}{flags}",
            client.id, client.value, client.payment, client.outcome
        );
    }
    let (utility, test) = settlement.utility.zip(settlement.test).ok_or("no agent played")?;
    let [none, paid, unseen] =
        [utility.none.quality, utility.selected.quality, test.selected].map(|it| 100.0 * it);
    println!(
        "Solved: {none:.1}% with no seller, {paid:.1}% with those paid ({unseen:.1}% of levels that set no price)."
    );

    let mut evidence = Evidence::default();
    (evidence.key, evidence.market) = (Some(key.public()), Some(&market));
    let found = verify(&round, &evidence)?;
    if !found.ok || !found.rounds[0].replayed {
        return Err(format!("the ledger does not verify: {:?}", found.faults).into());
    }
    println!("The ledger in {} verifies, and a replay gives the same values.", round.display());
    Ok(())
}
