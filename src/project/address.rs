//! The addresses that users type and that `ocmux` prints.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::registry::{self, Hosting};
use super::{Project, machines};
use crate::error::{Result, fail};
use crate::opencode::{Endpoint, program};
use crate::store::{self, stored};
use crate::{http, text};

/// What `ocmux` prints in place of an address when it fails.
pub const FAILED: &str = "ocmux:failed";

#[derive(Clone)]
pub struct Address {
    pub endpoint: Endpoint,
    /// Names the directory, where the server alone does not.
    pub project_id: Option<String>,
}

/// A linked worktree has no record of its own, nor has a directory on another machine, so their ids are kept here.
#[derive(Serialize, Deserialize)]
struct Worktree {
    directory: String,
    root: String,
}

stored!(Worktree, 1, "worktrees");

impl Address {
    /// Whether a word is a URL or a port, and nothing more.
    pub fn could_be(word: &str) -> bool {
        let is_url =
            word.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|it| it.is_ascii_alphabetic()));
        is_number(word) || (is_url && !word.contains(char::is_whitespace))
    }

    /// Whether a word has exactly the form that `ocmux` prints.
    pub fn is_printed(word: &str) -> bool {
        let (url, id) = split_id(word);
        let is_a_machines = url.starts_with("http")
            && Address::could_be(url)
            && id.is_some_and(|it| it.len() == text::short_id("").len());
        is_a_machines
            || (url.strip_prefix("http://127.0.0.1:").is_some_and(is_number) && id.is_none_or(|it| !it.is_empty()))
    }

    pub fn parse(word: &str) -> Result<Address> {
        let url = if is_number(word) { format!("http://127.0.0.1:{word}") } else { word.trim_end_matches('/').into() };
        let (url, id) = split_id(&url);
        let Some((scheme, rest)) = url.split_once("://") else {
            fail!("'{word}' is not a server; give a URL or a port")
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
        let (scheme, host) = (scheme.to_lowercase(), host.to_lowercase());
        let host = host.strip_prefix("localhost:").map_or_else(|| host.clone(), |port| format!("127.0.0.1:{port}"));
        let port = host.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.ends_with(']'));
        if !matches!(&*scheme, "http" | "https") || host.is_empty() || port.is_some_and(|it| it.parse::<u16>().is_err())
        {
            fail!("{scheme}://{host} is not a server; give an http or https URL, or a port up to 65535");
        }
        let mut endpoint = program::users_endpoint(&format!("{scheme}://{host}{path}"));
        if let Some((username, password)) = login.and_then(|it| it.split_once(':')) {
            (endpoint.username, endpoint.password) = (Some(http::decode(username)), Some(http::decode(password)));
        }
        Ok(Address { endpoint, project_id: id.map(String::from) })
    }

    /// The project that its id names. The id outranks the port, which another server may have taken since.
    pub fn project(&self) -> Result<Option<Project>> {
        let Some(id) = &self.project_id else { return self.only_project_of_machine() };
        let served = registry::by_id(id)?.map(|it| Project::rooted_at(&it.directory));
        let known =
            if served.is_some() { served } else { store::read::<Worktree>(&worktree_path(id))?.map(Project::from) };
        if let Some(project) = known.filter(|it| it.machine().is_some() || self.endpoint.local_port().is_some()) {
            return Ok(Some(project));
        }
        fail!(
            "{}/@{id} names no project that is served here; run `ocmux` in the project for its address",
            self.endpoint.url
        )
    }

    fn only_project_of_machine(&self) -> Result<Option<Project>> {
        let Some(server) = machines::at_url(&self.endpoint.url)? else { return Ok(None) };
        let names: Vec<_> = server.endpoint().names.keys().map(String::as_str).collect();
        if names.len() > 1 {
            fail!("{} has several projects; name one in place of the address: {}", self.endpoint.url, names.join(", "));
        }
        Ok(Some(Project::rooted_at(server.directory())))
    }
}

impl From<Worktree> for Project {
    fn from(Worktree { directory, root }: Worktree) -> Project {
        Project { directory, root }
    }
}

fn has_own_record(project: &Project) -> bool {
    project.directory == project.root && project.machine().is_none()
}

/// The address to print for a project. It always identifies the directory.
pub fn of(project: &Project, hosting: Hosting, url: &str) -> Result<String> {
    let id = text::short_id(&project.directory);
    if has_own_record(project) {
        return Ok(if hosting == Hosting::Dedicated { url.into() } else { format!("{url}/@{id}") });
    }
    remember_worktree(project)?;
    Ok(format!("{url}/@{id}"))
}

pub fn remember_worktree(project: &Project) -> Result<()> {
    let path = worktree_path(&text::short_id(&project.directory));
    if has_own_record(project) || path.exists() {
        return Ok(());
    }
    store::write(&path, &Worktree { directory: project.directory.clone(), root: project.root.clone() })
}

/// The linked worktrees that have been worked in.
pub(super) fn worktrees() -> Result<Vec<Project>> {
    let read = |path: &PathBuf| store::read::<Worktree>(path).transpose();
    store::list("worktrees")?.iter().filter_map(read).map(|it| it.map(Project::from)).collect()
}

/// Forgets these addresses of worktrees and of other machines, and gives their directories.
pub fn forget(is_meant: &dyn Fn(&Project) -> bool) -> Result<Vec<String>> {
    let mut directories = Vec::new();
    for path in store::list("worktrees")? {
        if let Some(worktree) = store::read::<Worktree>(&path)?.map(Project::from).filter(is_meant) {
            store::remove(&path)?;
            directories.push(worktree.directory);
        }
    }
    Ok(directories)
}

fn worktree_path(id: &str) -> PathBuf {
    store::path(&format!("worktrees/{id}.json"))
}

fn split_id(word: &str) -> (&str, Option<&str>) {
    let split = word.rsplit_once("/@").filter(|(_, id)| id.bytes().all(|it| it.is_ascii_hexdigit()));
    split.map_or((word, None), |(url, id)| (url, Some(id)))
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|it| it.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_of_one_server_agree() {
        for word in ["4096", "http://localhost:4096//", "HTTP://LocalHost:4096", "http://u:p%40@127.0.0.1:4096/@0a"] {
            assert_eq!(Address::parse(word).unwrap().endpoint.url, "http://127.0.0.1:4096", "{word}");
        }
        assert_eq!(Address::parse("https://u:p%40@h/base").unwrap().endpoint.password.unwrap(), "p@");
    }

    #[test]
    fn only_our_own_form_counts_beside_an_instruction() {
        assert!(Address::is_printed("http://127.0.0.1:4096") && Address::is_printed("http://127.0.0.1:1/@0a"));
        assert!(Address::is_printed("https://far.example/@0123456789ab"));
        for word in [
            "https://far.example/@face",
            "http://localhost:3000",
            "http://127.0.0.1:3000/",
            "http://127.0.0.1:3000/@me",
            "4096",
        ] {
            assert!(!Address::is_printed(word), "{word}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_word_gets_a_password_into_the_url(word in r"(https?://)?(u:secret@)?[a-z0-9:\[\]é.]{0,9}(/@?[a-f.]{0,3})?") {
            let shown = Address::parse(&word).map_or_else(|error| error.to_string(), |it| it.endpoint.url);
            prop_assert!(!word.contains("://") || !shown.contains("secret"), "{shown}");
        }
    }
}
