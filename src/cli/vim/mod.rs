//! The plugin for Vim and Neovim, as the files of a package that both load by themselves.

use std::path::PathBuf;

use crate::{config, order};

const HELP: &str = include_str!("package/doc/agentp.txt");
const FILES: [(&str, &str); 8] = [
    ("autoload/agentp/job.vim", include_str!("package/autoload/agentp/job.vim")),
    ("autoload/agentp/log.vim", include_str!("package/autoload/agentp/log.vim")),
    ("autoload/agentp/prompt.vim", include_str!("package/autoload/agentp/prompt.vim")),
    ("autoload/agentp/range.vim", include_str!("package/autoload/agentp/range.vim")),
    ("autoload/agentp/request.vim", include_str!("package/autoload/agentp/request.vim")),
    ("autoload/agentp.vim", include_str!("package/autoload/agentp.vim")),
    ("doc/agentp.txt", HELP),
    ("plugin/agentp.vim", include_str!("package/plugin/agentp.vim")),
];

/// The package's folder for Vim, and that for Neovim.
pub fn packages() -> [PathBuf; 2] {
    let (home, newer) = (config::home(), config::config_home().join("vim"));
    // Vim 9.1 moves there when that is the only vimrc.
    let has_moved = newer.join("vimrc").exists() && !home.join(".vimrc").exists() && !home.join(".vim/vimrc").exists();
    let vim = if has_moved { newer } else { home.join(".vim") };
    [vim, config::data_home().join("nvim/site")].map(|it| it.join("pack/agentp/start/agentp"))
}

pub fn files() -> Vec<(PathBuf, String)> {
    let own = || FILES.iter().map(|&(place, content)| (place, content.into())).chain([("doc/tags", help_tags())]);
    packages().iter().flat_map(|package| own().map(|(place, content)| (package.join(place), content))).collect()
}

/// What `:helptags` would write.
fn help_tags() -> String {
    let mut tags: Vec<_> = HELP.split_whitespace().filter_map(|it| it.strip_prefix('*')?.strip_suffix('*')).collect();
    order::sort_by(&mut tags, Ord::cmp);
    tags.iter().map(|tag| format!("{tag}\tagentp.txt\t/*{tag}*\n")).collect()
}
