//! `opencode-launch --worktree` and `--prune-merged`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::launch::{id_of, launcher, listed};
use crate::support::model::{Gate, say, shell};
use crate::support::{Generation, Project, Sandbox, on_both};

/// The outcome and the reason, by the worktree's name.
#[track_caller]
fn prune(app: &Project) -> BTreeMap<String, String> {
    let rows: Vec<Value> = launcher(app, &["--prune-merged", "--json"]).json();
    let text = |row: &Value, name: &str| row[name].as_str().unwrap().to_string();
    let name = |row: &Value| text(row, "directory").rsplit('/').next().unwrap().into();
    rows.iter().map(|row| (name(row), format!("{}: {}", text(row, "outcome"), text(row, "reason")))).collect()
}

on_both!(a_worktree_is_apart_and_stays_while_it_is_needed);
fn a_worktree_is_apart_and_stays_while_it_is_needed(generation: Generation) {
    let (app, gate) = (Sandbox::shared(generation).new_project(), Gate::default());
    app.write(".gitignore", ".env\n*.log\nlocal/\n");
    app.write(".worktreeinclude", "\u{feff}.env\r\nlocal/**\r\nnotes\r\n");
    app.shell("git add . && git commit -qm Ignore && git checkout -qb side && git commit -qm Side --allow-empty")
        .success();
    [".env", "build.log", "local/a b/é", "notes"].iter().for_each(|name| app.write(name, "private"));
    let script =
        app.script([shell("echo >made && git add made && git commit -qm Work"), gate.hold().and(say("Done."))]);
    let id = id_of(launcher(&app.folder("local"), &["--worktree", "fix C# é", &script.prompt]));
    gate.await_arrival();

    let tree = app.folder(".worktrees/fix C# é");
    assert!(tree.has("made") && !app.has("made") && tree.has(".env") && tree.has("local/a b/é"));
    assert!(!tree.has("build.log") && !tree.has("notes"));
    tree.shell("git branch --show-current; git log --format=%s").stdout("fix-C--é\nWork\nIgnore\nStart\n").success();
    app.shell("git status --porcelain").stdout("?? notes\n").success();
    assert_eq!(listed(&app)[0]["directory"], tree.directory());
    launcher(&app, &["--worktree", "fix C# é", "again"]).failure("exists already");

    let verdict = || prune(&app).remove("fix C# é").unwrap();
    assert_eq!(verdict(), "kept: it is not merged into main");
    app.shell("git checkout -q main && git merge -q fix-C--é").success();
    assert_eq!(verdict(), format!("kept: session {id} is working in it"));
    gate.open();
    app.agentp(&["wait", &id]).stdout("Done.\n").success();
    tree.write(".env", "edited");
    assert_eq!(verdict(), "kept: its .env was edited");
    tree.write(".env", "private");
    assert!(verdict().starts_with("removed: merged into main"));
    assert!(!app.has(".worktrees"));
    app.shell("git branch --list 'fix*'").success();

    app.agentp(&["wait", &id]).stdout("Done.\n").success();
    app.agentp(&["kill", &id]).stdout_has("Killed").success();
}

#[test]
fn a_worktree_starts_from_the_fetched_trunk_and_a_fetch_may_fail() {
    let sandbox = Sandbox::shared(Generation::Two);
    let origin = sandbox.new_project();
    origin
        .shell("git branch -m trunk && git clone -q . \"$PWD-clone\" && git commit -qm Newer --allow-empty")
        .success();
    let app = sandbox.folder(&format!("{}-clone", origin.directory()));
    id_of(launcher(&app, &["--worktree", "one", "work"]));
    let described = "git log -1 --format=%s; git config branch.one.merge || true";
    app.folder(".worktrees/one").shell(described).stdout("Newer\n").success();

    app.shell("git commit -qm Unpushed --allow-empty && git config remote.origin.uploadpack 'sleep 9873 #'").success();
    let from_worktree = launcher(&app.folder(".worktrees/one"), &["--worktree", "two", "work"]);
    id_of(from_worktree.env("AGENTP_FETCH_TIMEOUT", "1").stderr_has("origin was not fetched").stderr_has("unpushed"));
    app.folder(".worktrees/two").shell(described).stdout("Newer\n").success();
    assert!(sandbox.processes("sleep 9873").is_empty());
}

