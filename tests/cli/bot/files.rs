//! Files in both directions, and voice.

use serde_json::json;

use crate::support::model::say;
use crate::support::{Bridge, Generation, Sandbox, on_both};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\0\0\0\rIDATx\xdac\xfc\xcf\xc0P\x0f\0\x04\x85\x01\x80\x84\xa9\x8c!\0\0\0\0IEND\xaeB`\x82";

on_both!(an_album_is_one_prompt_with_its_images);

fn an_album_is_one_prompt_with_its_images(generation: Generation) {
    let bridge = Bridge::shared(generation);
    let (app, chat) = bridge.connected();
    let script = app.script([say("Seen.")]);
    chat.draft("").photo(PNG).album("a").send();
    chat.expect(&chat.draft(&script.prompt).photo(PNG).album("a").send(), "Seen.");
    let calls = script.calls();
    assert_eq!((calls.len(), calls[0].prompt.matches("📎").count()), (1, 2));
    assert_eq!(calls[0].body.to_string().matches("data:image/png;base64").count(), 2);
}

#[test]
fn directives_move_files_and_stay_inside() {
    let bridge = Bridge::shared(Generation::Two);
    let (app, chat) = bridge.connected();
    std::os::unix::fs::symlink(bridge.sandbox.home.join(".gitconfig"), app.path.join("link")).unwrap();
    std::os::unix::fs::symlink(&bridge.sandbox.home, app.path.join("home")).unwrap();
    let sent = chat.draft("").document("notes.txt", b"from the phone").send();
    chat.expect(&sent, "📎 The user has sent the file notes.txt (14B)");
    let reading = app.script([say("Read.")]);
    chat.reply(&sent, &reading.prompt, "Read.");
    let prompt = reading.calls()[0].prompt.clone();
    assert!(prompt.ends_with(&format!("\n\nUser message: {}", reading.prompt)), "{prompt}");
    let id = prompt.split_once(r#""fileId":""#).unwrap().1.split('"').next().unwrap();

    let upload = |path: &str| format!("[Telegram]{}\n", json!({"command": "upload", "path": path, "msg": "Here"}));
    let download = |path: &str| format!("[Telegram]{}\n", json!({"command": "download", "fileId": id, "path": path}));
    let bad = [
        upload("link"),
        upload("../../.gitconfig"),
        upload("absent"),
        download("README"),
        download("home/x"),
        download(".git/x"),
    ];
    let answer =
        format!("{}{}{}```\n{}```\nDone.", bad.concat(), upload("README"), download("in/notes.txt"), upload("README"));
    let script = app.script([say(answer)]);
    assert_eq!(chat.ask(&script.prompt, "Done.").spans("pre"), [upload("README").trim()]);
    let files: Vec<_> = chat.shown("").into_iter().filter_map(|it| Some((it.file?.name, it.text))).collect();
    assert_eq!(files, [("README".into(), "Here".into())]);
    assert_eq!((chat.shown("❌").len(), app.read("in/notes.txt")), (bad.len(), "from the phone".into()));
    assert!(app.read("README").starts_with("app") && !app.has("home/x") && !app.has(".git/x"));
    // The agent hears of it in its next turn, and no turn is started for that.
    let next = app.script([say("Heard.")]);
    chat.ask(&next.prompt, "Heard.");
    assert!(next.calls()[0].mentions("leads outside") && script.calls().len() == 1);

    chat.expect(&chat.draft("/launch read it").document("a.txt", b"a").send(), "takes no attachment");
    chat.ask("/get link", "leads outside");
    let asked = chat.say("/get in/notes.txt");
    assert_eq!(chat.find(&asked, |it| it.file.is_some()).file.unwrap().bytes, b"from the phone");
    std::fs::File::create(app.path.join("big")).unwrap().set_len((50 << 20) + 1).unwrap();
    chat.ask("/get big", "over the limit of 50 MB");
    let sized = |size: u64| json!({"file_id": "x", "file_name": "big.iso", "file_size": size});
    chat.expect(&chat.draft("").field("document", sized(20 << 20)).send(), "📎 The user has sent the file big.iso");
    let large = sized((20 << 20) + 1);
    chat.expect(&chat.draft("").field("document", large).send(), "over the 20 MB");
}

#[test]
fn a_chain_of_directives_ends() {
    let sandbox = Sandbox::new(Generation::Two);
    sandbox.project("server").start_by_hand(sandbox.default_port);
    sandbox.model.answer_unscripted(|_| say(r#"[Telegram]{"command":"help","topic":"upload"}"#));
    let bridge = Bridge::new(&sandbox).with("PATH", &sandbox.path_without("tmux"));
    bridge.connected().1.ask("go", "keeps asking");
    assert_eq!(sandbox.model.calls("sends a file").len(), 3);
}

#[test]
fn a_voice_message_becomes_a_prompt() {
    let mut bridge = Bridge::shared(Generation::Two);
    bridge.connected();
    let speak = |bridge: &Bridge, expected| bridge.chat(1).expect(&bridge.chat(1).draft("").voice().send(), expected);
    speak(&bridge, "needs TGAGENTP_TRANSCRIBE");
    for (command, expected) in
        [("echo no model >&2; false", "no model"), ("cat; echo \" $TELEGRAM_BOT_TOKEN.\"", "echo: [Telegram] OggS .")]
    {
        bridge.crash();
        bridge = bridge.with("TGAGENTP_TRANSCRIBE", command);
        bridge.start(&[]);
        speak(&bridge, expected);
    }
    assert_eq!(bridge.chat(1).shown("🎤 OggS").len(), 1);

    // Slow work for one chat holds up no other.
    let folder = bridge.folder.clone();
    bridge.crash();
    let slow = format!("cd '{}'; : >begun; until [ -e go ]; do sleep 0.05; done; echo late", folder.display());
    bridge = bridge.with("TGAGENTP_TRANSCRIBE", &slow);
    bridge.start(&[]);
    let spoken = bridge.chat(1).draft("").voice().send();
    crate::support::wait_until("the command to begin", || folder.join("begun").exists());
    bridge.chat(2).settle();
    std::fs::write(folder.join("go"), "").unwrap();
    bridge.chat(1).expect(&spoken, "echo: [Telegram] late");
}
