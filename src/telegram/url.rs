//! The little that we need to know about web addresses.

use std::net::IpAddr;

/// Keeps one link from using up a message's allowance for entities.
const MAX_LINK_BYTES: usize = 2048;

/// The host of a well-formed `http` or `https` address that has no login in it.
pub(super) fn web_host(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, port),
        _ => (authority, "80"),
    };
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    let is_valid = ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web))
        && !url.contains(|c: char| c.is_whitespace() || c.is_control())
        && port.bytes().all(|byte| byte.is_ascii_digit())
        && port.parse::<u16>().is_ok_and(|port| port > 0)
        && (ip_address(host).is_some() || host.split('.').all(is_label));
    is_valid.then_some(host)
}

/// One link that Telegram refuses fails the whole message, so this errs on the side of no.
pub(super) fn is_linkable(url: &str) -> bool {
    url.len() <= MAX_LINK_BYTES && web_host(url).is_some_and(|host| host.contains('.') && !is_loopback(host))
}

pub(super) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || ip_address(host).is_some_and(|ip| ip.to_canonical().is_loopback())
}

fn ip_address(host: &str) -> Option<IpAddr> {
    match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?.parse().ok().map(IpAddr::V6),
        None => host.parse().ok().map(IpAddr::V4),
    }
}