#[test]
fn pruning_gives_a_reason_for_each_and_needs_no_server() {
    let sandbox = Sandbox::new(Generation::Two);
    let app = sandbox.project("app");
    launcher(&app, &["--prune-merged"]).stdout("0 removed, 0 kept\n").success();
    let scene = r#"set -e
        add() { git worktree add -q -b $1 .worktrees/$1; }
        work() { (cd .worktrees/$1; echo "$2" >>$1; git add .; git commit -qm Work); }
        for name in merged squashed rebased outrun spaced untracked locked missing; do add $name; work $name a; work $name b; done
        for name in merged untracked locked missing; do git merge -q --no-edit $name; done
        for name in squashed outrun spaced; do git merge -q --squash $name; git commit -qm Squash; done
        git cherry-pick rebased~ rebased
        echo later >squashed; git commit -qam Later
        work outrun c
        (cd .worktrees/spaced; sed -i.old 's/b/ b/' spaced; rm spaced.old; git commit -qam Indent)
        git config status.showUntrackedFiles no; echo >.worktrees/untracked/new
        git worktree lock .worktrees/locked; rm -r .worktrees/missing
        add fresh; add forgotten; touch -t 202001010000 .worktrees/forgotten/.git
        git worktree add -q --detach .worktrees/detached; git worktree add -q -b foreign ../foreign"#;
    app.shell(scene).stderr_has("").text();
    let inside = launcher(&app.folder(".worktrees/merged"), &["--prune-merged"]).text();
    assert!(
        inside.contains("/merged: it is the current directory\n") && inside.ends_with("4 removed, 7 kept\n"),
        "{inside}"
    );
    for (name, reason) in
        [("squashed", "merged"), ("rebased", "merged"), ("missing", "merged"), ("forgotten", "it was never")]
    {
        assert!(inside.contains(&format!("removed {}/.worktrees/{name}: {reason}", app.directory())), "{inside}");
    }
    let verdicts = prune(&app);
    for (name, verdict) in [
        ("merged", "removed: merged into main; merged was at"),
        ("outrun", "kept: it is not merged"),
        ("spaced", "kept: it is not merged"),
        ("untracked", "kept: it has uncommitted changes"),
        ("locked", "kept: it is locked"),
        ("fresh", "kept: it was just made"),
        ("detached", "kept: it is on no branch"),
    ] {
        assert!(verdicts[name].starts_with(verdict), "{verdicts:?}");
    }
    let left = "foreign\nfresh\nlocked\nmain\noutrun\nspaced\nuntracked\n";
    app.shell("git branch --format='%(refname:short)'").stdout(left).success();
    work_that_git_status_hides_is_kept(&sandbox.project("hiding"));
    assert!(sandbox.processes("opencode").is_empty());
}

fn work_that_git_status_hides_is_kept(app: &Project) {
    let scene = r#"set -e
        printf '.env\nvendor/\n.worktrees/\n' >.gitignore; echo .env >.worktreeinclude; echo a >conf
        echo new >.env; git add .; git commit -qm Ignore; git init -q ../lib; git -C ../lib commit -qm Lib --allow-empty
        lib=$PWD/../lib
        within() (git worktree add -q -b $1 .worktrees/$1; cd .worktrees/$1; eval "$2"; touch -t 202001010000 .git)
        within outer 'git worktree add -q -b inner .worktrees/inner; echo >.worktrees/inner/new'
        within unpushed 'git clone -q $lib vendor/lib; git -C vendor/lib commit -qm Mine --allow-empty'
        within dirty 'git clone -q $lib vendor/lib; echo >vendor/lib/new'
        within fetched 'git clone -q $lib vendor/lib; git update-index --assume-unchanged conf'
        within assumed 'git update-index --assume-unchanged conf; echo b >conf'
        within skipped 'git update-index --skip-worktree conf; echo b >conf'
        within sparse 'git update-index --skip-worktree conf; rm conf'
        within outdated 'echo old >.env; touch -t 201001010000 .env'
        within parent 'git -c protocol.file.allow=always submodule -q add $lib lib; git commit -qm Submodule'
        git merge -q parent; git rm -q .worktreeinclude"#;
    app.shell(scene).stderr_has("").text();
    let mut verdicts = prune(app);
    let later = "git worktree add -q -b moved .worktrees/moved; echo mine >.worktrees/moved/.env
        touch -t 201001010000 .env .worktrees/moved/.env; touch -t 202001010000 .worktrees/moved/.git";
    app.shell(later).success();
    verdicts.extend(prune(app));
    for (name, verdict) in [
        ("outer", "kept: the worktree .worktrees/inner is inside it"),
        ("inner", "kept: it has uncommitted changes"),
        ("unpushed", "kept: the repository vendor/lib inside it"),
        ("dirty", "kept: the repository vendor/lib inside it"),
        ("assumed", "kept: its conf was edited"),
        ("skipped", "kept: its conf was edited"),
        ("parent", "kept: it has the submodule lib"),
        ("moved", "kept: its .env was edited"),
        ("fetched", "removed"),
        ("sparse", "removed"),
        ("outdated", "removed"),
    ] {
        assert!(verdicts[name].starts_with(verdict), "{name}: {verdicts:?}");
    }
}
