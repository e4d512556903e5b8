//! Where the page listens, and under which names a browser may reach it. While this is stored, the page is on.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config;
use crate::error::{Error, Result, fail};
use crate::listener::Listener;
use crate::store::{self, stored};

const LISTEN: &str = "AGENTP_WEB_LISTEN";
const URL: &str = "AGENTP_WEB_URL";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// With port 0, any port will do.
    pub listen: SocketAddr,
    /// The port last listened on. It is kept, so that an open page finds the next runner.
    pub port: u16,
    /// The origin of a tunnel or proxy in front.
    pub url: Option<String>,
}

stored!(Address, 1, "web/address.json");

fn path() -> PathBuf {
    store::path("web/address.json")
}

pub fn stored() -> Result<Option<Address>> {
    store::read(&path())
}

pub fn forget() -> Result<()> {
    store::remove(&path())
}

impl Address {
    /// What the settings say. With none, a page that is on stays where it is.
    pub fn wanted() -> Result<Address> {
        match (config::get(LISTEN), config::get(URL), stored()?) {
            (None, None, Some(before)) => Ok(before),
            (listen, url, before) => Ok(Address {
                port: before.map_or(0, |it| it.port),
                ..Address::parse(listen.as_deref(), url.as_deref())?
            }),
        }
    }

    fn parse(listen: Option<&str>, url: Option<&str>) -> Result<Address> {
        let typed = listen.unwrap_or("0").trim().to_ascii_lowercase();
        let port = typed.strip_prefix("localhost:").or(typed.strip_prefix(':')).unwrap_or(&typed);
        let Ok(listen) = port.parse().map(|it| SocketAddr::from((Ipv4Addr::LOCALHOST, it))).or(typed.parse()) else {
            fail!("{LISTEN} is '{typed}'; set it to a port, or to an IP address and a port, such as 127.0.0.1:4097");
        };
        if listen.ip().is_unspecified() && url.is_none() {
            fail!("{LISTEN} is {listen}, which no browser can open; set {URL} to the address that it should use");
        }
        Ok(Address { listen, port: 0, url: url.map(origin).transpose()? })
    }

    pub(super) fn bind(self) -> Result<(Listener, Address)> {
        let earlier = (self.listen.port() == 0).then(|| Listener::bind((self.listen.ip(), self.port).into()).ok());
        let cure = |error| Error::failed(format!("{error}; free that address, or set {LISTEN} to another"));
        let listener = earlier.flatten().map_or_else(|| Listener::bind(self.listen).map_err(cure), Ok)?;
        let address = Address { port: listener.port()?, ..self }.store()?;
        Ok((listener, address))
    }

    pub(super) fn store(self) -> Result<Address> {
        store::write(&path(), &self).map(|()| self)
    }

    /// What the user opens.
    pub fn url(&self) -> String {
        self.url.clone().unwrap_or_else(|| self.direct_url())
    }

    pub fn is_secure(&self) -> bool {
        self.url().starts_with("https://")
    }

    /// Any other name that leads here is somebody else's site, whose DNS has been pointed at this machine.
    pub(super) fn origins(&self) -> [String; 3] {
        [self.url(), self.direct_url(), format!("http://localhost:{}", self.port)]
    }

    pub fn direct_url(&self) -> String {
        let ip = Some(self.listen.ip()).filter(|it| !it.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let url = format!("http://{}", SocketAddr::new(ip, self.port));
        url.strip_suffix(":80").unwrap_or(&url).into()
    }
}

/// As a browser would spell it.
fn origin(typed: &str) -> Result<String> {
    let url = typed.trim().trim_end_matches('/').to_ascii_lowercase();
    let is_host =
        |it: &str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_:[]".contains(&it));
    match url.split_once("://") {
        Some(("http", host)) if is_host(host) => Ok(url.strip_suffix(":80").unwrap_or(&url).into()),
        Some(("https", host)) if is_host(host) => Ok(url.strip_suffix(":443").unwrap_or(&url).into()),
        _ => fail!("{URL} is '{typed}'; set it to a scheme and a host with no path, such as https://agent.example.com"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_as_people_write_them() {
        for listen in ["4097", " :4097\r", "LocalHost:4097", "127.0.0.1:4097"] {
            let address = Address::parse(Some(listen), Some("HTTPS://Agent.Example:443/ ")).unwrap();
            assert_eq!(
                (address.listen.to_string(), address.url()),
                ("127.0.0.1:4097".into(), "https://agent.example".into())
            );
        }
    }

    #[test]
    fn a_wrong_setting_is_named() {
        for (listen, url, named) in [
            ("somewhere", None, LISTEN),
            ("70000", None, LISTEN),
            ("0.0.0.0:4097", None, URL),
            ("4097", Some("agent.example"), URL),
            ("4097", Some("https://agent.example/page"), "no path"),
        ] {
            assert!(Address::parse(Some(listen), url).unwrap_err().message.contains(named), "{listen} {url:?}");
        }
    }
}
