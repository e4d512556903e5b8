//! What the system prompt says of delegation. It is made for every request of the model, without the runner.

use std::fs;
use std::io::ErrorKind;

use crate::opencode::plugin;
use crate::{config, text};

const RULES: &str = "<background-delegation>
You can hand tasks to background agents and carry on meanwhile.
- delegate(prompt, agent, model?) starts one and returns its id at once. Call it several times in one step to work in \
parallel. Write a model as PROVIDER/MODEL, or leave it out.
- delegation_read(id) gives a result; delegation_list() shows your tasks.
- delegation_cancel(id or all) stops tasks; delegation_resume(id, prompt?) continues one that has ended in any way.
Never poll or sleep to wait for a task. Do other work or end your turn: a reminder wakes you when all have ended.
</background-delegation>";

const NAMES: [&str; 2] = ["async-agents.md", "async-agent.md"];

/// The rules, then the user's own guide as it is now.
pub fn system_prompt() -> String {
    match users_guide() {
        Some(guide) => format!("{RULES}\n<async-agent-config>\n{guide}\n</async-agent-config>"),
        None => RULES.into(),
    }
}

fn users_guide() -> Option<String> {
    let folders = [plugin::folder(), config::config_home().join("opencode")];
    let mut paths = folders.iter().flat_map(|folder| NAMES.map(|name| folder.join(name)));
    paths.find_map(|path| match fs::read(&path) {
        Ok(bytes) => {
            Some(text::normalise(&String::from_utf8_lossy(&bytes)).trim().to_owned()).filter(|it| !it.is_empty())
        }
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => Some(format!("{} cannot be read ({error}). Say so if you delegate.", path.display())),
    })
}
