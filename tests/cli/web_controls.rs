//! The page's controls under a mouse and a finger, on a slow network and beside another tab.

use serde_json::{Value, json};

use crate::support::{Browser, Project, poll};

/// A scene on a served project, in a browser that is signed in.
pub fn controls_do_what_they_show(app: &Project, page: &Browser) {
    let id = app.api().create_session("Controls");
    page.resize(false);
    page.control_network();
    settings_open_before_the_session_has_loaded(page, &id);
    page.click("Name");
    page.control("Name", "it === document.activeElement");
    settings_show_what_was_accepted(page);
    a_failure_shows_in_the_topmost_sheet(page);
    another_tab_cannot_make_a_prompt_look_sent(page, &id);
    page.fill("Message", "/Compact ");
    page.click("Send");
    page.await_text("so nothing was sent");
    the_history_moves_only_as_it_is_scrolled(page);
    a_file_can_be_dropped_anywhere(app, page);
    a_tap_presses_only_what_was_seen(page);
    changes_are_not_shown_under_the_wrong_scope(app, page);
    page.resize(true);
}

fn middle_of(page: &Browser, selector: &str) -> Value {
    let area = format!("document.querySelector({}).getBoundingClientRect()", json!(selector));
    page.eval(&format!("((it) => ({{x: it.x + it.width / 2, y: it.y + it.height / 2}}))({area})"))
}

/// Returns the id or else the tag of the element that has got the click.
fn tap(page: &Browser, selector: &str) -> Value {
    page.eval("window.tapped = null; addEventListener('click', (it) => tapped = it.target.id || it.target.tagName, {capture: true, once: true})");
    // A finger lands on what has been drawn.
    page.await_frames();
    page.tap(middle_of(page, selector));
    poll(|| Some(page.eval("tapped")).filter(Value::is_string)).expect("the tap made no click")
}

fn the_history_moves_only_as_it_is_scrolled(page: &Browser) {
    page.fill("Message", &format!("tall{}", "\nline".repeat(60)));
    page.click("Send");
    page.await_end("echo: tall");
    page.fill("Message", "a");
    page.eval(
        "window.view = document.querySelector('main .scroller')
        window.block = view.querySelector('.history').appendChild(document.createElement('div'))
        window.setHeight = (pixels) => (block.style.height = `${pixels}px`, view.scrollHeight)
        window.type = (text) => document.execCommand('insertText', false, text)",
    );
    let is_following =
        "document.querySelector('.jump').hidden && view.scrollHeight - view.clientHeight - view.scrollTop < 2";
    // Each line happens within one frame, and lays the page out on the way, which is when a browser cuts a scroll short.
    for change in [
        "setHeight(200)",
        r"setHeight(100); type(' draft\n'.repeat(8))",
        "type('goes on')",
        "setHeight(0); setHeight(100)",
        "document.activeElement.select(); type('short'); setHeight(400)",
        "setHeight(0)",
    ] {
        assert!(!page.eval(change).is_null(), "{change} has failed");
        page.await_frames();
        assert_eq!(page.eval(is_following), true, "after {change}");
    }

    // Text that grows while the view follows the end would undo each such step.
    let at = middle_of(page, "main .scroller");
    let step = json!({"type": "mouseWheel", "x": at["x"], "y": at["y"], "deltaX": 0, "deltaY": -12});
    page.send("Input.dispatchMouseEvent", step);
    page.click("Jump to the end");
    page.await_true(is_following);
    page.eval("view.scrollTop -= 12; setHeight(20)");
    page.click("Jump to the end");
    page.await_true(is_following);
    page.eval("setHeight(300)");
    page.await_frames();
    page.eval("setHeight(0)");
    page.await_true("view.scrollHeight - view.querySelector('.column').clientHeight < 2");
}

