//! A project's tmux window, and the TUI in it.

use std::os::unix::process::CommandExt;

use super::registry::{self, Hosting, Record};
use super::{Project, environment, plain, serve};
use crate::error::{Error, Result, fail, if_found};
use crate::opencode::plugin::WINDOW_VARIABLE;
use crate::opencode::program::{self, Screen};
use crate::opencode::{Server, Session, SessionId, sessions};
use crate::store::Lock;
use crate::tmux::{self, Job, Pane, Role};
use crate::{config, process, text};

pub const TUI_SUBCOMMAND: &str = "__tui";

/// The panes of one project's window; none if it has no window.
pub struct Window(Vec<Pane>);

impl Window {
    pub fn of(root: &str) -> Window {
        let id = text::short_id(root);
        Window(tmux::panes().into_iter().filter(|pane| pane.project == id).collect())
    }

    pub fn index(&self) -> Option<u32> {
        self.0.first().map(|pane| pane.window_index)
    }

    pub(super) fn has_users_panes(&self) -> bool {
        self.0.iter().any(|pane| pane.role.is_none())
    }

    pub(super) fn is_running(&self) -> bool {
        self.0.iter().any(|pane| pane.pid.is_some())
    }

    fn pane(&self, role: Role) -> Option<&Pane> {
        self.0.iter().find(|pane| pane.role == Some(role))
    }

    /// The TUI's pane, if it runs and was started for this very server.
    pub fn live_tui(&self, record: &Record, server: &Server) -> Option<&Pane> {
        self.pane(Role::Tui).filter(|pane| pane.pid.is_some() && record.tui_login == Some(login_of(server)))
    }

    /// Runs this program with these arguments in the role's pane, making the pane and the window if need be.
    pub fn run(&self, root: &str, role: Role, arguments: &[String]) -> Result<()> {
        let command = own_command(arguments)?;
        let job = Job { role, directory: root, command: &command };
        match (self.pane(role), self.0.first()) {
            (Some(pane), _) => tmux::respawn(pane, &job),
            (None, Some(other)) => tmux::add_pane(&other.window, &job),
            (None, None) => {
                let _alone = Lock::wait("tmux")?;
                let open = || {
                    let session_exists = !tmux::panes().is_empty();
                    let variables = if session_exists { Vec::new() } else { environment::for_tmux(root) };
                    tmux::open_window(&text::short_id(root), session_exists, &job, &variables)
                };
                // A tmux server whose last window has just closed refuses one more client.
                open().or_else(|error| if Window::of(root).0.is_empty() { open() } else { Err(error) })
            }
        }
    }

    /// Starts the TUI afresh: on this session, else on the default one. The project's lock must be held.
    pub fn start_tui(&self, record: &mut Record, server: &Server, session: Option<&SessionId>) -> Result<()> {
        (record.tui_login, record.shown) = (Some(login_of(server)), session.cloned());
        registry::put(record)?;
        let mut arguments = vec![TUI_SUBCOMMAND.into(), record.directory.clone(), server.directory().into()];
        arguments.extend(session.map(|it| it.0.clone()));
        self.run(&record.directory, Role::Tui, &arguments)
    }

    /// Ends what our panes run, then removes the window.
    pub fn close(&self) -> Result<()> {
        self.end_our_processes();
        self.0.first().map_or(Ok(()), |pane| tmux::close_window(&pane.window))
    }

    /// As `close`, but the panes that the user has added stay, and the window with them.
    pub(super) fn vacate(&self) -> Result<()> {
        if !self.has_users_panes() {
            return self.close();
        }
        self.end_our_processes();
        self.our_panes().try_for_each(tmux::close_pane)
    }

    fn our_panes(&self) -> impl Iterator<Item = &Pane> {
        self.0.iter().filter(|pane| pane.role.is_some())
    }

    fn end_our_processes(&self) {
        let ours = self.our_panes().filter_map(|pane| pane.pid);
        process::end(&ours.flat_map(|pid| [process::descendants(pid), vec![pid]].concat()).collect::<Vec<_>>());
    }
}

/// Runs this program in a pane or a tab, whose environment need not lead to the files that ours does.
pub fn own_command(arguments: &[String]) -> Result<Vec<String>> {
    let places = [
        ("HOME", config::home()),
        ("XDG_STATE_HOME", config::state_home()),
        ("XDG_CONFIG_HOME", config::config_home()),
    ];
    let mut command = vec!["env".into()];
    command.extend(places.iter().map(|(name, path)| format!("{name}={}", path.display())));
    command.push(process::own_program()?.display().to_string());
    command.extend_from_slice(arguments);
    Ok(command)
}

