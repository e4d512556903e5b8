//! Peak memory of one call, and installed size.

use std::fs;
use std::path::Path;

use crate::measure::{node_tool, peak_memory, row_beside, start};
use crate::support::{Generation, Run, Sandbox, binary};

pub fn run() {
    let sandbox = Sandbox::new(Generation::One);
    let app = sandbox.project("app");
    let url = app.start_by_hand(sandbox.default_port).url;
    let [ours, node] = ["agentp", &node_tool("agentp")].map(|program| peak_of(app.run(program, &[&url])));
    row_beside("peak memory of agentp URL", ours, "MB", "Node", node);
    let size = |path: &Path| fs::metadata(path).unwrap().len() as f64 / 1e6;
    let runtime = app.run("node", &["-p", "process.execPath"]).text();
    row_beside("installed size", size(&binary()), "MB", "Node's runtime", size(runtime.trim_end().as_ref()));
}

/// The last reading before the program ends.
fn peak_of(call: Run) -> f64 {
    let mut child = start(call, "hi");
    let peak = std::iter::from_fn(|| peak_memory(child.id())).last();
    assert!(child.wait().unwrap().success());
    peak.expect("measuring memory needs Linux")
}
