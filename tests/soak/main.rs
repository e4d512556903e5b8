//! `make soak`: a seeded run of faults on each generation. `tests/README.md` has the method.

#[path = "../support/mod.rs"]
mod support;

mod ledger;
mod run;

use std::process::ExitCode;

use self::run::Plan;
use self::support::Generation;

fn main() -> ExitCode {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().expect("a number"));
    let plan =
        Plan { seed: number("SEED", 1) as u64, prompts: number("PROMPTS", 500), projects: 5, has_silences: true };
    let mut is_sound = true;
    for generation in [Generation::One, Generation::Two] {
        if std::env::var("GENERATION").is_ok_and(|it| it != (generation as u8).to_string()) {
            continue;
        }
        let report = run::run(generation, &plan);
        println!("\nOpenCode {}, seed {}\n{report}", generation as u8, plan.seed);
        is_sound &= report.is_sound();
    }
    if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