/// Whether the project's own TUI, in its window or a plain one, is running on this server.
pub fn has_tui(root: &str, server: &Server) -> bool {
    let is_plain =
        || plain::server(&Project::rooted_at(root)).ok().flatten().is_some_and(|it| it.endpoint() == server.endpoint());
    registry::get(root).ok().flatten().is_some_and(|it| Window::of(root).live_tui(&it, server).is_some()) || is_plain()
}

/// As `ocmux` does, but it starts nothing.
pub fn bring_forward(project: &Project) -> Result<()> {
    if !registry::has(&project.root) {
        return Ok(());
    }
    Window::of(&project.root).pane(Role::Tui).map_or(Ok(()), tmux::bring_forward)
}

fn login_of(server: &Server) -> String {
    let endpoint = server.endpoint();
    text::short_id(&format!("{} {}", endpoint.url, endpoint.password.as_deref().unwrap_or_default()))
}

/// Has the project's TUI show a session. It moves only when the session changes, since moving can cost a draft.
pub fn follow(project: &Project, server: &Server, session: &Session) -> Result<()> {
    let is_new = |record: &Record| record.shown.as_ref() != Some(&session.id);
    if session.is_side_job || session.parent.is_some() {
        return Ok(());
    }
    plain::follow(server, session)?;
    if !registry::get(&project.root)?.is_some_and(|it| is_new(&it)) {
        return Ok(());
    }
    let _changing = registry::lock(&project.root)?;
    registry::get(&project.root)?.filter(is_new).map_or(Ok(()), |record| move_tui(project, record, server, session))
}

/// Shows any session, at the user's wish. They may have left it since we last moved the TUI there.
pub fn present(project: &Project, server: &Server, session: &Session) -> Result<()> {
    let _changing = registry::lock(&project.root)?;
    registry::get(&project.root)?.map_or(Ok(()), |record| move_tui(project, record, server, session))?;
    Window::of(&project.root).pane(Role::Tui).map_or(Ok(()), tmux::bring_forward)
}

fn move_tui(project: &Project, mut record: Record, server: &Server, session: &Session) -> Result<()> {
    let window = Window::of(&project.root);
    let is_its_server = record.tui_login == Some(login_of(server));
    let Some(pane) = window.pane(Role::Tui).filter(|_| is_its_server) else { return Ok(()) };
    let before = record.shown.as_ref().map(|id| if_found(server.session(id))).transpose()?.flatten();
    let screen = if pane.pid.is_some() { Screen::of_title(&pane.title) } else { Screen::Starting };
    // The user may have gone there already. The title tells, unless the last session would have given the same.
    let is_lookalike = |it: &Session| it.id != session.id && screen.could_be(&it.name);
    let is_there = screen.could_be(&session.name) && !before.as_ref().is_some_and(is_lookalike);
    // Every TUI on a server obeys, and each shows the sessions of one directory.
    let can_be_told = record.hosting == Hosting::Dedicated
        && screen != Screen::Starting
        && before.as_ref().map_or(&project.root, |it| &it.directory) == &session.directory;
    if server.at(&project.root).show_in_window(&session.id)?
        || is_there
        || (can_be_told && program::attached_tuis(server.endpoint()) <= 1 && server.show(&session.id)?)
    {
        record.shown = Some(session.id.clone());
        return registry::put(&record);
    }
    window.start_tui(&mut record, server, Some(&session.id))
}

/// What the TUI's pane runs. It becomes OpenCode, with the password in its environment and not in tmux.
/// `before` gets the terminal first, with the session that will be shown.
pub fn run_tui(root: &str, directory: &str, session: Option<SessionId>, before: fn(&Server, &SessionId)) -> Result<()> {
    let project = Project { directory: directory.into(), root: root.into() };
    let Some((record, server)) = serve::running(&project)? else {
        fail!("its server has stopped; run `ocmux` in {root}")
    };
    // If the sessions cannot be listed, the TUI is the best place to learn why.
    let session = session.or_else(|| Some(sessions::default(&server).ok()??.id));
    let mut environment = environment::of_user(directory);
    environment.extend(record.variables);
    environment.extend(std::env::var("TMUX_PANE").map(|pane| ("TMUX_PANE".into(), pane)));
    environment.insert(WINDOW_VARIABLE.into(), root.into());
    session.iter().for_each(|id| before(&server, id));
    let cause = record.program.tui(&environment, &server, session.as_ref()).exec();
    Err(Error::failed(format!("cannot run OpenCode's TUI ({cause}); run `ocmux resurrect`")))
}
