//! Reviewing, undoing and landing an agent's work.

use serde_json::json;

use crate::support::model::{say, shell, tool};
use crate::support::{Bridge, Generation, on_both, wait_for};

on_both!(a_turn_is_shown_undone_and_redone, a_worktree_lands_whole_or_not_at_all);

fn a_turn_is_shown_undone_and_redone(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let app = bridge.sandbox.new_project();
    app.write("opencode.json", r#"{"snapshot": true}"#);
    bridge.serve(&app);
    bridge.start(&[]);
    let (chat, before) = (bridge.chat(1), app.read("README"));
    chat.connect(&app);
    chat.ask("/undo", "no turn to undo");
    chat.ask("/todo", "no to-do list");
    chat.ask(&app.script([shell("echo changed >>README"), say("Edited.")]).prompt, "Edited.");
    // OpenCode 1 works a turn's changes out after its answer.
    let diff =
        wait_for("the diff", || Some(chat.ask("/diff", "file")).filter(|it| it.text.starts_with("📝 1 file, +1 −0")));
    assert!(diff.spans("pre")[0].ends_with("+changed"), "{diff}");
    chat.ask("/mode local", "is local");
    chat.ask("/undo", "in use at the desk");
    chat.ask("/mode remote", "is remote");
    chat.ask("/undo", "README +1 −0");
    assert_eq!(app.read("README"), before);
    chat.ask("/model other", "✅ Model");
    chat.ask("/status", "Model: mock/other");
    chat.ask("//redo", "is back");
    assert!(app.read("README").ends_with("changed\n"));
    chat.ask("/redo", "nothing to redo");

    app.write("README", "by hand\n".repeat(1000));
    let asked = chat.say("/diff All");
    assert!(chat.find(&asked, |it| it.file.is_some()).file.unwrap().bytes.ends_with(b"\n"));
    let question = chat.ask("//undo", "would also discard");
    assert!(app.read("README").starts_with("by hand"));
    chat.tap(&question, "Undo anyway");
    chat.expect(&question, "↩️ Undone");
    assert_eq!(app.read("README"), before);
    chat.ask("/model fast", "✅ Model");
    let again = app.script([say("Again.")]);
    chat.ask(&again.prompt, "Again.");
    assert!(again.calls()[0].model() == "fast@2025" && !again.calls()[0].mentions("Edited."));

    // A session that was undone at the desk, and has not been briefed.
    let (api, id) = (app.api(), app.api().create_session("Desk"));
    api.converse(&id, "at the desk");
    let messages = api.get(&api.route(&id, "/message"));
    let mut messages = messages.as_array().unwrap().iter().map(|it| it.get("info").unwrap_or(it));
    let prompt = &messages.find(|it| it["role"] == "user" || it["type"] == "user").unwrap()["id"];
    api.await_idle(&id);
    api.send("POST", &api.route(&id, api.pick("/revert", "/revert/stage")), json!({"messageID": prompt}));
    chat.ask("/session Desk", "✅ Session");
    chat.ask("/redo", "is back");

    if generation == Generation::One {
        let todos = json!({"todos": [{"id": "1", "content": "Write it", "status": "in_progress", "priority": "high"}]});
        chat.ask(&app.script([tool("todowrite", todos), say("Planned.")]).prompt, "Planned.");
        chat.ask("/todo", "▶ Write it");
    }
}

fn a_worktree_lands_whole_or_not_at_all(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    let git = |line: &str| app.shell(line).text();
    chat.ask("/merge", "no worktree of its own");
    let work =
        "echo a >committed && git add . && git commit -qm 'Add a file' && echo theirs >README && echo b >untracked";
    let script = app.script([shell(work), say("Worked.")]);
    let notice = chat.ask(&format!("/launch --worktree job {}", script.prompt), "Worked.");
    app.write("README", "ours\n");
    chat.reply(&notice, "/merge", "is not clean");
    git("git commit -qam Ours");
    chat.reply(&notice, "/merge", "resolve:\nREADME");
    git("git revert --no-edit HEAD");
    let stale = chat.reply(&notice, "/merge", "• Add a file");
    assert!(stale.text.contains("untracked"), "{stale}");
    app.write(".worktrees/job/later", "c\n");
    chat.tap(&stale, "Merge");
    chat.expect(&stale, "nothing was merged");
    assert!(!app.has("committed") && git("git -C .worktrees/job status --porcelain").contains("?? untracked"));
    let offer = chat.reply(&notice, "/merge", "later");
    chat.tap(&offer, "Merge");
    chat.expect(&offer, "✅ Merged job into main");
    assert_eq!(["committed", "README", "untracked", "later"].map(|it| app.read(it)).concat(), "a\ntheirs\nb\nc\n");
    assert_eq!(git("git status --porcelain; git -C .worktrees/job status --porcelain"), "");
    chat.reply(&notice, "/merge", "nothing to merge");
}
