//! Headless Chromium, driven over its DevTools pipe as a person would use it: by the names on the controls.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

use base64::Engine;
use serde_json::{Value, json};

use super::{Sandbox, poll, serial};

const FLAGS: [&str; 10] = [
    "--headless",
    "--remote-debugging-pipe",
    // Containers seldom allow its sandbox, and it loads only our own page.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    // Browsers shun this one, and `free_port` may give it.
    "--explicitly-allowed-ports=10080",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// The last visible control with this name, within the dialog if one is open.
const FIND: &str = r#"(name) => [...([...document.querySelectorAll("dialog")].pop() ?? document)
    .querySelectorAll("a, button, summary, input, select, textarea")].filter((it) => it.checkVisibility() && !it.closest("[aria-busy]"))
    .findLast((it) => [it.ariaLabel, it.title, it.labels?.[0]?.innerText, it.innerText].some((it) => it?.split("\n").includes(name)))"#;

const NETWORK: &str = "{
    const real = fetch, waiting = []
    Object.assign(window, {held: [], broken: [], unanswered: [], answered: []})
    window.release = () => { held = []; waiting.splice(0).forEach((it) => it()) }
    window.fetch = async (url, more) => {
        const route = url.replace('api/', '')
        if (held.includes(route)) await new Promise((resume) => waiting.push(resume))
        if (broken.includes(route)) throw new Error()
        const reply = await real(url, more)
        if (unanswered.includes(route)) throw new Error()
        answered.push(route)
        return reply
    }
}";

pub struct Browser {
    process: Child,
    pipe: RefCell<(PipeWriter, BufReader<PipeReader>)>,
    tab: Value,
    is_phone: Cell<bool>,
    /// Uncaught errors, and what the content security policy has blocked.
    faults: RefCell<Vec<String>>,
}

