//! The programs, from their start to their end.

use serde_json::json;

use super::{FEW_ROUNDS, LONG, ROUNDS, SHORT, World};
use crate::measure::{finish, printed};
use crate::support::{AcpClient, Project};

const READING: &[&str] = &[
    "agentp --getLast 1",
    "agentp sessions",
    "agentp sessions --all",
    "agentp pending",
    "agentp delegations",
    "agentp runner status",
    "agentp runner list",
    "agentp runner logs",
    "agentp doctor",
    "agentp doctor clean",
    "ocmux",
    "ocmux list",
    "ocmux status",
    "ocmux env",
    "ocmux tmux-conf",
    "opencode-launch --prune-merged",
];

impl World<'_> {
    /// The row is named after the command, without its operands. Gives what it printed.
    pub(super) fn command(&self, project: &Project, command: &str, operands: &[&str]) -> String {
        let words: Vec<_> = command.split(' ').chain(operands.iter().copied()).collect();
        self.sample(command, || printed(self.bridge.run(project, words[0], &words[1..]), ""))
    }
}

pub fn reading(world: &World) {
    let app = world.owned(LONG).0;
    let api = app.api();
    world.time("(OpenCode lists the project's sessions)", || {
        let path = format!("/api/session?parentID=null&limit=9999&directory={}", app.directory());
        api.get(api.pick("/session?roots=true&limit=9999", &path))
    });
    for command in READING {
        (0..ROUNDS).for_each(|_| drop(world.command(app, command, &[])));
    }
    for _ in 0..FEW_ROUNDS {
        let mut editor = world.sample("agentp acp", || AcpClient::start(app, json!({})));
        let session = json!({"cwd": app.path, "mcpServers": [], "sessionId": world.long_session});
        world.sample("agentp acp: list", || editor.call("session/list", json!({"cwd": app.path})));
        world.sample("agentp acp: load the long session", || editor.call("session/load", session));
        editor.finish();
    }
}

pub fn changing(world: &World) {
    let (app, sandbox) = (world.owned(SHORT).0, world.bridge.sandbox);
    let (spare, prefix) = (sandbox.new_project(), sandbox.folder("prefix"));
    for _ in 0..ROUNDS {
        let launched = world.command(app, "opencode-launch", &["hi"]);
        let session = launched.split_whitespace().nth(2).unwrap();
        app.agentp(&["wait", session]).text();
        world.command(app, "agentp wait", &[session]);
        world.command(app, "agentp runner mode", &[session, "remote"]);
        world.command(app, "agentp kill", &[session]);
        for command in ["ocmux serve", "ocmux resurrect", "ocmux kill"] {
            world.command(&spare, command, &[]);
        }
        let add = app.ocmux(&["add", "box", &sandbox.default_url(), "--dir", spare.directory()]);
        world.sample("ocmux add", || finish(add, &sandbox.password, ""));
        world.command(app, "ocmux remove", &["box"]);
        for command in ["agentp install", "agentp uninstall"] {
            world.command(app, command, &["--prefix", prefix.directory()]);
        }
        // Not where the running server would load it.
        for verb in ["install", "uninstall"] {
            let run = app.agentp(&["plugin", verb]).env("XDG_CONFIG_HOME", &prefix.path);
            world.sample(&format!("agentp plugin {verb}"), || finish(run, "", ""));
        }
    }
}

/// It signs the browser out.
pub fn restarting(world: &World) {
    let ((app, chat), bridge) = (world.owned(SHORT), world.bridge);
    for _ in 0..FEW_ROUNDS {
        let code = world.command(app, "tgagentp pair", &[]);
        let code = code.split_once("?start=").unwrap().1.split_whitespace().next().unwrap();
        world.sample("/start CODE", || bridge.chat(99).ask(&format!("/start {code}"), "Paired"));
        world.command(app, "tgagentp unpair", &["99"]);
        let secure = bridge.run(app, "agentp", &["web"]).env("AGENTP_WEB_URL", "https://agentp.test");
        world.sample("agentp web", || finish(secure, "", "#code="));
        world.ask(chat, "/app", "", "Your agents");
        world.command(app, "agentp web logout", &[]);
        world.command(app, "agentp web off", &[]);
    }
    world.command(app, "agentp runner stop", &[]);
    // Telegram holds a repeated poll for three seconds, unless it has something to give.
    chat.say("/comment");
    world.command(app, "agentp runner start", &[]);
    bridge.start(&["--dev"]);
    world.ask(chat, "/shutdown", "", "👋");
    bridge.take_process().success();
    world.sample("tgagentp, until it has answered", || (bridge.spawn(&[]), chat.settle()));
}
