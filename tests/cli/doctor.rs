//! `agentp doctor` and `agentp doctor clean`.

use std::fs;

use serde_json::{Value, json};

use crate::launch::{id_of, launcher};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Generation, Run, Sandbox, free_port, on_both, wait_until};

fn doctor(sandbox: &Sandbox) -> Run {
    sandbox.run("agentp", &["doctor", "--json"])
}

/// A line for each finding. The exit status must agree with them, and each fault must have a cure.
#[track_caller]
fn findings(run: Run) -> String {
    let output = run.output();
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let line = |it: &Value| {
        assert!(it["state"] != "fault" || it["cure"].is_string(), "{it}");
        ["state", "subject", "detail", "cure"].map(|name| it[name].as_str().unwrap_or_default()).join(" ") + "\n"
    };
    let lines: String = report["checks"].as_array().unwrap().iter().map(line).collect();
    let is_fine = !lines.lines().any(|it| it.starts_with("fault"));
    assert_eq!((output.status, &report["ok"]), (i32::from(!is_fine), &json!(is_fine)), "{lines}");
    assert!(!lines.contains("secret-") && !lines.contains("stand-in"), "{lines}");
    lines
}

/// Each of these is in some line, and no other line is a fault.
#[track_caller]
fn assert_finds(run: Run, expected: &[&str]) {
    let lines = findings(run);
    let holds = |line: &str, parts: &str| parts.split('…').all(|it| line.contains(it));
    assert!(expected.iter().all(|parts| lines.lines().any(|it| holds(it, parts))), "{expected:?} in:\n{lines}");
    let mut faults = lines.lines().filter(|it| it.starts_with("fault"));
    assert!(faults.all(|it| expected.iter().any(|parts| holds(it, parts))), "only {expected:?} in:\n{lines}");
}

#[test]
fn each_fault_of_the_set_up_comes_with_its_cure() {
    let mut sandbox = Sandbox::new(Generation::Two);
    let fresh = [
        "ok opencode…generation 2",
        "ok tmux",
        "git version",
        "off server",
        "off plugin",
        "off runner",
        "off bot",
        "off page",
    ];
    assert_finds(doctor(&sandbox), &fresh);
    sandbox.run("agentp", &["doctor"]).stdout_has("→ run `agentp plugin install`").success();

    let with_token = |token: &str| doctor(&sandbox).env("TELEGRAM_BOT_TOKEN", token);
    assert_finds(with_token(Sandbox::BOT_TOKEN), &["ok bot…accepted, as @", "note runner", "note bot…tgagentp pair"]);
    assert_finds(with_token("stand-in"), &["fault bot…TELEGRAM_BOT_TOKEN…@BotFather"]);
    assert_finds(
        with_token(Sandbox::BOT_TOKEN).env("TGAGENTP_ALLOWED_CHAT_IDS", "me"),
        &["fault bot…ALLOWED_CHAT_IDS"],
    );
    assert_finds(with_token("1000:stand-in-not"), &["fault bot…TELEGRAM_BOT_TOKEN…@BotFather"]);
    let closed = format!("http://127.0.0.1:{}", free_port());
    assert_finds(with_token(Sandbox::BOT_TOKEN).env("TELEGRAM_API_URL", closed), &["fault bot…network"]);
    sandbox.telegram.set_webhook();
    sandbox.telegram.set_privacy_mode();
    assert_finds(with_token(Sandbox::BOT_TOKEN), &["fault bot…webhook at hooks.example", "note bot…/setprivacy"]);
    assert!(sandbox.telegram.calls().iter().all(|it| ["getMe", "getWebhookInfo"].contains(&&*it.method)));

    let home = sandbox.folder("");
    home.agentp(&["plugin", "install"]).text();
    home.agentp(&["runner", "start"]).text();
    assert_finds(doctor(&sandbox), &["ok plugin", "ok runner", "ok files"]);
    let runner = sandbox.processes("agentp runner").remove(0);
    assert!(runner.signal(libc::SIGSTOP));
    sandbox.write(".config/agentp/env", "OPENAI_API_KEY=secret-key\n");
    let spoil = "echo >>.config/opencode/plugins/agentp/tui.js; chmod 644 .config/agentp/env
        cd .local/state/agentp; echo '{' >program.json";
    home.shell(spoil).success();
    let faults =
        ["fault plugin…tui.js", "fault runner…does not answer", "fault files…chmod 600", "program.json is damaged"];
    assert_finds(doctor(&sandbox), &[&faults[..], &["fault files…chmod -R go="]].concat());
    assert!(runner.signal(libc::SIGCONT));
    home.shell("chmod 600 .config/agentp/env; rm .local/state/agentp/program.json").success();

    home.shell("cp \"$(command -v agentp)\" moved; PATH= ./moved plugin install; rm moved").text();
    sandbox.write(".config/agentp/env", "KEY=secret- and more\n");
    sandbox.add_program("tmux", "[ \"$2\" = -V ] && echo tmux 3.0a");
    sandbox.add_program("opencode", "echo \"$OPENCODE_SERVER_PASSWORD is wrong\"; exit 1");
    let faults =
        ["fault settings", "fault plugin…moved, which is gone", "fault tmux…too old", "fault opencode…*** is wrong"];
    assert_finds(doctor(&sandbox), &faults);

    home.shell("rm -r .config/agentp .config/opencode/plugins .config/opencode/skills").success();
    sandbox.add_program("opencode", "echo 1.2.0");
    ["tmux", "git"].into_iter().for_each(|name| sandbox.hide_program(name));
    assert_finds(doctor(&sandbox), &["fault opencode…not supported", "off tmux", "off git"]);
}

