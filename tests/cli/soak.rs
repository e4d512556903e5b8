//! A short run of `make soak`.

#[path = "../soak/ledger.rs"]
mod ledger;
#[path = "../soak/run.rs"]
mod run;

use crate::support::{Generation, on_both};

on_both!(faults_lose_repeat_and_misroute_nothing);

fn faults_lose_repeat_and_misroute_nothing(generation: Generation) {
    let report = run::run(generation, &run::Plan { seed: 1, prompts: 24, projects: 2, has_silences: false });
    assert!(report.is_sound(), "{report}");
}
