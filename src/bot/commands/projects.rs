//! Listing, starting and connecting to projects.

use std::fs;
use std::path::Path;

use super::help::NO_ROOT;
use super::parse::{after_keyword, unquoted, without_switch};
use super::{the_one, usage};
use crate::bot::Bot;
use crate::bot::conversations::reconnected;
use crate::bot::outbox::Post;
use crate::bot::visit::{Ending, Visit, say, then};
use crate::error::{Context, Result, fail, if_found};
use crate::opencode::{Session, sessions};
use crate::project::{self, Listed, Project, ProjectSession, Served, files, registry, servers};
use crate::runner::{Core, Line};
use crate::telegram::{Formatted, Place};
use crate::{git, log, order, text};

/// ocmux's projects, and those that a conversation still remembers.
pub fn known(visit: &Visit) -> Result<Vec<String>> {
    let remembered: Vec<String> =
        visit.line.call(|bot, _| bot.conversations.table.values().map(|it| it.root().into()).collect())?;
    Ok(order::distinct([project::roots()?, remembered].concat()))
}

fn with_health(visit: &Visit) -> Result<Vec<Listed>> {
    let mut listed = project::list()?;
    for directory in known(visit)? {
        if !listed.iter().any(|it| it.directory == directory) {
            let address = live_address(&Project::rooted_at(&directory));
            listed.push(Listed {
                is_alive: address.is_some(),
                address: address.unwrap_or_else(|| "no server".into()),
                directory,
            });
        }
    }
    Ok(listed)
}

/// `None` unless its server answers.
pub fn live_address(project: &Project) -> Option<String> {
    let server = servers::find(project).ok().filter(|it| it.version().is_ok())?;
    project::address_on(project, &server).ok()
}

/// By the whole path, else by the base name.
pub fn named<'a>(roots: &'a [String], name: &str) -> Vec<&'a String> {
    let name = name.trim_end_matches('/');
    Some(text::named(roots, name, |it| it))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| text::named(roots, name, |it| project::name_of(it)))
}

fn find(visit: &Visit, name: &str) -> Result<Project> {
    let roots = known(visit)?;
    let found = Some(named(&roots, name)).filter(|it| !it.is_empty());
    let found = found.unwrap_or_else(|| text::matching(&roots, name, |it| it));
    Ok(Project::rooted_at(the_one("server", name, found, &String::clone)?))
}

pub fn servers(visit: &Visit, arguments: &str) -> Result<Ending> {
    if let Some(name) = after_keyword(arguments, "force-switch") {
        return force_switch(visit, name);
    }
    if !arguments.is_empty() {
        return server(visit, after_keyword(arguments, "switch").unwrap_or(arguments));
    }
    let listed = with_health(visit)?;
    then(move |scene| {
        let here = scene.bot.conversations.table.get(&scene.said.place).map(|it| it.root());
        let (mut words, mut choices) = (Formatted::default(), Vec::new());
        for it in &listed {
            let mark = match scene.bot.owner_of(&it.directory) {
                _ if here == Some(&it.directory) => "▶",
                Some(_) => "·",
                None if it.is_alive => "🔌",
                None => "💀",
            };
            let health = if it.is_alive { "alive" } else { "dead" };
            words = words
                .text(format!("{mark} "))
                .code(&it.address)
                .text(" → ")
                .code(&it.directory)
                .text(format!(" ({health})\n"));
            choices.push((format!("{mark} {}", project::name_of(&it.directory)), format!("/server {}", it.directory)));
        }
        if listed.is_empty() {
            words = "ℹ️ No project is served. Run ocmux in one, or see /help serve.".into();
        }
        let post = scene.reply().choices(choices);
        scene.bot.outbox.say(post, words);
        Ok(())
    })
}

pub fn force_switch(visit: &Visit, name: &str) -> Result<Ending> {
    server(visit, &format!("--force {name}"))
}

pub fn server(visit: &Visit, arguments: &str) -> Result<Ending> {
    let (name, is_forced) = without_switch(arguments, "force");
    if unquoted(&name).is_empty() {
        return Err(usage("server"));
    }
    let project = find(visit, unquoted(&name))?;
    if !is_forced {
        check_free(visit, &project)?;
    }
    if live_address(&project).is_none() && project.machine().is_none() {
        visit.remark("🚀 Starting its server…");
    }
    let served = project::serve(&project, false, &log::info)?;
    connect(visit, project, served, None, is_forced)
}

fn check_free(visit: &Visit, project: &Project) -> Result<()> {
    let (place, project) = (visit.said.place, project.clone());
    visit.line.call(move |bot, _| bot.check_free(place, &project))?
}

fn connect(visit: &Visit, project: Project, served: Served, kept: Option<Session>, is_forced: bool) -> Result<Ending> {
    let session = kept.map_or_else(|| sessions::default_or_new(&served.server), Ok)?;
    super::sessions::show(&served.server, &session);
    let mut words = Formatted::plain("✅ Connected to ").code(&project.directory).text(" at ").code(&served.address);
    words = words.text("\nSession: ").bold(&session.name);
    if visit.said.place.chat.is_group() && !visit.me.can_read_all_group_messages {
        words = words.text("\nUnless I am an admin here, privacy mode shows me only commands and replies. @BotFather's /setprivacy turns it off.");
    }
    then(move |scene| {
        let place = scene.said.place;
        if !is_forced {
            scene.bot.check_free(place, &project)?;
        }
        scene.say(words);
        scene.bot.connect(scene.core, place, project, &session)
    })
}

