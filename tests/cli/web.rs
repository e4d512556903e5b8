//! The page in real Chromium, through to real OpenCode. The scenarios share one browser, and each has its own session.

use serde_json::json;

use crate::support::model::{Gate, Step, ask, fail, say, shell, subagent, think, tool, write_file};
use crate::support::{Browser, Generation, Project, Sandbox, free_port, on_both, wait_until};
use crate::web_controls::controls_do_what_they_show;

const CART: &str =
    "export function total(items) {\n  let sum = 0\n  for (const item of items) sum += item.price\n  return sum\n}\n";

struct Scene<'a> {
    app: Project<'a>,
    page: Browser,
    url: String,
}

on_both!(a_phone_steers_and_reviews);
fn a_phone_steers_and_reviews(generation: Generation) {
    let sandbox = Sandbox::without_tmux(generation);
    let command = json!({"greet": {"template": "Say hello to $ARGUMENTS"}});
    sandbox.configure(json!({"command": command, "snapshot": true, "experimental": {"todo": true}}));
    let app = sandbox.project("shop");
    app.write("src/cart.js", CART);
    app.shell("git add . && git commit -qm Cart").success();
    // A port of the system's choice could go to another test while the runner is stopped.
    let link = app.agentp(&["web"]).env("AGENTP_WEB_LISTEN", free_port().to_string()).text();
    let page = Browser::start(&sandbox);
    app.serve();
    page.open(link.trim());
    page.await_text("No sessions yet");
    let scene = Scene { app, page, url: link.split('#').next().unwrap().into() };
    scene.a_turn_is_followed_live_and_reviewed();
    scene.undo_warns_of_later_edits_and_redo_brings_the_turn_back();
    scene.requests_are_answered();
    scene.the_queue_is_steered_and_a_turn_stopped();
    scene.settings_and_modes_hold();
    scene.attachments_arrive_and_a_failed_prompt_is_kept();
    scene.a_session_starts_in_a_worktree_and_is_renamed_and_deleted();
    scene.a_long_history_is_paged();
    scene.a_desktop_is_used_by_keyboard_and_is_sent_no_secret();
    controls_do_what_they_show(&scene.app, &scene.page);
    scene.a_lost_connection_loses_nothing();
}

