//! What `agentp install` and the Makefile deliver.

use crate::support::{Generation, Project, Run, Sandbox, binary};

/// A target of the Makefile, with the binary under test in place of a release build.
fn make(place: &Project, arguments: &[&str]) -> Run {
    let (binary, out) = (format!("BINARY={}", binary().display()), format!("OUT={}", place.directory()));

    let fixed = ["-sC", env!("CARGO_MANIFEST_DIR"), "RELEASE=true", "TARGET=any", &binary, &out];
    place.run("make", &[&fixed, arguments].concat())
}

#[test]
fn install_and_uninstall_undo_each_other() {
    let sandbox = Sandbox::new(Generation::Two);
    let stage = sandbox.folder("my stage");
    stage.write("usr/bin/theirs", "");
    let places = [&format!("DESTDIR={}", stage.directory()), "PREFIX=/usr"];
    let install = || make(&stage, &[&["install"], &places[..]].concat()).stdout_has("add it to PATH");
    stage.write("usr/bin/nvims", "my script");
    install().stderr_has("nvims was another program").success();
    install().success();
    stage.shell("cat usr/bin/nvims.old-* && rm usr/bin/nvims.old-*").stdout("my script").success();
    stage.shell("usr/bin/ocmux --help").stdout_has("Usage: ocmux").success();
    stage.shell("mandoc -Tlint -Wwarning usr/share/man/man1/{agentp,ocmux}.1 usr/share/man/man7/agentp.7").success();
    make(&stage, &[&["uninstall"], &places[..]].concat()).stdout_has("Removed").success();
    make(&stage, &[&["uninstall"], &places[..]].concat()).stdout_has("is not installed in").success();
    stage.shell("find . ! -type d").stdout("./usr/bin/theirs\n").success();
}

#[test]
fn the_tarball_matches_its_checksum_and_runs() {
    let sandbox = Sandbox::new(Generation::Two);
    let out = sandbox.folder("out");
    make(&out, &["dist"]).stdout_has(".tar.gz").success();
    let unpack = "$(command -v sha256sum || echo shasum -a 256) -c *.sha256 && tar xzf *.tar.gz && */bin/ocmux -h";
    out.folder("dist").shell(unpack).stdout_has("OK").stdout_has("Usage: ocmux").success();
}

#[test]
fn make_run_answers_standard_input() {
    let app = Sandbox::shared(Generation::Two).new_project();
    make(&app, &["run", &format!("ARGS=-C {}", app.directory())]).stdin("hi").stdout("echo: hi\n").success();
}

#[test]
fn each_shell_completes_flags_subcommands_and_files() {
    let sandbox = Sandbox::new(Generation::Two);
    let home = sandbox.folder("");
    home.agentp(&["install"]).stdout_has("Installed").success();
    home.write("notes.txt", "");
    home.write("bashrc", "PS1='ready> '; for f in ~/.local/share/bash-completion/completions/*; do . $f; done");
    home.write(".zshrc", "PS1='ready> '; fpath+=~/.local/share/zsh/site-functions; autoload compinit; compinit -u");
    let cases = [
        ("agentp --yo", "--yolo"),
        ("agentp sess", "sessions"),
        ("agentp -f note", "notes.txt"),
        ("ocmux resu", "resurrect"),
        ("ocmux serve --pr", "--print-logs"),
    ];
    for shell in ["bash --rcfile bashrc", "zsh -d"] {
        let terminal = home.terminal(shell);
        terminal.await_text("ready>");
        for (typed, completed) in cases {
            terminal.type_text(&format!("\x15{typed}\t"));
            terminal.await_text(&format!(" {completed}"));
        }
    }
    for (typed, completed) in cases {
        let line = format!("set fish_complete_path ~/.local/share/fish/vendor_completions.d; complete -C '{typed}'");
        home.run("fish", &["-c", &line]).stdout_has(completed).success();
    }
}

#[cfg(target_env = "gnu")]
#[test]
fn the_runner_keeps_its_heap_small_beside_the_users_own_tunables() {
    let sandbox = Sandbox::new(Generation::Two);
    sandbox.run("agentp", &["runner", "start"]).env("GLIBC_TUNABLES", "glibc.malloc.perturb=0").text();
    let runner = &sandbox.processes("agentp runner")[0];
    let environment = std::fs::read_to_string(format!("/proc/{}/environ", runner.pid)).unwrap();
    assert!(environment.contains("arena_max=1") && environment.contains("perturb=0"), "{environment}");
}
