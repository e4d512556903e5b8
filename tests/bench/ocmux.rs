//! Switching to a running project, and starting one.

use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::Value;

use crate::measure::{finish, in_turns, node_tool, row, row_beside, start, timed, warm};
use crate::support::{Generation, Project, Sandbox};

const URL: &str = "http://127.0.0.1:";

pub fn run() {
    let sandbox = Sandbox::new(Generation::One);
    let app = sandbox.project("app");
    warm(&app);
    let switch = |program: &str| finish(app.run(program, &[]), "", URL);
    let [ours, node] = in_turns(30, [&|| switch("ocmux"), &|| switch(&node_tool("ocmux"))]);
    row_beside("OpenCode 1: switch", ours.median(), "ms", "Node", node.median());
    let status = || in_turns(30, [&|| finish(app.ocmux(&["status"]), "", "")])[0].median();
    row("  status, without the runner", status(), "ms");
    app.agentp(&["runner", "start"]).text();
    row("  status, with the runner", status(), "ms");
    app.agentp(&["runner", "stop"]).success();
    app.ocmux(&["kill"]).success();
    serve(&app);
    row("  serve by Node, once", timed(|| finish(app.run(&node_tool("ocmux"), &["serve"]), "", URL)).0, "ms");
    let hint: Value = serde_json::from_str(&app.read(".ocmux.json")).unwrap();
    fs::remove_file(hint["logfile"].as_str().unwrap()).unwrap();
    drop(sandbox);

    let sandbox = Sandbox::new(Generation::Two);
    let app = sandbox.project("app");
    warm(&app);
    row("OpenCode 2: switch", in_turns(30, [&|| finish(app.ocmux(&[]), "", URL)])[0].median(), "ms");
    app.ocmux(&["kill"]).success();
    row("  serve on the running service, once", timed(|| finish(app.ocmux(&["serve"]), "", URL)).0, "ms");
}

/// Each start is stopped again outside the timed part.
fn serve(app: &Project) {
    let round = |_| {
        let (own, mut server) = timed(|| {
            let mut server = start(app.run("opencode", &["serve"]), "");
            let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
            let url = lines.find_map(|it| Some(it.split_once("listening on ")?.1.to_string())).unwrap();
            crate::support::Api::new(app, &url, &app.sandbox.password).get("/global/health");
            server
        });
        server.kill().and_then(|()| server.wait()).unwrap();
        let (ours, ()) = timed(|| finish(app.ocmux(&["serve"]), "", URL));
        app.ocmux(&["kill"]).success();
        (own, ours - own)
    };
    let mut rounds: Vec<_> = (0..7).map(round).collect();
    rounds.sort_by(|a, b| a.1.total_cmp(&b.1));
    row(&format!("  added by serve to the server's own start ({:.0} ms)", rounds[3].0), rounds[3].1, "ms");
}
