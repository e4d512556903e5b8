//! The page's requests, from a browser that is signed in.

use serde_json::{Value, json};

use super::{FEW_ROUNDS, LONG, ROUNDS, SHORT, World};
use crate::support::model::{Gate, fail, say};
use crate::support::{serial, wait_for, wait_until};

impl World<'_> {
    pub(super) fn sign_in(&self) {
        self.page.open(&self.link());
        self.page.await_text("app0");
        // An open list would be fetched again at every change.
        self.page.eval("location.assign('icon.svg')");
    }

    fn link(&self) -> String {
        self.projects[LONG].agentp(&["web"]).text().trim().into()
    }

    /// The browser keeps the reply for `last_reply`, because carrying it here takes time.
    fn post(&self, route: &str, body: &Value) {
        let request =
            json!({"method": "POST", "headers": {"Content-Type": "application/json"}, "body": body.to_string()});
        let keep = "async (it) => ((globalThis.reply = await it.text()), it.ok || reply)";
        assert_eq!(self.page.eval(&format!("fetch('api/{route}', {request}).then({keep})")), true, "{route} {body}");
    }

    fn last_reply(&self) -> Value {
        serde_json::from_str(self.page.eval("reply").as_str().unwrap()).unwrap()
    }

    fn request(&self, route: &str, body: &Value) {
        self.sample(&format!("page: {route}"), || self.post(route, body));
    }

    pub(super) fn act(&self, session: &str, action: Value) {
        let name = action.as_str().or_else(|| Some(action.as_object()?.keys().next()?)).unwrap();
        self.sample(&format!("page: {name}"), || self.post("act", &json!({"session": session, "action": action})));
    }

    fn view(&self, session: &str) -> Value {
        self.post("session", &json!({"session": session}));
        self.last_reply()
    }

    /// The id of the first thing in one of the view's lists, once there is one.
    pub(super) fn first_in(&self, session: &str, list: &str) -> Value {
        wait_for(list, || self.view(session)[list].get(0).map(|it| it["id"].clone()))
    }

    fn await_rest(&self, session: &str) {
        let is_at_rest = |view: Value| view["is_busy"] == false && view["queued"] == 0;
        wait_until("the session to rest", || is_at_rest(self.view(session)));
    }
}

pub fn reading(world: &World) {
    let (id, directory) = (&world.long_session, world.owned(LONG).0.directory());
    let (session, older) = (json!({"session": id}), world.view(id)["page"]["older"].take());
    assert!(older.is_string(), "{older}");
    for (route, body) in [
        ("home", &json!({})),
        ("session", &session),
        ("older", &json!({"session": id, "older": older})),
        ("facts", &session),
        ("catalog", &session),
        ("changes", &json!({"session": id, "is_working_tree": true})),
        ("undo-preview", &session),
        ("serve", &json!({"project": directory})),
    ] {
        (0..ROUNDS).for_each(|_| world.request(route, body));
    }
    (0..ROUNDS).for_each(|_| world.request("sign-in", &json!({"code": world.link().split_once("#code=").unwrap().1})));
}

pub fn changing(world: &World) {
    let app = world.owned(SHORT).0;
    let api = app.api();
    for _ in 0..FEW_ROUNDS {
        world.request("start", &json!({"project": app.directory(), "text": "hi"}));
        let session = &api.create_session("Page");
        let message = |text: &str| json!({"session": session, "key": serial().to_string(), "text": text, "files": []});
        let act = |action| (world.act(session, action), world.await_rest(session));
        world.request("send", &message("hi"));
        world.await_rest(session);
        world.post("undo-preview", &json!({"session": session}));
        act(json!({"undo": world.last_reply()["fingerprint"]}));
        act(json!("redo"));
        act(json!("compact"));
        act(json!({"rename": "Renamed"}));
        act(json!({"model": "mock/other"}));
        act(json!({"agent": "build"}));
        act(json!({"yolo": false}));
        act(json!({"local": false}));

        world.post("send", &message(&app.script([fail(401, "no"), fail(401, "no")]).prompt));
        act(json!({"retry": world.first_in(session, "failures")}));
        act(json!({"dismiss": world.first_in(session, "failures")}));

        let gate = Gate::default();
        world.post("send", &message(&app.script([gate.hold().and(say("Held."))]).prompt));
        gate.await_arrival();
        for action in ["withdraw", "hurry"] {
            world.post("send", &message("waiting"));
            world.act(session, json!({action: world.first_in(session, "queue")}));
        }
        act(json!("stop"));
        world.act(session, json!("delete"));
    }
}
