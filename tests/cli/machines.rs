//! OpenCodes on other machines. The other machine is another sandbox, so each of its paths exists here too.

use serde_json::{Value, json};

use crate::launch::{id_of, launcher};
use crate::support::model::{say, shell};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Bridge, Browser, Generation, Project, Run, Sandbox, free_port, on_both, wait_until};

pub fn add(near: &Sandbox, name: &str, url: &str, there: &Project) -> Run {
    let typed = format!("\u{feff}{}\r\n", there.sandbox.password);
    near.run("ocmux", &["add", name, url, "--dir", &format!("{}/", there.directory())]).stdin(typed)
}

#[track_caller]
fn json_of(run: Run) -> Value {
    run.json()
}

#[track_caller]
fn refused(run: Run, complaint: &str) {
    run.stdout("ocmux:failed\n").failure(complaint);
}

on_both!(a_machine_is_used_like_a_project_and_nothing_here_is_touched);
fn a_machine_is_used_like_a_project_and_nothing_here_is_touched(generation: Generation) {
    let (near, far) = (Sandbox::new(generation), Sandbox::shared(generation));
    let (home, app, tunnel) = (near.folder(""), far.new_project(), Proxy::to(&far.default_url()));
    let there = format!("box:{}", app.directory());
    add(&near, "box", &tunnel.url(), &app).stdout_has(&format!("Added {there};")).success();
    let address = home.ocmux(&["Box"]).text().trim().to_string();
    let listed = json!([{"directory": there, "machine": "box", "status": "alive", "state": "idle", "url": address}]);
    assert_eq!(json_of(home.ocmux(&["list", "--json"])), listed);

    let local = near.project("app");
    for way in [&["-C", "box"][..], &["-C", &there], &[&address], &["--server", &tunnel.url()]] {
        local.agentp(&[way, &["hello"]].concat()).stdout("echo: hello\n").success();
    }
    let default = app.sessions().remove(0)["id"].as_str().unwrap().to_string();
    home.agentp(&["-C", "box", "--session", &default, "again"]).stdout("echo: again\n").success();
    assert_eq!(app.sessions().len(), 1);

    // The runner finds it without being told, also under two names, and hears what its agents ask.
    home.agentp(&["runner", "start"]).text();
    let second = far.new_project();
    add(&near, "second", &tunnel.url(), &second).stdout_has("Added").success();
    let id = id_of(launcher(&home, &["second", &second.script([shell("touch made"), say("Done.")]).prompt]));
    wait_until("the request", || json_of(home.agentp(&["runner", "status", "--json"]))["requests"] != 0);
    let row =
        || json_of(home.agentp(&["sessions", "--all", "--json"])).as_array()?.iter().find(|it| it["id"] == id).cloned();
    wait_until("its state", || row().unwrap()["state"] == "asking");
    assert_eq!(row().unwrap()["project"], format!("second:{}", second.directory()));
    second.api().decide("once");
    home.agentp(&["wait", &id]).stdout("Done.\n").success();
    home.agentp(&["--server", &tunnel.url(), "which?"]).failure("several projects");

    for command in ["serve", "kill", "resurrect", "logs", "open"] {
        refused(home.ocmux(&[command, "box"]), "is on another");
    }
    assert!(home.terminal(&format!("ocmux open --resume {id}")).await_exit(1).contains("is on another"));
    launcher(&home, &["--worktree", "job", "box", "work"]).failure("a worktree needs this machine's");
    launcher(&home, &["--prune-merged", "box"]).failure("is on another");
    home.agentp(&["kill", &id]).stdout_has("Killed").success();
    // A tunnel on the default port is not a server that was started by hand.
    let port = tunnel.url().rsplit(':').next().unwrap().to_string();
    let beside = home.agentp(&["stray"]).env("AGENTP_DEFAULT_PORT", port);
    beside.env("OPENCODE_SERVER_PASSWORD", &far.password).failure("is not a project");
    assert!(near.processes("opencode").is_empty() && !app.has(".worktrees") && !app.has(".ocmux.json"));

    drop(tunnel);
    assert_eq!(json_of(home.ocmux(&["list", "--json"]))[0]["status"], "dead");
    home.agentp(&["-C", "box", "anyone?"]).failure("tunnel or network");
    home.ocmux(&["remove", "box"]).stdout_has("Removed").success();
    local.agentp(&[&address, "hello"]).failure("names no project");
    local.agentp(&["-C", &there, "hello"]).failure("no machine is called box");
    home.ocmux(&["remove", "second"]).stdout_has("Removed").success();
    home.ocmux(&["list"]).stdout("No opencode servers running.\n").success();
    home.shell(&format!("grep -rl -e '{}' .local/state", far.password)).status(1);
}

