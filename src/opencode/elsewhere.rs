//! A directory on another machine is written `NAME:/path` everywhere but on the wire. So it never equals a local one,
//! and code that takes it for a local path finds nothing there.

use std::path::Path;

use super::Endpoint;

/// The machine's name and the path there, unless the directory is on this machine.
pub fn split(directory: &str) -> Option<(&str, &str)> {
    directory.split_once(':').filter(|(name, path)| !name.is_empty() && !name.contains('/') && path.starts_with('/'))
}

/// The path that the directory's own machine knows.
pub fn path(directory: &str) -> &str {
    split(directory).map_or(directory, |(_, path)| path)
}

impl Endpoint {
    /// One of the names that it was registered under, if it is on another machine.
    pub fn machine(&self) -> Option<&str> {
        self.names.keys().next().map(String::as_str)
    }

    /// How we write one of this server's paths: under the name whose directory is nearest above it.
    pub fn directory(&self, path: &str) -> String {
        let above = self.names.iter().filter(|(_, root)| Path::new(path).starts_with(root));
        let name = above.max_by_key(|(_, root)| root.len()).map(|(name, _)| name.as_str()).or(self.machine());
        name.filter(|_| !path.is_empty()).map_or_else(|| path.into(), |name| format!("{name}:{path}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn far() -> Endpoint {
        let names = [("all", "/srv"), ("api", "/srv/api")].map(|(name, root)| (name.into(), root.into()));
        Endpoint { names: names.into(), ..Endpoint::default() }
    }

    #[test]
    fn the_nearest_name_is_used() {
        let written = ["/srv/api/src", "/srv/apis", "/tmp", ""].map(|it| far().directory(it));
        assert_eq!(written, ["api:/srv/api/src", "all:/srv/apis", "all:/tmp", ""]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_local_path_is_taken_for_a_remote_one_and_none_is_altered(absolute in "/[a:/ é]{0,8}") {
            prop_assert_eq!(split(&absolute), None);
            let written = far().directory(&absolute);
            prop_assert!(split(&written).is_some() && path(&written) == absolute);
        }
    }
}
