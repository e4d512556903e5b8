//! What a chat hears of turns that it did not ask for.

use super::conversations::Notify;
use super::outbox::Post;
use super::parcels::Parcel;
use super::{Bot, complaint};
use crate::launch::record;
use crate::opencode::past::PastTurn;
use crate::opencode::summary::Summary;
use crate::opencode::{Activity, Change, Origin, Session, SessionId};
use crate::project::{ProjectSession, servers};
use crate::runner::Core;
use crate::store::Blob;
use crate::telegram::{Formatted, Place};
use crate::text;

impl Bot {
    pub(super) fn take_other_turn(&mut self, core: &mut Core, session: &Session, turn: &PastTurn) {
        let of = ProjectSession::of(session);
        self.retrying.remove(&session.id);
        match (turn.origin, self.place_of(&session.id)) {
            (Origin::Private | Origin::Job, _) => {}
            (Origin::Background, Some(place)) => match &turn.outcome {
                Ok(answer) => {
                    self.parcels.send(core, place, Parcel { is_unasked: true, ..Parcel::answer(&of, answer) })
                }
                Err(error) => self.outbox.say(Post::to(place).unasked().about(Some(of)), complaint(error)),
            },
            _ if session.parent.is_some() || self.killed.remove(&session.id) => {}
            (origin, _) => {
                // A chat may have set the background job going, and moved to another session since.
                let is_awaited = origin == Origin::Background && self.conversations.briefed.contains_key(&session.id);
                if (is_awaited || self.wants_notice(&session.id))
                    && let Some(place) = self.place_for(&of)
                {
                    self.tell_stop(core, place, session, turn);
                }
            }
        }
    }

    fn wants_notice(&self, session: &SessionId) -> bool {
        let is_launched = || record::get(session).is_ok_and(|it| it.is_some());
        match self.conversations.notify() {
            Notify::All => true,
            Notify::Launched => is_launched(),
            // A session's own topic would otherwise stay empty.
            Notify::Off => {
                self.conversations.table.values().any(|it| !it.is_owner && it.session.id == *session) && is_launched()
            }
        }
    }

    fn tell_stop(&mut self, core: &mut Core, place: Place, session: &Session, turn: &PastTurn) {
        let of = ProjectSession::of(session);
        let mark = if turn.outcome.is_ok() { "✅ " } else { "❌ " };
        let heading =
            Formatted::plain(mark).bold(text::one_line(&session.name, 200)).text(format!(" · {}\n", of.project.name()));
        let parcel = match &turn.outcome {
            Ok(answer) => Parcel { text: Blob::Inline(answer.final_text().into()), ..Parcel::answer(&of, answer) },
            Err(_) => Parcel::answer(&of, &Default::default()),
        };
        let problem = turn.outcome.as_ref().err().map(|it| it.message.clone());
        self.parcels.send(core, place, Parcel { heading, stop: Some(Stop { problem }), is_unasked: true, ..parcel });
    }

    pub(super) fn take_change(&mut self, core: &mut Core, session: &SessionId, change: &Change) {
        match change {
            // The summary that replaces the history does not keep the exact forms.
            Change::Activity(Activity::Compaction) => {
                self.conversations.briefed.remove(session);
            }
            Change::Deleted => {
                self.conversations.briefed.remove(session);
                self.killed.remove(session);
            }
            Change::Stopped => self.retrying.retain(|it| it != session),
            Change::Activity(Activity::Retry { reason, .. }) if self.retrying.insert(session.clone()) => {
                let Some(record) = record::get(session).ok().flatten() else { return };
                let of = ProjectSession { project: record.project(), id: record.id };
                let has_progress = core.jobs_of(session).any(|(id, _)| self.errands.live.contains_key(&id));
                let Some(place) = self.place_for(&of).filter(|_| !has_progress && self.wants_notice(session)) else {
                    return;
                };
                let words =
                    Formatted::plain("⚠️ ").bold(record.title).text(format!(" is held up, and keeps trying: {reason}"));
                self.outbox.say(Post::to(place).unasked().about(Some(of)), words);
            }
            _ => {}
        }
    }
}

/// Makes a parcel a stop notice.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Stop {
    problem: Option<String>,
}

impl Stop {
    /// The lines between the title and the text. It asks the server, so it is not for the loop.
    pub fn facts(&self, session: &ProjectSession) -> Formatted {
        let summary = servers::find(&session.project).and_then(|it| Summary::read(&it, &session.id));
        let context = summary.map(|it| format!(" · {}", it.context())).unwrap_or_default();
        let facts = Formatted::default().code(&session.id.0).text(context).text("\nReply to this to continue it.\n\n");
        facts.text(self.problem.as_deref().unwrap_or_default())
    }
}
