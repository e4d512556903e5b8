//! Work in a working tree that `git status` does not show, and that removing the tree would delete.

use std::path::Path;

use crate::error::Result;
use crate::git;

/// How many files one `git hash-object` is given.
const BATCH: usize = 200;

/// The first that is found, as a reason to keep the tree.
pub fn work(tree: &Path) -> Result<Option<String>> {
    if let Some(reason) = among_tracked(tree)? {
        return Ok(Some(reason));
    }
    // Ignored files are listed too. Only a repository is listed as a directory.
    let others = git::output(tree, &["ls-files", "-z", "--others"])?;
    for name in others.split('\0').filter_map(|it| it.strip_suffix('/')) {
        let inner = tree.join(name);
        if !git::is_repository(&inner) {
            return Ok(Some(format!("the worktree {name} is inside it")));
        }
        if !is_mere_clone(&inner)? {
            return Ok(Some(format!("the repository {name} inside it has uncommitted or unpushed work")));
        }
    }
    Ok(None)
}

fn among_tracked(tree: &Path) -> Result<Option<String>> {
    let (index, mut hidden) = (git::output(tree, &["ls-files", "-z", "-v", "--stage"])?, Vec::new());
    for (facts, name) in index.split('\0').filter_map(|it| it.split_once('\t')) {
        let [tag, mode, hash, _] = facts.split(' ').collect::<Vec<_>>()[..] else { continue };
        if mode == git::LINK_MODE && git::is_root(&tree.join(name)) {
            return Ok(Some(format!(
                "it has the submodule {name}, whose commits may be nowhere else; use `git worktree remove --force`"
            )));
        }
        // The other tags mean assume-unchanged or skip-worktree.
        if tag != "H" && tree.join(name).symlink_metadata().is_ok_and(|it| it.is_file()) {
            hidden.push((name, hash));
        }
    }
    for batch in hidden.chunks(BATCH) {
        let arguments: Vec<_> = ["hash-object", "--"].into_iter().chain(batch.iter().map(|it| it.0)).collect();
        let hashes = git::output(tree, &arguments)?;
        if let Some(((name, _), _)) = batch.iter().zip(hashes.lines()).find(|((_, known), now)| known != now) {
            return Ok(Some(format!("its {name} was edited, which git is told to overlook")));
        }
    }
    Ok(None)
}

/// Such as a dependency that a build has fetched, often by its tag.
fn is_mere_clone(root: &Path) -> Result<bool> {
    let mut own = vec!["rev-list", "--max-count=1", "--all", "--not", "--remotes"];
    // Without a remote, a tag too is the user's.
    own.extend((!git::output(root, &["remote"])?.is_empty()).then_some("--tags"));
    Ok(git::changes(root)?.is_empty() && git::output(root, &own)?.is_empty())
}
