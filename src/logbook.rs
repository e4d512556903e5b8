//! The form in which `agentp --qa` prints a prompt and its answer.

pub const USER_RULER: &str = "👤: —————————————————\n";
pub const AGENT_RULER: &str = "🤖: —————————————————\n";
pub const CLOSING_RULER: &str = "    —————————————————\n";

/// What stands before the answer, the answer, and what follows. Other text is all answer.
pub fn parts(text: &str) -> (&str, &str, &str) {
    // The last ruler, since a prompt may hold earlier entries, and no part of a prompt may pass for an answer.
    let Some(ruler) = text.rfind(AGENT_RULER).filter(|_| text.starts_with(USER_RULER)) else { return ("", text, "") };
    let (before, rest) = text.split_at(ruler + AGENT_RULER.len());
    let (answer, after) = rest.split_at(rest.rfind(CLOSING_RULER.trim_end()).unwrap_or(rest.len()));
    (before, answer, after)
}
