//! The page: whether it is served, here and through the tunnel in front of it.

use std::time::Duration;

use super::{Finding, Subject};
use crate::error::Result;
use crate::http::{Http, HttpError, Request};
use crate::runner::control;
use crate::web::address::{self, Address};

pub const PAGE: Subject = Subject("page");

const PATIENCE: Duration = Duration::from_secs(8);

pub fn check() -> Result<Vec<Finding>> {
    let (wanted, turn_on) = (Address::wanted()?, "run `agentp web`");
    let Some(address) = address::stored()? else { return Ok(vec![PAGE.off("not turned on", turn_on)]) };
    if control::running()?.is_none() {
        return Ok(vec![PAGE.note("turned on, but the runner that serves it is not running", turn_on)]);
    }
    let mut findings = vec![reach(&address)];
    if wanted != address {
        findings.push(PAGE.note("its settings have changed since it was turned on", turn_on));
    }
    if !address.listen.ip().is_loopback() && !address.is_secure() {
        findings.push(PAGE.note("it is not encrypted", "use it only on a private network, or behind HTTPS"));
    }
    Ok(findings)
}

fn reach(address: &Address) -> Finding {
    let (direct, url) = (address.direct_url(), address.url());
    if knock(&direct) != Ok(Door::Ours) {
        return PAGE.fault(&format!("it is not served at {direct}"), "run `agentp web`, which says why");
    }
    let cure = format!("point the tunnel at {direct}, or correct AGENTP_WEB_URL and run `agentp web`");
    match knock(&url) {
        Ok(Door::Ours) => PAGE.fine(&format!("served at {url}")),
        Ok(Door::Other(301..=308 | 401)) => {
            PAGE.note(&format!("{url} asks for a login of its own, or leads elsewhere"), "try it in a browser")
        }
        Ok(Door::Other(status)) => PAGE.fault(&format!("{url} answers {status}, but not with the page"), &cure),
        Err(error) => PAGE.fault(&format!("{url} cannot be reached ({error})"), &cure),
    }
}

#[derive(PartialEq)]
enum Door {
    Ours,
    Other(u16),
}

/// Asks for the page itself, which needs no sign-in.
fn knock(origin: &str) -> std::result::Result<Door, HttpError> {
    let url = format!("{origin}/");
    let request = Request { method: "GET", url: &url, headers: &[], body: None, patience: Some(PATIENCE) };
    let response = Http::direct().send(&request)?;
    let status = response.status();
    let is_ours = String::from_utf8_lossy(&response.into_bytes()?).contains("<title>agentp");
    Ok(if is_ours { Door::Ours } else { Door::Other(status) })
}
