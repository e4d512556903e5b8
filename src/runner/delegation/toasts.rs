//! Passing notices in the parent's TUI. A TUI shows one at a time, so those that come together are merged.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::record::Delegation;
use crate::project::{Project, servers};
use crate::runner::Core;
use crate::{log, text};

const GATHERING: Duration = Duration::from_millis(400);
const MOST_LINES: usize = 3;

/// By server and directory.
#[derive(Default)]
pub struct Toasts(HashMap<(String, String), Toast>);

struct Toast {
    project: Project,
    lines: Vec<String>,
    due: Instant,
}

impl Toasts {
    pub fn add(&mut self, core: &Core, task: &Delegation, news: &str) {
        let project = &task.parent.project;
        let fresh = || Toast { project: project.clone(), lines: Vec::new(), due: core.now + GATHERING };
        let toast = self.0.entry((task.server.clone(), project.directory.clone())).or_insert_with(fresh);
        toast.lines.push(format!("Task {news}: {}", text::printable(&task.title)));
    }

    pub fn show(&mut self, core: &mut Core) {
        let due: Vec<_> = self.0.extract_if(|_, it| core.is_due(it.due)).collect();
        for ((url, _), Toast { project, mut lines, .. }) in due {
            if lines.len() > MOST_LINES {
                let more = lines.drain(MOST_LINES - 1..).count();
                lines.push(format!("and {more} more; see /delegation"));
            }
            core.spawn(move || {
                if let Err(error) = servers::preferring(&project, Some(&url)).and_then(|it| it.toast(&lines.join("\n")))
                {
                    log::debug(|| format!("cannot show a toast: {error}"));
                }
            });
        }
    }
}