#[test]
fn the_page_is_asked_for_directly_and_through_its_tunnel() {
    let sandbox = Sandbox::new(Generation::Two);
    assert_finds(doctor(&sandbox).env("AGENTP_WEB_LISTEN", "somewhere"), &["fault page…AGENTP_WEB_LISTEN"]);
    let port = free_port();
    let tunnel = Proxy::to(&format!("http://127.0.0.1:{port}"));
    sandbox.write(".config/agentp/env", format!("AGENTP_WEB_LISTEN={port}\nAGENTP_WEB_URL={}\n", tunnel.url()));
    sandbox.run("agentp", &["web"]).text();
    assert_finds(doctor(&sandbox), &[&format!("ok page served at {}", tunnel.url())]);
    assert_finds(doctor(&sandbox).env("AGENTP_WEB_LISTEN", "1"), &["note page…settings have changed"]);
    tunnel.always("GET", Fault::Answer(502, "{}".into()));
    assert_finds(doctor(&sandbox), &["fault page…502…point the tunnel"]);
    drop(tunnel);
    assert_finds(doctor(&sandbox), &["fault page…cannot be reached"]);

    sandbox.run("agentp", &["runner", "stop"]).success();
    assert_finds(doctor(&sandbox), &["note page…not running"]);
}

on_both!(servers_and_machines_are_asked_with_their_passwords);
fn servers_and_machines_are_asked_with_their_passwords(generation: Generation) {
    let (near, far) = (Sandbox::new(generation), Sandbox::shared(generation));
    let (app, tunnel) = (far.new_project(), Proxy::to(&far.default_url()));
    let by_hand = || doctor(&near).env("AGENTP_DEFAULT_PORT", far.default_port.to_string());
    assert_finds(by_hand(), &["fault server…refused the password…OPENCODE_SERVER_PASSWORD"]);
    assert_finds(by_hand().env("OPENCODE_SERVER_PASSWORD", &far.password), &["ok server…password accepted"]);

    crate::machines::add(&near, "box", &tunnel.url(), &app).text();
    assert_finds(doctor(&near), &["ok machine…box:…password accepted"]);
    drop(tunnel);
    assert_finds(doctor(&near), &["fault machine…tunnel or network"]);
    near.run("agentp", &["doctor", "clean"]).stdout("Nothing to clean.\n").success();
}

#[test]
fn cleaning_ends_only_what_is_provably_ours_and_useless() {
    let sandbox = Sandbox::new(Generation::One);
    let clean = || sandbox.run("agentp", &["doctor", "clean"]).text();
    // A tmux server has the command of its first pane among its arguments.
    let hosts = || sandbox.processes("__host").iter().filter(|it| !it.command.contains("new-session")).count();
    let [kept, crashed, forgotten] = ["kept", "crashed", "forgotten"].map(|name| sandbox.project(name));
    crashed.serve();
    sandbox.crash_servers();
    wait_until("its host to end", || hosts() == 0);
    let own =
        sandbox.tmux(&["split-window", "-d", "-t", &crashed.pane("tui").unwrap(), "-P", "-F", "#{pane_id}", "cat"]);
    assert_finds(doctor(&sandbox), &["fault server…crashed is dead…ocmux kill"]);
    assert_eq!(clean(), "Nothing to clean.\n", "the user has a pane in its window");
    sandbox.tmux(&["kill-pane", "-t", own.trim()]);

    kept.serve();
    let (deleted, alive) = (id_of(launcher(&kept, &["--worktree", "job", "one"])), id_of(launcher(&kept, &["two"])));
    kept.agentp(&["wait", &deleted, &alive]).text();
    kept.api().send("DELETE", &kept.api().route(&deleted, ""), Value::Null);
    forgotten.ocmux(&["serve"]).env("OPENCODE_SERVER_PASSWORD", "").text();
    let spoil = "git worktree remove .worktrees/job; cd ~/.local/state/agentp; umask 077
        rm $(grep -l /forgotten projects/*); touch .new.tmp; touch -t 202001010000 .old.tmp";
    kept.shell(spoil).success();
    let port = free_port();
    let stranger = sandbox.project("stranger").start_by_hand(port);
    let expected =
        ["crashed is dead", "fault leftovers…forgotten", "note leftovers…4", "note server…forgotten…no password"];
    assert_finds(doctor(&sandbox), &expected);

    let cleaned = clean();
    for part in ["crashed, whose server is dead", "Ended the server of", "job, which is gone", &deleted, ".old.tmp"] {
        assert!(cleaned.contains(part) && cleaned.lines().count() == 5, "{part} in:\n{cleaned}");
    }
    assert_eq!(clean(), "Nothing to clean.\n");
    assert_finds(doctor(&sandbox), &["ok server…kept"]);
    assert_eq!(hosts(), 1);
    assert!(crashed.pane("tui").is_none() && forgotten.pane("tui").is_none() && kept.pane("tui").is_some());
    stranger.get("/agent");
    kept.agentp(&["wait", &alive]).stdout("echo: two\n").success();

    fs::remove_dir_all(&kept.path).unwrap();
    assert!(clean().contains("kept, whose directory is gone") && hosts() == 0);
}