impl Scene<'_> {
    /// Makes a session elsewhere, and opens it from the list.
    fn enter(&self, title: &str) -> String {
        self.page.eval("location.hash = '#/'");
        let id = self.app.api().create_session(title);
        self.page.click(title);
        self.page.await_text("No messages yet");
        id
    }

    fn say(&self, text: &str) {
        self.page.fill("Message", text);
        self.page.click("Send");
        self.page.control("Message", "it.value === ''");
    }

    fn run(&self, steps: impl IntoIterator<Item = Step>) {
        self.say(&self.app.script(steps).prompt);
    }

    fn a_turn_is_followed_live_and_reviewed(&self) {
        let (page, gate) = (&self.page, Gate::default());
        self.enter("Fix the cart total");
        let todo = |content, status| json!({"content": content, "status": status, "priority": "high"});
        let todos = [todo("Count quantities", "completed"), todo("Add a test", "in_progress")];
        let edit =
            json!({"filePath": "src/cart.js", "oldString": "item.price", "newString": "item.price * item.quantity"});
        let start = "The total **ignored quantities**. `total` now multiplies:\n\n```js\nsum += item.price * item.quantity\n```\n\n";
        let rest = "| Cart | Before | After |\n|---|--:|--:|\n| 3 mugs | $8 | $24 |\n\n<img src=x> ![chart](https://example.com/c.png)";
        let script = self.app.script([
            think("The loop adds each price once.").and(tool("edit", edit)),
            tool("todowrite", json!({"todos": todos})),
            write_file("src/cart.test.js", "assert.equal(total([{ price: 8, quantity: 3 }]), 24)\n"),
            shell("echo 1 test passed"),
            say(start).and(gate.hold()).and(say(rest)),
        ]);
        self.say(&format!("Three mugs cost the same as one. Fix it and add a test. {}", script.prompt));
        page.await_text("The total ignored quantities");
        page.await_text("To-dos 1/2");
        page.inspect("live");
        page.reload();
        page.await_text("The total ignored quantities");
        gate.open();
        page.await_end("<img src=x> chart");
        assert_eq!(page.text().matches("ignored quantities").count(), 1);
        // The live copy may still be there, hidden.
        let drawn =
            "[...document.querySelectorAll('main :is(img, strong, table)')].filter((it) => it.checkVisibility())";
        assert_eq!(page.eval(&format!("{drawn}.map((it) => it.localName)")), json!(["strong", "table"]));
        page.click("Thought");
        page.await_text("The loop adds each price once.");
        page.click("echo 1 test passed");
        page.await_text("\n1 test passed");
        page.await_text("% context · <$0.01");
        page.inspect("answer");

        self.app.write("notes.txt", "by hand\n");
        page.click("Changes");
        let shown = page.await_text("2 files +2 −1");
        assert!(shown.contains("sum += item.price * item.quantity") && !shown.contains("notes.txt"), "{shown}");
        page.inspect("changes");
        page.click("Working tree");
        page.await_text("by hand");
    }

    fn undo_warns_of_later_edits_and_redo_brings_the_turn_back(&self) {
        let page = &self.page;
        page.click("Last turn");
        page.click("Undo turn");
        assert!(!page.await_text("These files are restored").contains("changed since"));
        self.app.write("src/cart.test.js", "edited\n");
        page.click("Undo");
        page.await_text("so nothing was undone");
        page.press("Escape");
        page.click("Undo turn");
        assert_eq!(page.await_text("are lost too").matches("changed since").count(), 1);
        page.inspect("undo");
        page.click("Undo anyway");
        page.await_end("Undone.");
        assert!(!page.text().contains("ignored quantities"));
        assert!(self.app.read("src/cart.js") == CART && !self.app.has("src/cart.test.js") && self.app.has("notes.txt"));
        self.app.write("notes.txt", "after the undo\n");
        self.app.write("src/cart.js", "rewritten\n");
        page.click("Redo");
        page.click("Bring it back");
        page.await_text("src/cart.js was edited after the undo");
        assert_eq!(self.app.read("src/cart.js"), "rewritten\n");
        self.app.write("src/cart.js", CART);
        assert!(!page.text().contains("Try again"));
        page.click("Dismiss");
        page.click("Redo");
        page.click("Bring it back");
        page.await_end("ignored quantities");
        assert!(self.app.read("src/cart.js").contains("quantity"));
        wait_until("an edit that no turn made to be kept", || self.app.read("notes.txt") == "after the undo\n");
    }

    fn requests_are_answered(&self) {
        let page = &self.page;
        self.enter("Prepare the release");
        let child = self.app.script([shell("touch by-child"), say("Child done.")]);
        let questions =
            [("Which channel?", &["Stable", "Beta"][..], false), ("Which systems?", &["Linux", "macOS"], true)];
        let script =
            self.app.script([subagent(&child.prompt), shell("touch refused"), ask(&questions), say("Released.")]);
        self.say(&format!("Cut a release from main. {}", script.prompt));
        page.await_text("From the sub-agent");
        page.inspect("permission");
        page.click("All sessions");
        let list = page.await_text("Needs you");
        assert!(
            list.find("Prepare the release") < list.find("Fix the cart") && list.contains("touch by-child"),
            "{list}"
        );
        page.inspect("home");
        page.click("Prepare the release");
        page.click("Allow once");
        // The history may name the next command while the last one's card is still there.
        page.control("What to do instead", "it.closest('section').innerText.includes('touch refused')");
        page.fill("What to do instead", "ask me <first>");
        page.press("Enter");
        page.click("Beta");
        page.click("Answer");
        page.await_text("not a whole answer");
        page.click("Linux");
        page.fill("Your own answer to: Which systems?", "BSD");
        page.inspect("question");
        page.click("Answer");
        page.await_end("Released.");
        let told = script.calls().iter().flat_map(|it| it.tool_results()).collect::<String>();
        assert!(["ask me <first>", "Beta", "Linux", "BSD"].iter().all(|it| told.contains(it)), "{told}");
        assert!(self.app.has("by-child") && !self.app.has("refused"));
    }

    fn the_queue_is_steered_and_a_turn_stopped(&self) {
        let (page, gate) = (&self.page, Gate::default());
        self.enter("Speed up the build");
        self.run([say("Measuring.").and(gate.hold()).and(shell("echo >too-late"))]);
        page.await_text("Measuring.");
        self.say("never mind");
        self.say("then this");
        page.await_text("then this");
        page.inspect("queue");
        page.click("Withdraw: never mind");
        page.await_no_text("never mind");
        page.click("Stop");
        page.await_end("echo: then this");
        page.await_text("Stopped");
        assert!(!self.app.has("too-late"));
        assert!(self.app.sandbox.model.calls("never mind").is_empty());

        let gate = Gate::default();
        self.run([say("Profiling.").and(gate.hold()).and(shell("echo >in-time"))]);
        page.await_text("Profiling.");
        self.say("also the tests");
        page.click("Send now");
        page.await_no_text("Queued");
        gate.open();
        page.await_end("echo: also the tests");
        self.say("/Greet  the team");
        page.await_end("echo: Say hello to the team");
        page.fill("Message", "/greet !`touch unasked`");
        page.click("Send");
        page.await_text("may not hold");
        self.say("/etc/hosts is a path");
        page.await_end("echo: /etc/hosts is a path");
    }

    fn settings_and_modes_hold(&self) {
        let page = &self.page;
        self.enter("Tidy the docs");
        self.run([shell("touch one"), shell("touch two"), say("Both made.")]);
        page.await_text("Allow once");
        page.click("Session settings");
        page.click("Yolo");
        page.await_text("Both made.");
        page.choose("Model", "mock/other");
        page.await_text("build · other");
        page.choose("Agent", "plan");
        page.await_text("plan · other");
        page.click("Local");
        page.inspect("settings");
        page.press("Escape");
        page.await_text("In use at the desk");
        self.say("from the bus");
        page.await_text("Held");
        page.inspect("held");
        assert!(self.app.sandbox.model.calls("from the bus").is_empty());
        page.click("Take over");
        page.await_end("echo: from the bus");
        assert_eq!(self.app.sandbox.model.calls("from the bus")[0].model(), "other");
    }

    fn attachments_arrive_and_a_failed_prompt_is_kept(&self) {
        let page = &self.page;
        self.enter("Read the report");
        self.app.write("core.bin", [0, 1, 2]);
        self.app.write("réport.txt", "quarterly figures");
        page.attach(&self.app.path.join("core.bin"));
        page.fill("Message", "sum it up");
        page.click("Send");
        page.await_text("OpenCode cannot read core.bin");
        page.click("Remove core.bin");
        page.attach(&self.app.path.join("réport.txt"));
        page.control("Message", "it.value === 'sum it up'");
        page.inspect("attachment");
        self.say("sum it up");
        page.await_end("echo:");
        assert!(
            page.text().contains("réport.txt")
                && self.app.sandbox.model.calls("sum it up")[0].mentions("quarterly figures")
        );

        self.run([fail(401, "the key has expired")]);
        page.control("Try again", "it.closest('section').innerText.includes('the key has expired')");
        page.reload();
        page.control("Try again", "true");
        page.inspect("failure");
        page.click("Dismiss");
        page.await_no_text("Try again");
    }

    fn a_session_starts_in_a_worktree_and_is_renamed_and_deleted(&self) {
        let (page, script) = (&self.page, self.app.script([shell("touch made-there"), say("Made it.")]));
        page.reload();
        page.await_text("Read the report");
        page.control_network();
        page.eval("held = ['home']; unanswered = ['start']");
        page.click("All sessions");
        page.click("New");
        page.eval("release()");
        page.fill("Prompt", &script.prompt);
        page.choose("Model", "mock/other");
        page.fill("New worktree", "login");
        page.click("Yolo");
        page.inspect("new");
        page.click("Start session");
        page.await_text("No connection");
        page.eval("unanswered = []");
        page.click("Start session");
        page.await_end("Made it.");
        assert!(self.app.has(".worktrees/login/made-there") && page.text().contains("shop/login"));
        assert_eq!(script.calls()[0].model(), "other");
        page.click("Session settings");
        page.fill("Name", "<b>Login</b>");
        page.press("Enter");
        page.await_no_text("Rename");
        page.await_text("<b>Login</b>");
        page.click("Session settings");
        page.click("Delete");
        page.click("Delete for good");
        page.await_text("Read the report");
        page.await_no_text("<b>Login</b>");
        page.fill("Search sessions", "CART shop");
        page.await_no_text("Read the report");
        page.await_text("Fix the cart total");
    }

    fn a_long_history_is_paged(&self) {
        let (page, api) = (&self.page, self.app.api());
        let id = api.create_session("A long talk");
        (10..27).for_each(|number| api.converse(&id, &format!("turn {number}")));
        page.open(&format!("{}#/{id}", self.url));
        assert!(!page.await_text("echo: turn 26").contains("turn 10"));
        // Nobody can scroll before the first frame, which goes to the end.
        page.await_frames();
        wait_until("the start of the history", || {
            page.eval("document.querySelector('main .scroller').scrollTop = 0");
            page.text().contains("echo: turn 10")
        });
        api.converse(&id, "turn 27");
        let shown = page.await_text("echo: turn 27");
        let answers: Vec<_> =
            shown.lines().filter_map(|it| it.strip_prefix("echo: turn ")?.parse::<u32>().ok()).collect();
        assert_eq!(answers, (10..28).collect::<Vec<_>>());
        page.click("Jump to the end");
    }

    fn a_desktop_is_used_by_keyboard_and_is_sent_no_secret(&self) {
        let page = &self.page;
        page.resize(false);
        let id = self.enter("At the desk");
        page.control("Message", "it === document.activeElement");
        page.fill("Message", "by Enter");
        page.press("Enter");
        page.await_end("echo: by Enter");
        page.inspect("desktop");
        // Stop is on the way for as long as the server calls the session busy.
        wait_until("Tab to reach the settings", || {
            page.press("Tab");
            page.eval("document.activeElement.title") == "Model, agent and modes"
        });
        page.press("Enter");
        page.await_text("Rename");
        page.press("Escape");
        page.control("Model, agent and modes", "it === document.activeElement");
        page.resize(true);

        let ask = format!(
            "(it) => fetch(`api/${{it}}`, {{method: 'POST', body: '{}'}}).then((it) => it.text())",
            json!({"session": id})
        );
        let sent = page.eval(&format!("Promise.all(['home', 'catalog', 'session', 'facts'].map({ask}))")).to_string();
        let secrets = ["key-", &self.app.sandbox.password, &self.app.sandbox.model.url()];
        assert!(sent.contains("mock/other") && !secrets.iter().any(|it| sent.contains(it)), "{sent}");
    }

    fn a_lost_connection_loses_nothing(&self) {
        let (page, model) = (&self.page, &self.app.sandbox.model);
        let id = self.enter("On the train");
        page.set_offline(true);
        page.fill("Message", "typed in a tunnel");
        page.click("Send");
        page.await_text("No connection");
        page.await_text("Reconnecting");
        page.inspect("offline");
        self.app.api().converse(&id, "meanwhile");
        page.set_offline(false);
        page.await_text("echo: meanwhile");

        page.control_network();
        page.eval("unanswered = ['send']");
        page.click("Send");
        page.await_end("echo: typed in a tunnel");
        self.app.agentp(&["runner", "stop"]).success();
        page.await_text("Reconnecting");
        self.app.agentp(&["runner", "start"]).text();
        page.await_no_text("Reconnecting");
        page.reload();
        page.control("Message", "it.value === 'typed in a tunnel'");
        page.click("Send");
        page.control("Message", "it.value === ''");
        self.say("and once more");
        page.await_end("echo: and once more");
        assert_eq!(page.text().matches("echo: typed in a tunnel").count(), 1);

        self.app.sandbox.crash_servers();
        wait_until("the server to be missed", || self.app.ocmux(&["list"]).output().stdout.contains("dead"));
        self.say("after the crash");
        page.await_end("echo: after the crash");
        assert_eq!(model.calls("after the crash").len(), 1);

        self.app.agentp(&["web", "logout"]).success();
        page.reload();
        page.await_text("Run agentp web");
        page.inspect("signed-out");
    }
}
