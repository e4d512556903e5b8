//! How the command line, standard input and files become a prompt, and what is refused.

use crate::support::model::say;
use crate::support::{Generation, Sandbox, free_port, on_both};

const LIMIT: usize = 16 << 20;

/// A grey pixel.
pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9b\x55\
    \0\0\0\nIDAT\x78\x9c\x63\x68\0\0\0\x82\0\x81\x77\xcd\x72\xb6\0\0\0\0IEND\xae\x42\x60\x82";

#[test]
fn help_and_version_go_to_standard_output() {
    let sandbox = Sandbox::new(Generation::Two);
    for tool in ["agentp", "ocmux"] {
        sandbox.run(tool, &["--version"]).stdout(concat!(env!("CARGO_PKG_VERSION"), "\n")).success();
        for flag in ["-h", "--help"] {
            sandbox.run(tool, &[flag]).stdout_has(&format!("Usage: {tool}")).success();
        }
    }
    sandbox.run("agentp", &["ocmux", "list", "--help"]).stdout_has("Usage: ocmux list").success();
}

#[test]
fn a_wrong_command_line_gives_the_input_back_and_starts_nothing() {
    let sandbox = Sandbox::new(Generation::Two);
    let app = sandbox.project("app");
    for (arguments, complaint) in [
        (&["--bogus"][..], "unknown option --bogus"),
        (&["--session"], "--session needs"),
        (&["--session", "--qa"], "--session needs"),
        (&["--new"], "--new needs --session"),
        (&["--fresh", "--session", "x"], "together"),
        (&["--timeout", "0"], "above 0"),
        (&["--timeout", "soon"], "above 0"),
        (&["-m", "main"], "PROVIDER/MODEL"),
        (&["—qa"], "typographic dash"),
        (&["99999"], "65535"),
        (&["-C", "nowhere"], "nowhere"),
        (&["-f", "missing.txt"], "missing.txt"),
        (&["ocmux:failed"], "ocmux failed"),
        (&["fix", "this", "ocmux:failed"], "ocmux failed"),
        (&["install", "the", "tests"], "agentp -- install"),
    ] {
        let stderr = app.agentp(arguments).stdin("keep\r\n me").failure(complaint).stderr;
        assert!(stderr.starts_with("keep\r\n me\nError: "), "{arguments:?}: {stderr}");
    }
    app.agentp(&["--getLast", "few"]).failure("above 0");
    assert_eq!(sandbox.processes(""), []);
}

#[test]
fn unusable_input_is_refused_by_name() {
    let sandbox = Sandbox::new(Generation::Two);
    let app = sandbox.project("app");
    app.agentp(&[]).failure("empty");
    app.agentp(&[]).stdin(" \n\t\n").failure("empty");
    let latin1 = b"fine\ncaf\xe9\n";
    assert!(app.agentp(&[]).stdin(latin1).failure("not UTF-8 (line 2)").stderr_bytes.starts_with(latin1));
    let huge = "x".repeat(LIMIT + 100_000);
    assert!(app.agentp(&[]).stdin(&huge).failure("16 MiB").stderr.starts_with(&format!("{huge}\nError: ")));
    app.agentp(&[]).stdin(&huge[..=LIMIT]).failure("16 MiB");
    app.run("opencode-launch", &["-"]).stdin(&huge[..=LIMIT]).failure("16 MiB");
    let endless = app.shell("ulimit -v 1000000; yes $(printf %0999d 0) | agentp 2>&1 | tail -n 2");
    endless.stdout_has("only the first 256 MiB").stdout_has("16 MiB").success();
    app.agentp(&["read", "-f", "/dev/zero"]).failure("16 MiB");
    app.write("half", "x".repeat(LIMIT / 2));
    app.agentp(&["read", "-f", "half", "-f", "half"]).failure("16 MiB");
    app.write("a.zip", b"PK\x03\x04\0\0");
    app.agentp(&["read", "-f", "a.zip"]).failure("a.zip");
    assert_eq!(sandbox.processes(""), []);
}

#[test]
fn words_are_an_instruction_unless_they_name_the_server() {
    let sandbox = Sandbox::shared(Generation::Two);
    let app = sandbox.new_project();
    app.agentp(&["add types"]).stdin("def f(): pass\n").stdout("echo: add types\n\ndef f(): pass\n").success();
    app.agentp(&["-n", "alone"]).stdin("unread").stdout("echo: alone\n").success();
    let (url, port) = (sandbox.default_url(), sandbox.default_port.to_string());
    let elsewhere = format!("http://localhost:{}/page", free_port());
    for (arguments, prompt) in [
        (&["add", "2", "tests"][..], "add 2 tests".into()),
        (&["summarise", &elsewhere], format!("summarise {elsewhere}")),
        (&["list", "sessions"], "list sessions".into()),
        (&["- a list item"], "- a list item".into()),
        (&["--", "sessions", "--qa", &url], format!("sessions --qa {url}")),
        (&["go", &url, "on", "-C", "."], "go on".into()),
        (&["--server", &port, "-C", ".", "42"], "42".into()),
    ] {
        app.agentp(arguments).stdout(format!("echo: {prompt}\n")).success();
    }
    let users_own = format!("http://127.0.0.1:{}", free_port());
    for named in [&["--server", &port][..], &[&url]] {
        app.agentp(&[named, &["-C", ".", "fetch", &users_own]].concat()).failure("two servers");
    }
    app.agentp(&["--server", &port, "-C", ".", "twice", &url]).stdout("echo: twice\n").success();
}

on_both!(a_sole_url_or_port_is_the_server);
fn a_sole_url_or_port_is_the_server(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let (app, port) = (sandbox.new_project(), sandbox.default_port);
    for address in [port.to_string(), format!("http://localhost:{port}/")] {
        let output = app.agentp(&["--json", "--fresh", &address]).stdin("hi").stdout_has("echo: hi").success();
        assert_eq!(output.json_lines()[0]["directory"], sandbox.folder("projects/server").directory());
    }
    let dead = free_port().to_string();
    app.agentp(&[&dead]).stdin("hi").stderr_has("hi\nError: cannot reach").failure(&dead);
    assert!(app.sessions().is_empty());
}

on_both!(files_reach_the_model);
fn files_reach_the_model(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    app.write("my notes/é.txt", "naïve notes");
    app.write("pixel", PNG);
    let script = app.script([say("Seen.")]);
    let call = app.agentp(&["-f", "my notes/é.txt", "--file", "pixel", &script.prompt]);
    call.stdout("Seen.\n").success();
    assert!(["naïve notes", "é.txt", "data:image/png;base64,"].iter().all(|it| script.calls()[0].mentions(it)));
    app.agentp(&["--getLast", "1", "--qa"]).stdout(crate::answers::logbook(&script.prompt, "Seen.")).success();
}

on_both!(a_prompt_at_the_limit_arrives_whole);
fn a_prompt_at_the_limit_arrives_whole(generation: Generation) {
    let app = Sandbox::shared(generation).new_project();
    let script = app.script([say("Got it.")]);
    let mut prompt = script.prompt.clone() + &"a \"line\" of text\n".repeat(LIMIT / 17 + 1);
    prompt.replace_range(LIMIT - 1.., "\n");
    app.agentp(&[]).stdin(&prompt).stdout("Got it.\n").success();
    assert!(script.calls()[0].prompt == prompt);
}
