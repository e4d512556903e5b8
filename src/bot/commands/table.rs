//! Every chat command. One whose operands start with a letter is refused without any.

use super::{
    Command, choices, control, delegation, help, projects, queue, record, requests, review, sessions, status, workers,
};
use crate::bot::{Settings, app};

const fn has_root(settings: &Settings) -> bool {
    settings.root.is_some()
}

const fn never(_: &Settings) -> bool {
    false
}

pub const GROUPS: &[(&str, &[Command])] = &[
    (
        "Turns",
        &[
            Command::new("status", "", "Show the project, session, model, context and queue", status::status).urgent(),
            Command::new("cancel", "", "Abort the running turn", queue::cancel)
                .details("It stops whichever turn runs in the session, also one from the desk. The queue goes on.")
                .urgent(),
            Command::new("queue", "[TEXT]", "Queue a prompt, or list the queue", queue::queue)
                .details("A message sent while the agent is busy is queued by itself. !! stands for the message that you reply to, else your last."),
            Command::new("flush", "", "Empty the queue, and drop held messages", queue::flush),
            Command::new("note", "TEXT", "Give the agent background, also mid-turn", queue::note),
            Command::new("comment", "[TEXT]", "Write something that the agent does not get", queue::comment)
                .details("Reply to it later to quote it to the agent."),
            Command::new("think", "[on|off|switch]", "Show the model's reasoning as it comes", control::think).urgent(),
            Command::new("markdown", "", "Send the last answer as a file", control::markdown)
                .details("As a reply, it sends that answer. The last 20 are kept."),
            Command::new("record", "[continue|pause [N]|N|flush|stop]", "Record the exchange for the next agentp --qa", record::record)
                .details("Alone, it starts, pauses or resumes. N adds the last N messages; pause N takes the last N out; flush empties it; stop also ends it."),
        ],
    ),
    (
        "Requests",
        &[
            Command::new("allow", "", "Grant a permission once", requests::allow).details(requests::WHICH).urgent(),
            Command::new("always", "", "Grant it for good", requests::always).details(requests::WHICH).urgent(),
            Command::new("reject", "[WHY]", "Refuse it, or dismiss a question", requests::reject)
                .details("With a reason the agent carries on; without, its turn ends.")
                .urgent(),
            Command::new("answer", "N", "Answer a question", requests::answer)
                .details("Give an option's number, several such as 1,3, or your own words.")
                .urgent(),
            Command::new("yolo", "[on|off]", "Grant this session's permissions unasked", control::yolo).steering()
                .details("Each is granted once and logged. What OpenCode's rules deny stays denied.")
                .urgent(),
            Command::new("mode", "[local|remote]", "Hand the session to the desk or the phone", control::mode)
                .details("While it is local, messages from the phone are held.")
                .urgent(),
        ],
    ),
    (
        "Projects",
        &[
            Command::new("servers", "", "List the projects", projects::servers).steering()
                .details("▶ yours, · another conversation's, 💀 dead, 🔌 free. Also: /servers switch NAME."),
            Command::new("server", "NAME [--force]", "Connect to a project", projects::server).steering()
                .details("NAME is its path, its base name, or a part of the path. --force takes it from another conversation."),
            Command::new("force-switch", "NAME", "Take a project from another conversation", projects::force_switch).steering().offered(never),
            Command::new("disconnect", "", "Let go of the project, which keeps running", projects::disconnect).steering(),
            Command::new("serve", "PATH", "Start a project in a directory", projects::serve).steering()
                .details("PATH is below TGAGENTP_ROOT.")
                .offered(has_root),
            Command::new("new", "PATH", "Make a new project", projects::new).steering()
                .details("It makes the directory below TGAGENTP_ROOT and runs git init. For a new session, use /session new.")
                .offered(has_root),
            Command::new("resurrect", "[PATH]", "Restart a project's server", projects::resurrect),
        ],
    ),
    (
        "Sessions",
        &[
            Command::new("sessions", "", "List the project's sessions", sessions::sessions).steering(),
            Command::new("session", "N|NAME|new [NAME]|rename NAME", "Switch, make or rename a session", sessions::session).steering(),
            Command::new("fork", "[NAME]", "Go on in a copy of the session", sessions::fork).steering(),
            Command::new("compact", "", "Sum the session up, to free context", review::compact),
            Command::new("agents", "", "List the agents", choices::agents).steering(),
            Command::new("agent", "NAME", "Use this agent from now on", choices::agent).steering(),
            Command::new("models", "[PROVIDER]", "List the providers, or one's models", choices::models),
            Command::new("model", "PROVIDER/MODEL", "Give the session this model", choices::model).steering()
                .details("A part of either name will do, and so will the model alone. #VARIANT may follow."),
        ],
    ),
    (
        "Review",
        &[
            Command::new("diff", "[all]", "Show the last turn's changes, or all uncommitted ones", review::diff),
            Command::new("undo", "", "Take the last turn back, files included", review::undo).steering()
                .details("It asks first if one of the files was changed since."),
            Command::new("redo", "", "Bring back what was undone", review::redo).steering(),
            Command::new("todo", "", "Show the agent's to-do list", review::todo),
            Command::new("get", "PATH", "Send a file of the project", review::get),
            Command::new("merge", "", "Land a worktree session's work in the trunk", review::merge)
                .details("It shows what would land, and merges after a tap. It never pushes."),
        ],
    ),
    (
        "Workers",
        &[
            Command::new("launch", "PROMPT", "Put an agent to work in the background", workers::launch).details(
                "/launch [--worktree SLUG] [--model M] [--agent A] [--mcp S] [PROJECT] PROMPT\nWhere I may make topics, it gets its own.",
            ),
            Command::new("kill", "[ID]", "Abort and delete a session", workers::kill).details("Give its id, or reply to one of its messages."),
            Command::new("delegation", "[cancel ID|all]", "List or cancel the agent's background tasks", delegation::delegation)
                .details("The agent is told of a task that you cancel."),
            Command::new("mcp", "[enable|disable NAME]", "List or switch the session's MCP servers", workers::mcp),
            Command::new("notify", "[all|launched|off]", "Choose whose ends you hear of", workers::notify),
        ],
    ),
    (
        "More",
        &[
            Command::new("app", "", "Open the page, with every session live", app::command).urgent(),
            Command::new("help", "[COMMAND]", "Show this, or more on one command", help::help).urgent(),
            Command::new("start", "", "Show the help", help::start).offered(never),
            Command::new("shutdown", "[force] [CODE]|clear", "Stop the bot", control::shutdown)
                .details("Only with tgagentp --dev. clear forgets every connection first.")
                .offered(|it| it.is_dev)
                .urgent(),
        ],
    ),
];
