//! The page as the bot's Mini App. Telegram allows its buttons only in private chats.

use super::Bot;
use super::access::Paired;
use super::outbox::{Action, Key};
use super::visit::{Ending, Visit, then};
use crate::error::{Context, Result, fail};
use crate::opencode::SessionId;
use crate::runner::Core;
use crate::store::{Journal, Table};
use crate::telegram::{ChatId, UserId};
use crate::{http, log, order};

const LABEL: &str = "Agents";

pub struct App {
    url: Option<String>,
    /// The address that Telegram has accepted for each chat's menu button. A card with a refused one would be lost.
    pub menus: Table<ChatId, String>,
    is_stale: bool,
    is_updating: bool,
}

impl App {
    pub fn open(journal: &Journal) -> Result<App> {
        Ok(App { url: None, menus: journal.table("bot.menus")?, is_stale: false, is_updating: false })
    }

    /// Somebody new may use the bot.
    pub fn stir(&mut self) {
        self.is_stale = true;
    }

    /// A row of a keyboard, if the Mini App works in this chat.
    pub fn keys(&self, chat: ChatId, label: &str, session: Option<&SessionId>) -> Option<Vec<Key>> {
        let url = self.menus.get(&chat).filter(|&it| self.url.as_ref() == Some(it))?;
        let query = session.map(|it| format!("?session={}", http::encode(&it.0))).unwrap_or_default();
        Some(vec![Key::new(label, Action::OpenApp(format!("{url}/{query}")))])
    }
}

impl Bot {
    /// The page says where it is, if that is an HTTPS address.
    pub fn set_app(&mut self, url: Option<String>) {
        (self.app.url, self.app.is_stale) = (url, true);
    }

    /// The Mini App reaches every project, so it is for those who may use the bot in private.
    pub fn admits_to_app(&self, user: UserId) -> bool {
        user.0 > 0 && self.may_write(&Paired::now(), ChatId(user.0))
    }

    /// Each chat has its own menu button, so that strangers are not shown the address.
    pub(super) fn update_menus(&mut self, core: &mut Core) {
        if self.app.is_updating || !std::mem::take(&mut self.app.is_stale) {
            return;
        }
        let people = Paired::now().people.into_iter().map(|it| ChatId(it.id.0));
        let others = self.settings.lists.chats.iter().chain(self.app.menus.keys()).copied();
        let wanted = |chat: ChatId| (chat, self.app.url.clone().filter(|_| self.admits_to_app(UserId(chat.0))));
        let mut changes = order::distinct(people.chain(others).map(wanted));
        changes.retain(|(chat, url)| self.app.menus.get(chat) != url.as_ref());
        self.app.is_updating = true;
        let (api, line) = (self.settings.api.clone(), self.line.clone());
        core.spawn(move || {
            changes.retain(|(chat, url)| {
                let outcome = api.set_menu_button(*chat, url.as_deref().map(|it| (LABEL, it)));
                outcome.inspect_err(|it| log::warn(format!("the menu button of {chat} could not be set: {it}"))).is_ok()
            });
            line.post(move |bot, _| {
                bot.app.is_updating = false;
                for (chat, url) in changes {
                    match url {
                        Some(url) => bot.app.menus.insert(chat, url),
                        None => {
                            bot.app.menus.remove(&chat);
                        }
                    }
                }
            });
        });
    }
}

pub fn command(visit: &Visit, _: &str) -> Result<Ending> {
    let chat = visit.said.place.chat;
    if chat.is_group() {
        fail!("Telegram opens Mini Apps only in private chats; send me /app there.");
    }
    let Some(url) = visit.line.call(|bot, _| bot.app.url.clone())? else {
        fail!("The page needs an HTTPS address. Set AGENTP_WEB_URL to one and run `agentp web`; see `man agentp-web`.");
    };
    let menu = visit.settings.api.set_menu_button(chat, Some((LABEL, &url)));
    menu.context(|| format!("Telegram did not take {url} as a Mini App; check AGENTP_WEB_URL"))?;
    let session = visit.session().ok();
    then(move |scene| {
        let app = &mut scene.bot.app;
        app.menus.insert(chat, url);
        let this = session.as_ref().and_then(|it| app.keys(chat, "Open this session", Some(&it.id)));
        let keys = this.into_iter().chain(app.keys(chat, "Open all sessions", None)).collect();
        let post = scene.reply().keys(keys).about(session);
        scene.bot.outbox.say(post, "📱 Your agents, live. The menu button opens them too.");
        Ok(())
    })
}