impl Bot {
    fn connect(&mut self, core: &mut Core, place: Place, project: Project, session: &Session) -> Result<()> {
        self.bind(core, place, &ProjectSession { project: project.clone(), id: session.id.clone() }, Some(session))?;
        self.take_ownership(place, &project);
        self.release_parcels(place, &project.root);
        Ok(())
    }
}

/// Connects a chat as the Node bot had it, unless either side has been connected since.
pub fn import(line: &Line<Bot>, place: Place, directory: &str) {
    let attempt = || {
        let project = Project::rooted_at(&project::canonical(directory.as_ref())?);
        let Served { server, address } = project::reach(&project, &log::info)?;
        let session = sessions::default_or_new(&server)?;
        line.call(move |bot, core| {
            if bot.conversations.table.contains_key(&place) || bot.check_free(place, &project).is_err() {
                return Ok(());
            }
            let words = reconnected(&project, &address);
            bot.outbox.say(Post::to(place).silent(), words);
            bot.connect(core, place, project, &session)
        })?
    };
    attempt().unwrap_or_else(|why| log::warn(format!("chat {} was not reconnected to {directory}: {why}", place.chat)));
}

pub fn disconnect(visit: &Visit, _: &str) -> Result<Ending> {
    let words =
        Formatted::plain("👋 Disconnected from ").code(visit.conversation()?.root()).text(", which keeps running.");
    then(|scene| {
        scene.bot.conversations.table.remove(&scene.said.place);
        scene.say(words);
        Ok(())
    })
}

/// The directory that a path names below `TGAGENTP_ROOT`, whether or not it exists.
pub fn below_root(visit: &Visit, path: &str) -> Result<String> {
    let Some(root) = &visit.settings.root else { fail!("⚠️ {NO_ROOT}") };
    let directory = files::inside(root, unquoted(path))?.to_string_lossy().into_owned();
    if project::upward(&directory).next().is_none() {
        fail!("{directory} is not a project; name a directory below it");
    }
    Ok(directory)
}

pub fn serve(visit: &Visit, path: &str) -> Result<Ending> {
    let directory = below_root(visit, path)?;
    if !Path::new(&directory).exists() {
        fail!("{directory} does not exist; /new {path} makes it");
    }
    let project = Project::rooted_at(&project::canonical(directory.as_ref())?);
    match registry::has(&directory).then(|| live_address(&project)) {
        Some(Some(_)) => fail!("ℹ️ It is already served. Connect with /server {directory}"),
        Some(None) => fail!("💀 Its server is dead. Restart it with /resurrect {path}"),
        None => start(visit, project),
    }
}

pub fn new(visit: &Visit, path: &str) -> Result<Ending> {
    let directory = below_root(visit, path)?;
    if Path::new(&directory).exists() {
        fail!("{directory} exists already; /serve {path} starts it. For a new session, use /session new");
    }
    fs::create_dir_all(&directory).context(|| format!("cannot make {directory}"))?;
    git::output(directory.as_ref(), &["init", "--quiet"])?;
    start(visit, Project::rooted_at(&directory))
}

fn start(visit: &Visit, project: Project) -> Result<Ending> {
    check_free(visit, &project)?;
    visit.remark("🚀 Starting its server…");
    let served = project::serve(&project, false, &log::info)?;
    connect(visit, project, served, None, false)
}

pub fn resurrect(visit: &Visit, path: &str) -> Result<Ending> {
    let project = match unquoted(path) {
        "" => Project::rooted_at(&visit.session()?.project.root),
        path => match below_root(visit, path).ok().filter(|it| registry::has(it)) {
            Some(directory) => Project::rooted_at(&directory),
            None => find(visit, path)?,
        },
    };
    let own = visit.conversation.as_ref().filter(|it| it.root() == project.root);
    // A session's own topic, or a button under its prompt, restarts the server and changes nothing else.
    let keeps_out = own.is_some_and(|it| !it.is_owner) || visit.said.about.is_some();
    if !keeps_out {
        check_free(visit, &project)?;
    }
    visit.remark("♻️ Restarting its server…");
    // A button may be tapped late, when work has begun again.
    let served = match registry::has(&project.root) && !(visit.said.about.is_some() && live_address(&project).is_some())
    {
        true => project::resurrect(&project, false, &log::info)?,
        false => project::serve(&project, false, &log::info)?,
    };
    if keeps_out {
        return say(Formatted::plain("✅ ").code(&project.root).text(" is back, at ").code(served.address));
    }
    let kept = own.map(|it| if_found(served.server.session(&it.session.id))).transpose()?.flatten();
    let project = own.filter(|_| kept.is_some()).map_or(project, |it| it.session.project.clone());
    let served = Served { server: served.server.at(&project.directory), ..served };
    connect(visit, project, served, kept, false)
}
