//! `agentp install` and `agentp uninstall`: one copied file sets up a machine.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::flags::{Command, Flag, Parsed};
use super::{TOOLS, completions, print, vim};
use crate::error::{Context, Result};
use crate::{config, process, store, text};

const PREFIX: Flag = Flag::new("prefix", "DIR", "Where bin/ and share/ are (default: ~/.local)");
const VIM: Flag = Flag::new("vim", "", "Only the plugin for Vim and Neovim");
pub const INSTALL: Command =
    Command::new("install", "", "Install this binary, its other names, manual and completions", &[PREFIX, VIM]);
pub const UNINSTALL: Command = Command::new("uninstall", "", "Remove what install wrote", &[PREFIX, VIM]);

const MANUAL: &[(&str, &str)] = &[
    ("man1/agentp.1", include_str!("../../man/agentp.1")),
    ("man1/agentp-doctor.1", include_str!("../../man/agentp-doctor.1")),
    ("man1/ocmux.1", include_str!("../../man/ocmux.1")),
    ("man1/opencode-launch.1", include_str!("../../man/opencode-launch.1")),
    ("man1/nvims.1", include_str!("../../man/nvims.1")),
    ("man1/tgagentp.1", include_str!("../../man/tgagentp.1")),
    ("man7/agentp.7", include_str!("../../man/agentp.7")),
    ("man7/agentp-acp.7", include_str!("../../man/agentp-acp.7")),
    ("man7/agentp-web.7", include_str!("../../man/agentp-web.7")),
    ("man7/agentp-plugin.7", include_str!("../../man/agentp-plugin.7")),
];

pub fn install(parsed: &Parsed) -> Result<()> {
    let prefix = prefix(parsed)?;
    if parsed.has(&VIM) {
        vim::files().iter().try_for_each(|(path, content)| write(path, content.as_bytes(), 0o644))?;
        let places = vim::packages().map(|it| it.display().to_string()).join(" and ");
        return print::out(&format!("Installed the plugin in {places}; restart the editor, then see :help agentp\n"));
    }
    let (own, bin) = (process::own_program()?, prefix.join("bin"));
    let binary = fs::read(&own).context(|| format!("cannot read {}", own.display()))?;
    write(&bin.join("agentp"), &binary, 0o755)?;
    for link in links(&prefix) {
        set_aside(&link)?;
        store::remove(&link)?;
        symlink("agentp", &link).context(|| cannot_write(&link))?;
    }
    shared_files(&prefix).try_for_each(|(path, content)| write(&path, content.as_bytes(), 0o644))?;
    let is_on_path = std::env::var_os("PATH").is_some_and(|path| std::env::split_paths(&path).any(|it| it == bin));
    let names = TOOLS.map(|tool| tool.command.name).join(", ");
    print::out(&format!("Installed {names} in {}{}\n", bin.display(), if is_on_path { "" } else { "; add it to PATH" }))
}

pub fn uninstall(parsed: &Parsed) -> Result<()> {
    let prefix = prefix(parsed)?;
    if parsed.has(&VIM) {
        for (path, _) in vim::files() {
            store::remove(&path)?;
            // Each folder stays while anything is left in it.
            let _ = path.ancestors().skip(1).take_while(|it| !it.ends_with("pack")).try_for_each(fs::remove_dir);
        }
        return print::out("Removed the plugin from Vim and Neovim\n");
    }
    let our_links = links(&prefix).filter(|link| fs::read_link(link).is_ok_and(|target| target == Path::new("agentp")));
    let files = shared_files(&prefix).map(|(path, _)| path).chain([prefix.join("bin/agentp")]);
    let present: Vec<_> =
        our_links.chain(files).filter(|it| !matches!(it.try_exists(), Ok(false)) || it.is_symlink()).collect();
    if present.is_empty() {
        return print::out(&format!("agentp is not installed in {}; name its place with --prefix\n", prefix.display()));
    }
    present.iter().try_for_each(|path| store::remove(path))?;
    print::out(&format!("Removed agentp from {}; settings and state are kept\n", prefix.display()))
}

/// A file where a link belongs is the user's own: many have a script called `nvims`.
fn set_aside(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|it| it.is_file()) {
        let kept = path.with_extension(format!("old-{}", text::random_word(6)));
        fs::rename(path, &kept).context(|| cannot_write(path))?;
        print::note(&format!("Note: {} was another program, which is now {}", path.display(), kept.display()));
    }
    Ok(())
}

fn prefix(parsed: &Parsed) -> Result<PathBuf> {
    parsed.operands(0)?;
    parsed.refuse_together(&VIM, &[PREFIX])?;
    // A shell leaves the tilde of `--prefix=~/x` alone.
    std::path::absolute(config::expand_tilde(parsed.value(&PREFIX).unwrap_or("~/.local")))
        .context(|| "cannot find the prefix".into())
}

fn links(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    TOOLS[1..].iter().map(|tool| prefix.join("bin").join(tool.command.name))
}

fn shared_files(prefix: &Path) -> impl Iterator<Item = (PathBuf, String)> {
    let manual = MANUAL.iter().map(|&(place, page)| (format!("man/{place}"), page.into()));
    let completions = TOOLS.iter().flat_map(|tool| completions::scripts(tool.command));
    manual.chain(completions).map(|(place, content)| (prefix.join("share").join(place), content))
}

fn write(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| store::replace(path, content, mode))
        .context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (fix its permissions, or choose another --prefix)", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_documented(command: &Command, page: &str) {
        for flag in command.all_flags() {
            let is_at = |macro_call: String| {
                page.contains(&format!("{macro_call} ")) || page.contains(&format!("{macro_call}\n"))
            };
            assert!(is_at(format!("Fl -{}", flag.long)), "{} --{}", command.name, flag.long);
            assert!(flag.short.is_none_or(|letter| is_at(format!("Fl {letter}"))), "{} --{}", command.name, flag.long);
        }
        for subcommand in command.subcommands {
            assert!(page.contains(&format!("Cm {}", subcommand.name)), "{}", subcommand.name);
            assert_documented(subcommand, page);
        }
    }

    #[test]
    fn the_manual_has_every_flag_and_subcommand() {
        for tool in TOOLS {
            let (_, page) = MANUAL.iter().find(|(place, _)| *place == format!("man1/{}.1", tool.command.name)).unwrap();
            assert_documented(tool.command, page);
        }
    }
}
