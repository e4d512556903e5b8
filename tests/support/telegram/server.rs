//! The HTTP side: routes, the record of calls, and injected faults.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tiny_http::{Request, Response, Server};

use super::methods;
use super::request::Params;
use super::rules::Refusal;
use super::state::{Call, Fault, Shared};

pub struct Listener {
    pub url: String,
    server: Arc<Server>,
}

struct Route {
    token: String,
    method: String,
    file_path: Option<String>,
}

type Reply = Result<Vec<u8>, Refusal>;

impl Listener {
    pub fn start(shared: &Arc<Shared>) -> Listener {
        // Accepted sockets inherit no-delay. Without it, mid-sized replies take 40 ms longer.
        let socket = TcpStream::from(OwnedFd::from(TcpListener::bind("127.0.0.1:0").unwrap()));
        socket.set_nodelay(true).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let server = Arc::new(Server::from_listener(TcpListener::from(OwnedFd::from(socket)), None).unwrap());
        let (accepting, shared) = (server.clone(), shared.clone());
        thread::spawn(move || {
            for request in accepting.incoming_requests() {
                let shared = shared.clone();
                thread::spawn(move || serve(&shared, request));
            }
        });
        Listener { url, server }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn serve(shared: &Shared, mut request: Request) {
    let mut body = Vec::new();
    if request.as_reader().read_to_end(&mut body).is_err() {
        return; // The client was killed halfway.
    }
    let content_type = request.headers().iter().find(|header| header.field.equiv("Content-Type"));
    let params = Params::read(content_type.map_or("", |header| header.value.as_str()), &body);
    let route = Route::parse(request.url());
    let index = shared.change(|state| {
        let params = Value::Object(params.fields.clone());
        state.calls.push(Call { method: route.method.clone(), params, status: None, arrived: Instant::now() });
        state.calls.len() - 1
    });
    let Some(reply) = reply_despite_faults(shared, &route, &params) else {
        return break_connection(request);
    };
    let (status, body) = reply.map_or_else(|refusal| (refusal.status, refusal_body(refusal)), |body| (200, body));
    shared.change(|state| state.calls[index].status = Some(status));
    let _client_may_be_gone = request.respond(Response::from_data(body).with_status_code(status));
}

/// `None` breaks the connection.
fn reply_despite_faults(shared: &Shared, route: &Route, params: &Params) -> Option<Reply> {
    let fault = {
        let mut state = shared.lock();
        if state.is_down {
            return None;
        }
        let next = state.faults.iter().position(|(method, _)| method.eq_ignore_ascii_case(&route.method));
        next.map(|at| state.faults.remove(at).1)
    };
    match fault {
        Some(Fault::Refuse(refusal)) => Some(Err(refusal)),
        Some(Fault::Hang) => {
            drop(shared.wait(Instant::now() + Duration::from_secs(3600), |state| state.is_stopped));
            None
        }
        Some(Fault::Drop) => {
            let _lost = reply(shared, route, params);
            None
        }
        // Only a poll lasts long enough to be cut off by an outage.
        None => Some(reply(shared, route, params))
            .filter(|_| !(route.method.eq_ignore_ascii_case("getUpdates") && shared.lock().is_down)),
    }
}

fn reply(shared: &Shared, route: &Route, params: &Params) -> Reply {
    if route.token != shared.lock().token {
        return Err(Refusal::new(401, "Unauthorized"));
    }
    let reply = match &route.file_path {
        Some(path) => methods::download(&shared.lock(), path),
        None => methods::call(shared, &route.method.to_lowercase(), params)
            .map(|result| json!({"ok": true, "result": result}).to_string().into_bytes()),
    };
    if let Err(Refusal { status: 400 | 404 | 413, description, parameters: None }) = &reply {
        shared.change(|state| state.refusals.push(format!("{}: {description}", route.method)));
    }
    reply
}

fn refusal_body(Refusal { status, description, parameters }: Refusal) -> Vec<u8> {
    if matches!(status, 502 | 504) {
        return format!("<html><h1>{status} {description}</h1></html>").into_bytes();
    }
    let mut body = json!({"ok": false, "error_code": status, "description": description});
    if let Some(parameters) = parameters {
        body["parameters"] = parameters;
    }
    body.to_string().into_bytes()
}

/// tiny_http cannot close a connection, so this sends something that is not HTTP, and the client hangs up.
fn break_connection(request: Request) {
    let mut writer = request.into_writer();
    let _client_may_be_gone = writer.write_all(b"\0broken\r\n\r\n").and_then(|()| writer.flush());
}

impl Route {
    fn parse(url: &str) -> Route {
        let split = |prefix| url.strip_prefix(prefix)?.split_once('/');
        if let Some((token, path)) = split("/file/bot") {
            return Route { token: token.into(), method: "download".into(), file_path: Some(path.into()) };
        }
        let (token, method) = split("/bot").unwrap_or(("", url));
        Route { token: token.into(), method: method.into(), file_path: None }
    }
}
