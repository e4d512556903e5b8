//! The page's controls under a mouse, on a slow network and beside another tab.

use serde_json::json;

use crate::support::{Browser, Project};

/// Holds the requests to the routes in `held` until `release()`, and fails those in `broken`.
const NETWORK: &str = "{
    const real = fetch, waiting = []
    Object.assign(window, {held: [], broken: []})
    window.release = () => { held = []; waiting.splice(0).forEach((it) => it()) }
    window.fetch = async (url, more) => {
        const route = url.replace('api/', '')
        if (held.includes(route)) await new Promise((resume) => waiting.push(resume))
        if (broken.includes(route)) throw new Error()
        return real(url, more)
    }
}";

/// A scene on a served project, in a browser that is signed in.
pub fn controls_do_what_they_show(app: &Project, page: &Browser) {
    let id = app.api().create_session("Controls");
    page.resize(false);
    page.eval(NETWORK);
    settings_open_before_the_session_has_loaded(page, &id);
    page.click("Name");
    page.control("Name", "it === document.activeElement");
    settings_show_what_was_accepted(page);
    a_failure_shows_in_the_topmost_sheet(page);
    another_tab_cannot_make_a_prompt_look_sent(page, &id);
    changes_are_not_shown_under_the_wrong_scope(app, page);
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
}

fn changes_are_not_shown_under_the_wrong_scope(app: &Project, page: &Browser) {
    app.write("by-hand.txt", "mine\n");
    page.click("Changes");
    page.click("Working tree");
    page.await_text("by-hand.txt");
    page.eval(NETWORK);
    page.eval("held = ['changes']");
    page.click("Last turn");
    page.await_no_text("by-hand.txt");
    page.eval("release()");
}
