//! Keeps the marks on the projects' tmux windows, and tells `ocmux` who is at work.

use serde_json::json;

use super::gateway::Route;
use super::{Core, FrontEnd, Health, Notice, guarded};
use crate::log;
use crate::project::standing::{self, Standing};
use crate::store::Batch;
use crate::tmux::marks;

/// Its reply is null until the runner has seen every server.
pub const STANDINGS: &str = "/standings";

#[derive(Default)]
pub struct Board {
    /// Absent until the first update, which also corrects what a killed runner left.
    shown: Option<Vec<Standing>>,
    is_stirred: bool,
    is_writing: bool,
    has_left: bool,
}

fn standings(core: &Core) -> Vec<Standing> {
    Standing::of(core.workers(), core.requests())
}

impl FrontEnd for Board {
    fn name(&self) -> &'static str {
        "tmux"
    }

    fn notice(&mut self, _: &mut Core, notice: &Notice) {
        self.is_stirred |= matches!(notice, Notice::ViewChanged);
    }

    fn act(&mut self, core: &mut Core) {
        if self.is_writing || self.has_left || !(std::mem::take(&mut self.is_stirred) || core.is_quitting()) {
            return;
        }
        self.has_left = core.is_quitting();
        let wanted = (!self.has_left).then(|| standings(core));
        if wanted.is_some() && wanted == self.shown {
            return;
        }
        (self.shown, self.is_writing) = (wanted.clone(), true);
        let line = core.remote.line::<Board>();
        core.spawn(move || {
            let write = || wanted.map_or_else(marks::abandon, |it| marks::update(&standing::by_project(&it)));
            // As when a window has just been closed.
            guarded(write).unwrap_or_else(|error| log::debug(|| format!("cannot mark a window: {error}")));
            line.post(|board, _| board.is_writing = false);
        });
    }

    fn save(&mut self, _: &mut Batch) {}

    fn health(&self) -> Health {
        Health::Fine("marking the projects' windows".into())
    }

    fn routes(&self) -> &'static [Route] {
        &[Route(STANDINGS, |remote, _| {
            remote.ask(false, |hub| json!(hub.core.knows_all().then(|| standings(&hub.core))))
        })]
    }

    fn is_sending(&self) -> bool {
        self.is_writing
    }
}
