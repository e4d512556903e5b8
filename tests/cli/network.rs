//! A network that drops, stalls and lies, between the pipe and a real server.

use std::io::Read;
use std::net::TcpListener;

use crate::support::model::{Gate, say, shell};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Generation, Project, Run, Sandbox, on_both, wait_until};

fn behind_proxy(generation: Generation) -> (Project<'static>, Proxy) {
    let sandbox = Sandbox::shared(generation);
    (sandbox.new_project(), Proxy::to(&sandbox.default_url()))
}

fn through(proxy: &Proxy, project: &Project, arguments: &[&str]) -> Run {
    project.agentp(&[&["--server", &proxy.url(), "-C", "."], arguments].concat())
}

on_both!(the_answer_and_requests_arrive_without_any_event);
fn the_answer_and_requests_arrive_without_any_event(generation: Generation) {
    let (app, proxy) = behind_proxy(generation);
    for fault in [Fault::CloseAfter("server.connected"), Fault::StallAfter("server.connected"), Fault::Drop] {
        proxy.heal();
        proxy.always("/event", fault);
        let script = app.script([shell("touch a"), say("Whole.")]);
        through(&proxy, &app, &["--yolo", &script.prompt]).stdout("Whole.\n").success();
    }
}

on_both!(an_outage_in_the_middle_of_the_answer_loses_nothing);
fn an_outage_in_the_middle_of_the_answer_loses_nothing(generation: Generation) {
    let ((app, proxy), gate) = (behind_proxy(generation), Gate::default());
    let script = app.script([say("Before, ").and(gate.hold()).and(say("during."))]);
    let call = through(&proxy, &app, &["--json", &script.prompt]).stdout_has(r#""text":"Before, during.""#).spawn();
    call.await_output("Before, ");
    proxy.always("/", Fault::Drop);
    proxy.cut();
    wait_until("attempts to reconnect", || proxy.requests("/event").len() > 2);
    gate.open();
    app.api().await_idle(&script.calls()[0].session);
    proxy.heal();
    call.success();
}

on_both!(a_prompt_whose_receipt_is_lost_runs_once);
fn a_prompt_whose_receipt_is_lost_runs_once(generation: Generation) {
    let (app, proxy) = behind_proxy(generation);
    proxy.once("/prompt", Fault::LoseReply);
    let script = app.script([say("Once.")]);
    through(&proxy, &app, &[&script.prompt]).stdout("Once.\n").success();
    assert_eq!(script.calls().len(), 1);
}

/// All at once, since agentp waits half a minute for the start.
#[test]
fn a_prompt_that_never_starts_is_reported_and_a_silent_turn_outlasts_it() {
    let gate = Gate::default();
    let slow = [Generation::One, Generation::Two].map(|generation| {
        let app = Sandbox::shared(generation).new_project();
        let script = app.script([gate.hold().and(shell("touch late")), say("At last.")]);
        app.agentp(&["--yolo", &script.prompt]).stdout("At last.\n").spawn()
    });
    gate.await_arrivals(2);
    let calls = [Generation::One, Generation::Two].map(behind_proxy).map(|(app, proxy)| {
        proxy.always("/prompt", Fault::Answer(200, "{}".into()));
        (through(&proxy, &app, &["hi"]).stderr_has("never started").spawn(), proxy)
    });
    for (call, _proxy) in calls {
        call.status(1);
    }
    gate.open();
    for call in slow {
        call.success();
    }
}

on_both!(an_unknown_shape_is_reported_with_the_version);
fn an_unknown_shape_is_reported_with_the_version(generation: Generation) {
    let (app, proxy) = behind_proxy(generation);
    proxy.always("/session?", Fault::Answer(200, r#"{"items":[]}"#.into()));
    through(&proxy, &app, &["hi"]).stderr_has(&format!("OpenCode {}.", generation as u8)).failure("/session");
    proxy.always("/global/health", Fault::Answer(200, r#"{"healthy":true,"version":"1.2.0"}"#.into()));
    through(&proxy, &app, &["hi"]).failure("1.2.0 is not supported");
}

on_both!(a_wrong_password_names_the_variable);
fn a_wrong_password_names_the_variable(generation: Generation) {
    let sandbox = Sandbox::shared(generation);
    let (app, url) = (sandbox.new_project(), sandbox.default_url());
    let call =
        |address: &str| app.agentp(&["--server", address, "-C", ".", "hi"]).env("OPENCODE_SERVER_PASSWORD", "wr0ng");
    assert!(!call(&url).failure("OPENCODE_SERVER_PASSWORD").stderr.contains("wr0ng"));
    call(&url.replace("//", &format!("//opencode:{}@", sandbox.password))).stdout("echo: hi\n").success();
}

#[test]
fn an_https_address_is_never_spoken_to_in_the_clear() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (app, url) =
        (Sandbox::shared(Generation::Two).new_project(), format!("https://{}", listener.local_addr().unwrap()));
    let call = app.agentp(&["--server", &url, "hi"]).stderr_has("Error: ").spawn();
    let mut record = [0; 2];
    listener.accept().unwrap().0.read_exact(&mut record).unwrap();
    assert_eq!(record, [0x16, 3], "a TLS handshake");
    drop(listener);
    call.status(1);
}

#[test]
fn proxy_variables_do_not_capture_loopback() {
    let (app, proxy) = behind_proxy(Generation::Two);
    let variables = ["ALL_PROXY", "HTTP_PROXY", "http_proxy"];
    variables.iter().fold(app.agentp(&["hi"]), |call, name| call.env(name, proxy.url())).stdout("echo: hi\n").success();
    assert_eq!(proxy.requests(""), [""; 0]);
}