impl Browser {
    /// It has a phone's screen and an empty profile.
    pub fn start(sandbox: &Sandbox) -> Browser {
        let ((its_input, orders), (replies, its_output)) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
        let profile = format!("--user-data-dir={}/chromium-{}", sandbox.root.display(), serial());
        let mut command = sandbox.run("chromium", &[&FLAGS[..], &[&profile]].concat()).command();
        let ends = [its_input.as_raw_fd(), its_output.as_raw_fd()];
        // SAFETY: both calls are safe between fork and exec. Copying first keeps one end from replacing the other.
        unsafe {
            command.pre_exec(move || {
                let [input, output] = ends.map(|it| libc::fcntl(it, libc::F_DUPFD_CLOEXEC, 10));
                libc::dup2(input, 3);
                libc::dup2(output, 4);
                Ok(())
            })
        };
        let process = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let process = process.expect("chromium is missing; use make, which installs it");
        drop((its_input, its_output));
        let pipe = RefCell::new((orders, BufReader::new(replies)));
        let mut browser =
            Browser { process, pipe, tab: Value::Null, is_phone: true.into(), faults: RefCell::default() };
        let target = browser.send("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.tab =
            browser.send("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        for domain in ["Runtime", "Log", "Network"] {
            browser.send(&format!("{domain}.enable"), json!({}));
        }
        browser.send("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(true);
        browser
    }

    /// One command of the DevTools protocol. Its result is null if it failed.
    pub fn send(&self, method: &str, params: Value) -> Value {
        self.send_together(method, &[params])
    }

    /// Gives the last one's result.
    fn send_together(&self, method: &str, all: &[Value]) -> Value {
        let ((orders, replies), mut id, mut written) = (&mut *self.pipe.borrow_mut(), 0, String::new());
        for params in all {
            id = serial();
            let mut order = json!({"id": id, "method": method, "params": params});
            if !self.tab.is_null() {
                order["sessionId"] = self.tab.clone();
            }
            written += &format!("{order}\0");
        }
        orders.write_all(written.as_bytes()).expect("Chromium has ended");
        loop {
            let mut bytes = Vec::new();
            replies.read_until(0, &mut bytes).unwrap();
            let mut message: Value =
                serde_json::from_slice(bytes.strip_suffix(&[0]).expect("Chromium has ended")).unwrap();
            if message["id"] == id {
                return message["result"].take();
            }
            if message["method"] == "Runtime.exceptionThrown" || message["params"]["entry"]["source"] == "security" {
                self.faults.borrow_mut().push(message["params"].to_string());
            }
        }
    }

    /// The value of a JavaScript expression, awaited if it is a promise. Null if it throws.
    pub fn eval(&self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut outcome = self.send("Runtime.evaluate", params);
        if outcome["exceptionDetails"].is_null() { outcome["result"]["value"].take() } else { Value::Null }
    }

    /// Loads the page afresh, also if only the fragment differs.
    pub fn open(&self, url: &str) {
        for url in ["about:blank", url] {
            let outcome = self.send("Page.navigate", json!({"url": url}));
            assert!(outcome["errorText"].is_null(), "cannot open {url}: {outcome}");
        }
    }

    pub fn reload(&self) {
        self.open(self.eval("location.href").as_str().unwrap());
    }

    pub fn resize(&self, is_phone: bool) {
        let (width, height, scale) = if is_phone { (390, 780, 2) } else { (1280, 800, 1) };
        let screen = json!({"width": width, "height": height, "screenWidth": width, "screenHeight": height,
            "deviceScaleFactor": scale, "mobile": is_phone});
        self.send("Emulation.setDeviceMetricsOverride", screen);
        self.is_phone.set(is_phone);
        self.await_true(&format!("screen.width === {width}"));
        self.await_frames();
    }

    /// Also for the scroll and resize events that those frames bring.
    pub fn await_frames(&self) {
        self.eval("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))");
    }

    pub fn set_offline(&self, offline: bool) {
        let conditions = json!({"offline": offline, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1});
        self.send("Network.emulateNetworkConditions", conditions);
    }

    /// Until the next load, requests to the routes in the page's list `held` wait for `release()`, those in `broken`
    /// never leave, and those in `unanswered` lose their reply. `answered` has the route of each reply.
    pub fn control_network(&self) {
        self.eval(NETWORK);
    }

    /// All that is displayed, scrolled into view or not.
    pub fn text(&self) -> String {
        self.eval("document.body.innerText").as_str().unwrap_or_default().into()
    }

    #[track_caller]
    fn wait<T>(&self, what: &str, ask: impl FnMut() -> Option<T>) -> T {
        let answer = poll(ask);
        assert!(self.faults.borrow().is_empty(), "the page has faults: {:#?}", self.faults.borrow());
        let Some(answer) = answer else { panic!("waited in vain for {what}; the page shows:\n{}", self.text()) };
        answer
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) -> String {
        self.wait(&format!("{text:?}"), || Some(self.text()).filter(|it| it.contains(text)))
    }

    #[track_caller]
    pub fn await_no_text(&self, text: &str) {
        self.wait(&format!("{text:?} to go"), || (!self.text().contains(text)).then_some(()));
    }

    #[track_caller]
    pub fn await_true(&self, expression: &str) {
        self.wait(expression, || (self.eval(expression) == true).then_some(()));
    }

    /// The history is read after the session's state, so it can show the answer to a prompt that still shows as queued.
    #[track_caller]
    pub fn await_end(&self, text: &str) {
        self.await_text(text);
        self.await_true("!document.body.innerText.includes('Working') && !document.querySelector('.queued')");
    }

    /// Waits until an expression about the named control, which is `it`, is neither null nor false.
    #[track_caller]
    pub fn control(&self, name: &str, expression: &str) -> Value {
        let asked = format!("((it) => it && ({expression}))(({FIND})({}))", json!(name));
        self.wait(&format!("{name:?} with {expression}"), || {
            Some(self.eval(&asked)).filter(|it| !it.is_null() && *it != false)
        })
    }

    /// With the mouse, so a control that something covers is not pressed. If it has moved meanwhile, it is aimed at again.
    #[track_caller]
    pub fn click(&self, name: &str) {
        let aim = r#"(() => {
            it.scrollIntoView({block: "nearest"})
            const box = it.getBoundingClientRect(), at = [box.x + box.width / 2, box.y + box.height / 2]
            window.wasHit = false
            window.judge ??= (event) => {
                if (!event.isTrusted) return
                removeEventListener("click", judge, true)
                window.wasHit = window.aimed.contains(event.target)
                if (!wasHit) event.stopPropagation(), event.preventDefault()
            }
            window.aimed = it
            addEventListener("click", judge, true)
            return it.contains(document.elementFromPoint(...at)) && at
        })()"#;
        self.wait(&format!("a click on {name:?}"), || {
            let at = self.control(name, aim);
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1});
                self.send("Input.dispatchMouseEvent", event);
            }
            (self.eval("window.wasHit") == true).then_some(())
        });
    }

    /// With a finger, and without the pause that would make it a long press.
    pub fn tap(&self, point: Value) {
        let ends =
            [json!({"type": "touchStart", "touchPoints": [point]}), json!({"type": "touchEnd", "touchPoints": []})];
        self.send_together("Input.dispatchTouchEvent", &ends);
    }

    /// Replaces what the field holds.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        self.click(name);
        self.control(name, "it === document.activeElement && (it.select(), true)");
        self.send("Input.insertText", json!({"text": text}));
        self.control(name, &format!("it.value === {}", json!(text)));
    }

    #[track_caller]
    pub fn choose(&self, name: &str, value: &str) {
        self.control(
            name,
            &format!("it.value = {0}, it.value === {0} && it.dispatchEvent(new Event('change'))", json!(value)),
        );
    }

    /// `Enter`, `Tab` or `Escape`.
    pub fn press(&self, key: &str) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            _ => (27, ""),
        };
        for kind in ["keyDown", "keyUp"] {
            self.send(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            );
        }
    }

    pub fn attach(&self, file: &Path) {
        let input = self.send("Runtime.evaluate", json!({"expression": "document.querySelector('[type=file]')"}));
        self.send("DOM.setFileInputFiles", json!({"objectId": input["result"]["objectId"], "files": [file]}));
        self.control(&format!("Remove {}", file.file_name().unwrap().display()), "true");
    }

    /// Checks that nothing is wider than the screen and that a screen reader has a name for each control. With
    /// `SCREENSHOTS` set to a folder, it also saves the screen there at both sizes, light and dark.
    #[track_caller]
    pub fn inspect(&self, name: &str) {
        let wide =
            "[...document.querySelectorAll('html, dialog, .scroller')].some((it) => it.scrollWidth > it.clientWidth)";
        assert_eq!(self.eval(wide), false, "{name} is wider than the screen");
        for node in self.send("Accessibility.getFullAXTree", json!({}))["nodes"].as_array().unwrap() {
            let controls =
                ["button", "link", "textbox", "searchbox", "combobox", "switch", "radio", "checkbox", "dialog"];
            let is_control = controls.iter().any(|it| node["role"]["value"] == *it);
            assert!(!is_control || node["name"]["value"] != "", "a control in {name} has no name: {node}");
        }
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return };
        self.eval(r"document.querySelectorAll('.prompt p').forEach((it) => it.innerText = it.innerText.replace(/ script-\d+-go/, ''))");
        let was_phone = self.is_phone.get();
        for (size, scheme) in [("desktop", "dark"), ("desktop", "light"), ("phone", "dark"), ("phone", "light")] {
            self.resize(size == "phone");
            self.send(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            self.eval("new Promise((resolve) => setTimeout(resolve, 400))");
            let shot = self.send("Page.captureScreenshot", json!({}));
            let png = base64::engine::general_purpose::STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
            std::fs::write(Path::new(&folder).join(format!("{name}-{size}-{scheme}.png")), png).unwrap();
        }
        self.resize(was_phone);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It may have ended already. Its helpers end with it, or with the sandbox.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