fn a_file_can_be_dropped_anywhere(app: &Project, page: &Browser) {
    app.write("dropped.txt", "text\n");
    let at = middle_of(page, "main .scroller");
    let data = json!({"items": [], "files": [app.path.join("dropped.txt")], "dragOperationsMask": 1});
    for kind in ["dragEnter", "dragOver", "drop"] {
        page.send("Input.dispatchDragEvent", json!({"type": kind, "x": at["x"], "y": at["y"], "data": data}));
    }
    page.click("Remove dropped.txt");
}

fn a_tap_presses_only_what_was_seen(page: &Browser) {
    page.resize(true);
    page.send("Emulation.setTouchEmulationEnabled", json!({"enabled": true}));
    page.click("Session settings");
    // The moment for which a new question takes no tap now lasts as long as this test needs.
    page.send("Animation.setPlaybackRate", json!({"playbackRate": 0}));
    page.click("Delete");
    page.control("Delete for good", "true");
    assert_ne!(tap(page, "dialog:last-of-type .danger"), "BUTTON", "a double tap deletes");
    page.send("Animation.setPlaybackRate", json!({"playbackRate": 1}));
    page.click("Cancel");
    page.await_no_text("Delete for good");
    assert_eq!(tap(page, ".back"), "DIALOG", "a tap beside a sheet goes through");
    page.await_no_text("Rename");

    page.control_network();
    page.eval("broken = ['send']");
    page.click("Send");
    page.await_text("No connection");
    assert_eq!(tap(page, "#toast"), "toast", "a tap on a complaint goes through");
    page.await_no_text("No connection");
    page.eval("broken = []");
    page.fill("Message", "");
    page.send("Emulation.setTouchEmulationEnabled", json!({"enabled": false}));
    page.resize(false);
}

fn settings_open_before_the_session_has_loaded(page: &Browser, id: &str) {
    page.eval(&format!("held = ['session']; location.hash = '#/{id}'"));
    page.await_text("Loading…");
    page.click("Session settings");
    page.eval("release()");
    page.control("Name", "it.value === 'Controls'");
    page.control("Agent", "it.value === 'build'");
}

fn settings_show_what_was_accepted(page: &Browser) {
    page.eval("held = ['act']");
    page.click("Yolo");
    page.click("Yolo");
    page.click("Local");
    page.eval("release()");
    page.await_text("In use at the desk");
    page.click("Local");
    page.await_no_text("In use at the desk");
    page.await_true("answered.filter((it) => it === 'act').length === 4");
    page.control("Yolo", "!it.checked && !document.querySelector('main .tag.yolo')");

    page.eval("broken = ['act']");
    page.choose("Agent", "plan");
    page.await_text("No connection");
    page.control("Agent", "it.value === 'build'");
}

fn a_failure_shows_in_the_topmost_sheet(page: &Browser) {
    page.click("Delete");
    page.click("Delete for good");
    page.control("Delete for good", "it.closest('dialog').innerText.includes('No connection')");
    page.click("Cancel");
    page.await_no_text("Delete for good");
    page.click("Close");
}

fn another_tab_cannot_make_a_prompt_look_sent(page: &Browser, id: &str) {
    let name = json!(format!("{id}.key"));
    page.fill("Message", "from one tab");
    let used = page.eval(&format!("localStorage.getItem({name})"));
    page.click("Send");
    page.await_text("echo: from one tab");
    page.control("Message", "it.value === ''");
    page.fill("Message", "from the other");
    page.reload();
    page.control("Message", "it.value === 'from the other'");
    page.eval(&format!("localStorage.setItem({name}, {used})"));
    page.click("Send");
    page.await_text("echo: from the other");
    page.control("Message", "it.value === ''");
}

fn changes_are_not_shown_under_the_wrong_scope(app: &Project, page: &Browser) {
    app.write("by-hand.txt", "mine\n");
    page.click("Changes");
    page.click("Working tree");
    page.await_text("by-hand.txt");
    page.control_network();
    page.eval("held = ['changes']");
    page.click("Last turn");
    page.await_no_text("by-hand.txt");
    page.eval("release()");
}
