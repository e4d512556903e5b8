//! The time that a launch adds to its bare requests, and many launches at once.

use crate::measure::{finish, in_turns, row, start, timed, warm};
use crate::support::model::{Gate, say};
use crate::support::{Generation, Sandbox};

const CROWD: usize = 20;

pub fn run() {
    for generation in [Generation::One, Generation::Two] {
        let sandbox = Sandbox::new(generation);
        let app = sandbox.project("app");
        warm(&app);
        // The turns are held, so that no job pays for the end of the one before it.
        let (api, gate) = (app.api(), Gate::default());
        let prompt = app.script([gate.hold().and(say("Done."))]).prompt;
        let bare = || {
            let mut events = api.events();
            let session = api.create_session("Bare");
            api.prompt(&session, &prompt);
            let begun = api.pick(r#""role":"assistant""#, "inbox.delivered");
            assert!(events.any(|it| it.contains(begun) && it.contains(&session)));
        };
        let launch = || app.run("opencode-launch", &[&prompt]);
        let [bare, ours] = in_turns(20, [&bare, &|| finish(launch(), "", "Session launched")]);
        row(&format!("OpenCode {}: bare requests, until the turn has begun", generation as u8), bare.median(), "ms");
        row("  added by opencode-launch", ours.over(&bare), "ms");

        let crowd_gate = Gate::default();
        let prompt = app.script([crowd_gate.hold().and(say("Done."))]).prompt;
        let (time, started) = timed(|| {
            let crowd: Vec<_> = (0..CROWD).map(|_| start(app.run("opencode-launch", &[&prompt]), "")).collect();
            crowd.into_iter().map(|it| it.wait_with_output().unwrap()).filter(|it| it.status.success()).count()
        });
        assert_eq!(started, CROWD);
        crowd_gate.await_arrivals(CROWD);
        row(&format!("  {CROWD} launches at once, all of which reached the model"), time, "ms");
    }
}
