//! What a tap on a button does.

use super::Bot;
use super::access::Paired;
use super::outbox::{Action, PostId};
use super::said::Said;
use crate::runner::{Core, Modes};
use crate::telegram::{CallbackQuery, Place};

const TOO_LATE: &str = "That is already done, or has expired.";

impl Bot {
    pub(super) fn take_tap(&mut self, core: &mut Core, paired: &Paired, tap: CallbackQuery) {
        let chat = tap.message.as_ref().map(|it| self.chats.first_id(it.chat.id));
        let remark = match chat.filter(|&chat| self.admit(paired, chat, Some(tap.from.id))) {
            None => "You may not use this bot.",
            Some(chat) => match self.outbox.pressed(chat, &tap.data) {
                Some((post, place, action)) => self.carry_out(core, post, place, action).unwrap_or(TOO_LATE),
                None => TOO_LATE,
            },
        };
        let api = self.settings.api.clone();
        let leftover = tap.message.filter(|_| remark == TOO_LATE && !self.outbox.has_post_of(&tap.data));
        // If these are lost, the button only spins a little longer, or stays.
        core.spawn(move || {
            let _ = api.answer_callback_query(&tap.id, remark);
            if let Some(message) = leftover {
                let _ = api.edit_message_reply_markup(message.chat.id, message.id, &[]);
            }
        });
    }

    /// Gives what to tell the user, or `None` if it is too late.
    fn carry_out(&mut self, core: &mut Core, post: PostId, place: Place, action: Action) -> Option<&'static str> {
        match action {
            Action::Command(text) => {
                let about = self.outbox.session_behind(post);
                self.inbox.push(core, Said { about, ..Said::command(place, text) });
            }
            Action::Run(said) => {
                self.outbox.remove_keys(post);
                self.inbox.push(core, *said);
            }
            Action::Page(page) => self.outbox.turn_page(post, page),
            Action::Stop(job) => return core.cancel(job).then_some("Stopping…"),
            Action::SendNow(job) => return core.hurry(job).then_some("Sending it now."),
            Action::Unqueue(job) => return core.unqueue(job).then_some("Taken out of the queue."),
            Action::TakeOver(session) => {
                let modes = core.modes(&session.id);
                core.set_modes(&session.id, Modes { is_local: false, ..modes });
                return modes.is_local.then_some("The phone is in control again.");
            }
            Action::Release(held_for) => {
                self.outbox.remove_keys(post);
                return (self.release_parcels(place, &held_for) > 0).then_some("");
            }
            Action::OpenApp(_) => {}
            Action::Card(request, press) => return self.press_card(&request, press),
        }
        Some("")
    }
}