on_both!(adding_checks_everything_first);
fn adding_checks_everything_first(generation: Generation) {
    let (near, far) = (Sandbox::new(generation), Sandbox::shared(generation));
    let (home, app, url) = (near.folder(""), far.new_project(), far.default_url());
    let closed = format!("http://127.0.0.1:{}", free_port());
    for (arguments, complaint) in [
        (&["box"][..], "give a name and a URL"),
        (&[&url, "box"], "the name comes before"),
        (&["list", &url], "is a command"),
        (&["a:b", &url], "cannot name a machine"),
        (&["box", "box.example"], "give a URL"),
        (&["box", &url.replace("//", "//me:secret@")], "leave the login out"),
        (&["box", &closed], "cannot reach"),
        (&["box", &url, "--dir", "~/app"], "not a full path"),
        (&["box", &url, "--dir", "/no/such/place"], "cannot open /no/such/place"),
    ] {
        refused(home.ocmux(&[&["add"], arguments].concat()).stdin(&far.password), complaint);
    }
    let with_our_own = home.ocmux(&["add", "box", &url]).env("OPENCODE_SERVER_PASSWORD", &far.password);
    refused(with_our_own, "refused the password; give the right one on the standard input");
    refused(home.ocmux(&["remove", "box"]), "no machine is called");
    assert_eq!(json_of(home.ocmux(&["list", "--json"])), json!([]));

    let terminal = home.terminal(&format!("ocmux add box {url}"));
    terminal.await_text("Password");
    terminal.type_line(&far.password);
    let screen = terminal.await_exit(0);
    assert!(screen.contains("/projects/server;") && !screen.contains(&far.password), "{screen}");
    add(&near, "box", &url, &app).stdout_has(app.directory()).success();
    refused(add(&near, "BOX", &url, &app), "ocmux remove box");
    refused(add(&near, "box", &closed, &app), "ocmux remove box");
    refused(add(&near, "twin", &url, &app), "registered already, as box");
    assert_eq!(json_of(home.ocmux(&["list", "--json"])).as_array().unwrap().len(), 1);
}

on_both!(the_bot_and_the_page_serve_another_machine);
fn the_bot_and_the_page_serve_another_machine(generation: Generation) {
    let (near, far) = (Sandbox::new(generation), Sandbox::shared(generation));
    let (app, tunnel, bridge) = (far.new_project(), Proxy::to(&far.default_url()), Bridge::new(&near));
    add(&near, "box", &tunnel.url(), &app).text();
    bridge.start(&[]);
    let chat = bridge.chat(1);
    chat.ask("/servers", &format!("box:{} (alive)", app.directory()));
    // Looking a name up must not wait for servers, of which one may hang.
    let probes = || tunnel.requests(app.api().pick("/global/health", "/api/info")).len();
    let before = probes();
    chat.ask("/server absent", "No server matches");
    assert_eq!(probes(), before);
    chat.ask("/server box", "Connected to box:");
    let upload = r#"[Telegram]{"command":"upload","path":"README"}"#;
    let sent = chat.say(&app.script([shell("touch made"), say(format!("Done.\n{upload}"))]).prompt);
    let card = chat.button(&sent, "Allow once");
    chat.tap(&card, "Allow once");
    chat.expect(&card, "sending a file needs this machine's");
    assert!(app.has("made") && bridge.telegram.calls().iter().all(|it| it.method != "sendDocument"));
    // A tunnel may close the connection on which a compaction's end is awaited.
    tunnel.once(app.api().pick("/summarize", "/wait"), Fault::LoseReply);
    chat.ask("/compact", "✅ The session is compacted");
    chat.ask("/launch --worktree job work", "worktree needs this machine's");
    chat.ask("/launch box far work", "echo: far work");

    app.api().create_session("Over there");
    let page = Browser::start(&near);
    page.open(near.run("agentp", &["web"]).text().trim());
    page.click("Over there");
    page.await_text("No messages yet");
    page.fill("Message", "from the page");
    page.click("Send");
    page.await_text("echo: from the page");
    assert!(near.processes("opencode").is_empty());
}
