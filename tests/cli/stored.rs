//! What a released version has stored opens, whole. `tests/stored/N` is a state directory with the formats of version N.

use crate::support::{Bridge, Generation};

#[test]
fn the_first_formats_open() {
    let bridge = Bridge::shared(Generation::Two).with("TGAGENTP_ALLOWED_CHAT_IDS", "");
    let (stored, state) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1"), bridge.folder.join("agentp"));
    // The rest names ports that may be anybody's by now. Each format's `stored!` opens those files.
    let copy = r#"mkdir "$1" && cd "$0" && cp -R runner launches projects "$1""#;
    bridge.tool("sh", &["-c", copy, stored, state.to_str().unwrap()]).success();
    let (chat, hello) = (bridge.chat(1), bridge.chat(1).say("/comment"));
    bridge.start(&[]);
    chat.expect(&hello, "/gone/home/projects/app");
    chat.expect(&hello, "the upload of 'README' failed");
    chat.ask("/queue", "1. a stored prompt");
    chat.ask("/mode", "is local");
    chat.ask("/think", "Thinking is off");
    let recorded = chat.ask("/record continue", "🔴").text;
    assert!(!recorded.contains(" 0 "), "{recorded}");
    let asked = chat.say("/markdown");
    assert!(chat.find(&asked, |it| it.file.is_some()).file.unwrap().bytes.starts_with(b"ECHO"));
    bridge.tool("ocmux", &["list"]).stdout_has("/gone/home/projects/app").success();
    bridge.tool("tgagentp", &["unpair", "1"]).success();
}
