//! Plays a held-out Sokoban level with the solver, and checks a thought at each step.
//!
//! `cargo run --release -p starmark-examples --example sokoban [LEVEL_FILE]`

use std::process::ExitCode;

use envs::{Error, Instance, Seed, SokobanSettings, Spec};

fn main() -> ExitCode {
    let mut settings = SokobanSettings::default();
    settings.validation_levels = std::env::args_os().nth(1).map(Into::into);
    match play(&Spec::Sokoban(settings)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}

fn play(spec: &Spec) -> Result<(), Error> {
    let mut env = spec.build()?.start(Instance::Validation(0), Seed::new(1))?;
    println!("{}\n\n{}", env.instructions(), env.observation());
    while let Some(action) = env.best_action() {
        let thought = env.describe().unwrap_or_default();
        let claims = env.check(&thought).unwrap_or_default();
        println!("\n{thought} ({} claims right, {} wrong)", claims.right, claims.wrong);
        let step = env.step(&action)?;
        println!("{action}: reward {:.1}\n{}", step.reward, env.observation());
    }
    Ok(())
}
