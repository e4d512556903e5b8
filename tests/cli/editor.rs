//! The editor plugin, in real Vim and Neovim on a terminal.

use std::cell::Cell;
use std::fs;
use std::sync::Once;

use crate::answers::logbook;
use crate::pending::await_request;
use crate::requests::assert_nothing_is_left;
use crate::support::model::{Gate, Script, ask, fail, say, shell, subagent};
use crate::support::{Generation, Project, Sandbox, Terminal, poll, wait_until};

/// The plugin sees no difference between the generations, so each editor takes one.
macro_rules! in_both_editors {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn vim() {
                super::Editor::open("vim", super::Generation::One).check(super::$name);
            }

            #[test]
            fn nvim() {
                super::Editor::open("nvim", super::Generation::Two).check(super::$name);
            }
        }
    )*};
}

in_both_editors!(
    an_answer_streams_beside_the_typing,
    a_replacement_follows_its_lines,
    changed_lines_are_never_replaced,
    requests_take_no_keys,
    failures_and_stops_change_nothing,
    edited_files_are_reloaded_unless_modified,
    named_context_is_added,
    a_late_refusal_does_not_take_the_next_answer,
);

const LOGBOOK: &str = "getbufline('agentp://logbook', 1, '$')";
const TEXT: &str = "getline(1, '$')";
const VIMRC: &str = "set nocompatible hidden noswapfile noautoread ttimeout ttimeoutlen=0 laststatus=2
set statusline=%t\\ [%{agentp#status()}]\nsyntax on\n";

struct Editor {
    app: Project<'static>,
    terminal: Terminal<'static>,
    asked: Cell<u32>,
}

impl Editor {
    fn open(program: &str, generation: Generation) -> Editor {
        static INSTALLED: [Once; 2] = [Once::new(), Once::new()];
        let sandbox = Sandbox::shared(generation);
        INSTALLED[generation as usize - 1].call_once(|| {
            sandbox.run("agentp", &["install", "--vim"]).stdout_has(":help agentp").success();
            sandbox.write(".vimrc", VIMRC);
            sandbox.write(".config/nvim/init.vim", VIMRC);
        });
        let app = sandbox.new_project();
        app.write("my notes", "one\ntwo\nthree\nfour\n");
        let terminal = app.terminal(&format!("{program} -i NONE 'my notes'"));
        terminal.await_text("notes []");
        Editor { app, terminal, asked: Cell::new(0) }
    }

    fn check(self, scene: fn(&Editor)) {
        scene(&self);
        let messages = self.lines("split(execute('messages'), '\\n')");
        assert!(!messages.contains("Error detected"), "{messages}");
    }

    /// Keys for Normal mode, which is where they end.
    fn keys(&self, keys: &str) {
        self.terminal.type_text(&format!("{keys}\x1c\x0e"));
    }

    fn command(&self, line: &str) {
        self.terminal.type_line(&format!(":{line}"));
    }

    /// The value of an expression that is a list of lines.
    #[track_caller]
    fn lines(&self, expression: &str) -> String {
        let name = format!(".git/asked-{}", self.asked.replace(self.asked.get() + 1));
        self.command(&format!("call writefile({expression} + ['.'], '{name}')"));
        let read = || Some(fs::read_to_string(self.app.path.join(&name)).ok()?.strip_suffix(".\n")?.to_string());
        poll(read).unwrap_or_else(|| panic!("no value for {expression}:\n{}", self.terminal.screen()))
    }

    /// Starts a turn whose model waits at the gate before it answers.
    fn start(&self, command: &str, answer: &str) -> (Gate, Script) {
        let gate = Gate::default();
        let script = self.app.script([gate.hold().and(say(answer))]);
        self.command(&format!("{command} {}", script.prompt));
        gate.await_arrival();
        self.terminal.await_text("[agentp: ");
        (gate, script)
    }

    #[track_caller]
    fn finish(&self, gate: Gate) {
        // The editor has then taken every key that was sent.
        self.lines("[]");
        gate.open();
        self.await_idle();
    }

    /// The command alone is not enough: the status line names it before its request has come.
    #[track_caller]
    fn await_offer(&self, command: &str) {
        self.terminal.await_text(&format!(": {command}"));
    }

    #[track_caller]
    fn await_idle(&self) {
        self.terminal.await_text(" []");
    }
}

fn an_answer_streams_beside_the_typing(editor: &Editor) {
    let gate = Gate::default();
    let script = editor
        .app
        .script([say("Looking.").and(shell("true")), say("Hälf 😀").and(gate.hold()).and(say(" whole\n\tend"))]);
    editor.command(&format!("2,3Agentp {} | \"%\" $HOME", script.prompt));
    editor.terminal.await_text("[agentp: ");
    editor.terminal.type_text("ityped ");
    editor.terminal.await_text("Hälf");
    editor.terminal.await_text("[agentp: writing]");
    editor.keys("on ");
    assert!(editor.lines(LOGBOOK).ends_with("—\nLooking.\n\nHälf 😀\n"));
    editor.command("Agentp second");
    editor.terminal.await_text("[agentp: writing (+1)]");
    editor.finish(gate);

    let place = format!("From {}/my notes, lines 2-3:", editor.app.directory());
    let prompt = format!("{} | \"%\" $HOME\n\n{place}\n```\ntwo\nthree\n```", script.prompt);
    assert_eq!(script.calls()[0].prompt.trim_end(), prompt);
    let entries = [logbook(&prompt, "Looking.\n\nHälf 😀 whole\n\tend"), logbook("second", "echo: second")];
    assert_eq!(editor.lines(LOGBOOK), entries.join("\n"));
    assert_eq!(editor.lines(TEXT), "typed on one\ntwo\nthree\nfour\n");

    editor.command("wincmd l | bdelete");
    editor.command("Agentp afresh");
    editor.terminal.await_text("echo: afresh");
    editor.await_idle();
    assert_eq!(editor.lines(LOGBOOK), logbook("afresh", "echo: afresh"));
    editor.command("help :AgentpStop");
    editor.terminal.await_text("Abort the turns");
}

fn a_replacement_follows_its_lines(editor: &Editor) {
    let (gate, _) = editor.start("2,3Agentp!", "Here:\n```\n  2\n\n3\n```\nEnjoy.");
    editor.keys("2GOabove");
    editor.keys("4Gobelow");
    editor.terminal.type_text("ggAstill");
    editor.terminal.await_text("onestill");
    gate.open();
    editor.terminal.await_text("[agentp: done]");
    editor.keys(" typing");
    editor.await_idle();
    assert_eq!(editor.lines(TEXT), "onestill typing\nabove\n  2\n\n3\nbelow\nfour\n");
    assert_eq!(editor.lines("[winnr('$'), line('.')]"), "1\n1\n");
    editor.keys("u");
    assert_eq!(editor.lines(TEXT), "onestill typing\nabove\ntwo\nthree\nbelow\nfour\n");

    // Cut and pasted, and then in a hidden buffer.
    let (gate, _) = editor.start("3,4Agentp!", "fewer");
    editor.keys("3G2ddGp:enew\r");
    editor.finish(gate);
    editor.command("buffer notes");
    assert_eq!(editor.lines(TEXT), "onestill typing\nabove\nbelow\nfour\nfewer\n");
    editor.keys("u");
    assert_eq!(editor.lines(TEXT), "onestill typing\nabove\nbelow\nfour\ntwo\nthree\n");

    // Of equal lines, the one that was meant; with no range, the cursor's.
    editor.keys(":%delete\r:call setline(1, ['same', 'same', 'same'])\r2G");
    let (gate, _) = editor.start("Agentp!", "this");
    editor.keys("ggyyP");
    editor.finish(gate);
    assert_eq!(editor.lines(TEXT), "same\nsame\nthis\nsame\n");
}

fn changed_lines_are_never_replaced(editor: &Editor) {
    let edits = [("2GA!", "one two! two four"), ("2Gdd", "one two four"), ("2Gccnew", "one new two four")];
    for (number, (keys, left)) in edits.into_iter().enumerate() {
        editor.keys(":only\r:%delete\r:call setline(1, ['one', 'two', 'two', 'four'])\r");
        let (gate, _) = editor.start("2Agentp!", &format!("```\nKEPT{number}\n```"));
        editor.keys(keys);
        editor.finish(gate);
        editor.terminal.await_text(&format!("KEPT{number}"));
        editor.terminal.await_text("the lines have changed");
        assert_eq!(editor.lines(TEXT), left.replace(' ', "\n") + "\n");
    }
}

fn requests_take_no_keys(editor: &Editor) {
    let (app, gate) = (&editor.app, Gate::default());
    let child = app.script([shell("touch child"), say("Child done.")]);
    let questions = ask(&[("Colours?", &["Red", "Green", "Blue"], true), ("Name?", &["Ada"], false)]);
    let steps = [gate.hold().and(subagent(&child.prompt)), shell("touch desk"), shell("touch no"), questions];
    let script = app.script(steps.into_iter().chain([say("All settled.")]));
    editor.command(&format!("Agentp {}", script.prompt));
    editor.terminal.await_text("logbook");
    editor.terminal.type_text("iyes ");
    gate.open();
    editor.terminal.await_text("[agentp: waiting for :AgentpReply]");
    editor.terminal.await_text("Allow ");
    editor.keys("always\r");
    assert!(editor.lines(LOGBOOK).contains(": touch child\n  :AgentpReply once\n") && !app.has("child"));
    editor.command("AgentpReply perhaps");
    editor.terminal.await_text("answer once, always, or reject");
    editor.command("AgentpReply on\t");

    // An answer that is being typed does not pass to the next request.
    editor.await_offer("touch desk");
    editor.terminal.type_text(":AgentpReply once ");
    wait_until("the command line", || editor.terminal.screen().ends_with(":AgentpReply once"));
    app.agentp(&["reply", &await_request(app).0, "once"]).success();
    wait_until("the next request", || await_request(app).1["patterns"][0] == "touch no");
    editor.terminal.type_line("");
    editor.await_offer("touch no");
    editor.command("AgentpReply reject --use \"another\" name");

    editor.terminal.await_text("Colours? (1 of 2)");
    editor.command("AgentpReply 1,3");
    editor.terminal.await_text("Name? (2 of 2)");
    editor.command("AgentpReply Grace Hopper");
    editor.terminal.await_text("All settled.");
    editor.await_idle();
    let results = script.calls().iter().map(|it| it.tool_results().join("\n")).collect::<String>();
    assert!(["--use", "Red", "Blue", "Grace Hopper"].iter().all(|it| results.contains(it)), "{results}");
    assert!(app.has("child") && app.has("desk") && !app.has("no"));
    assert_eq!(editor.lines(LOGBOOK), logbook(&script.prompt, "All settled."));
    assert_eq!(editor.lines(TEXT), "yes always\none\ntwo\nthree\nfour\n");
}

/// The jobs are stand-ins, so that one can end while an answer is being typed.
fn a_late_refusal_does_not_take_the_next_answer(editor: &Editor) {
    let jobs = "let g:jobs = []
        function! agentp#job#start(arguments, input, on_line, on_end)
          call add(g:jobs, {'arguments': a:arguments, 'on_line': a:on_line, 'on_end': a:on_end})
        endfunction
        function! agentp#job#stop(job)
        endfunction";
    editor.app.write(".git/autoload/agentp/job.vim", jobs);
    editor.command("set runtimepath^=.git | Agentp go");
    editor
        .command("let asks = {'type': 'request', 'kind': 'permission', 'tool': 'bash', 'always': [], 'diff': v:null}");
    for id in ["first", "second"] {
        editor
            .command(&format!("call jobs[0].on_line(json_encode(extend(asks, {{'id': '{id}', 'command': '{id}'}})))"));
    }
    editor.await_offer("first");
    editor.command("AgentpReply typo");
    editor.await_offer("second");
    editor.command("call jobs[1].on_end('not an answer') | AgentpReply once");
    assert!(editor.lines("jobs[2].arguments").starts_with("reply\nsecond\n--\nonce\n"));
    editor.await_offer("first");
}

fn failures_and_stops_change_nothing(editor: &Editor) {
    let app = &editor.app;
    editor.command(&format!("%Agentp! {}", app.script([fail(401, &"revoked\n".repeat(40))]).prompt));
    editor.terminal.await_text("agentp: the turn failed");
    assert!(editor.lines(LOGBOOK).contains("\nError: the turn failed: "));
    editor.command(&format!("%Agentp! {}", app.script([say("```\n```")]).prompt));
    editor.terminal.await_text("agentp: the turn ended with an empty answer");

    let (_gate, _) = editor.start("%Agentp!", "late");
    editor.command("AgentpStop");
    editor.terminal.await_text("agentp: interrupted");
    assert_nothing_is_left(app);
    for (setting, message) in [
        ("b:agentp_args = ['--typo']", "agentp: unknown option --typo"),
        ("g:agentp_program = 'absent'", "agentp: cannot run absent"),
    ] {
        editor.keys(&format!(":let {setting}\r:%Agentp!\r"));
        editor.terminal.await_text(message);
    }
    assert_eq!(editor.lines(&format!("{TEXT} + [&modified]")), "one\ntwo\nthree\nfour\n0\n");

    editor.command("unlet b:agentp_args g:agentp_program");
    let second = app.terminal(&format!("{} -i NONE", editor.lines("[v:progpath]").trim_end()));
    second.await_text(" []");
    let gate = Gate::default();
    let flag = format!("--directory={}", app.directory());
    second.type_line(&format!(":let g:agentp_args = ['{flag}'] | Agentp {}", app.script([gate.hold()]).prompt));
    gate.await_arrival();
    // However long the abort takes.
    let slow = app.sandbox.processes("--json --all").into_iter().find(|it| it.command.ends_with(&flag)).unwrap();
    slow.signal(libc::SIGSTOP);
    second.type_line(":qall");
    second.await_exit(0);
    assert!(slow.signal(libc::SIGCONT));
    wait_until("quitting to abort the turn", || app.sessions()[0]["state"] == "idle");
}

fn edited_files_are_reloaded_unless_modified(editor: &Editor) {
    let (app, gate) = (&editor.app, Gate::default());
    editor.keys(":split README\r:split created\r:wincmd j\rIunsaved ");
    let write = shell("for f in 'my notes' README created; do echo \"agent's $f\" >\"$f\"; done");
    editor.command(&format!("Agentp {}", app.script([write, gate.hold().and(say("Written."))]).prompt));
    editor.terminal.await_text("agent's my notes");
    editor.terminal.await_text("agent's created");
    gate.open();
    editor.terminal.await_text("Written.");
    assert!(editor.lines(TEXT).starts_with("unsaved app"));
    assert_eq!(editor.lines("[&autoread]"), "0\n");
}

fn named_context_is_added(editor: &Editor) {
    let app = &editor.app;
    app.write("README", "```\nchanged\n");
    editor.command("call setqflist([{'filename': 'README', 'lnum': 2, 'col': 3, 'type': 'E', 'text': 'broken'}])");
    editor.command(match editor.lines("[has('nvim')]").as_str() {
        "1\n" => {
            "lua vim.diagnostic.set(vim.api.nvim_create_namespace(''), 0, {{lnum=3,col=0,severity=2,message='odd'}})"
        }
        _ => "call setloclist(0, [{'bufnr': 1, 'lnum': 4, 'col': 1, 'type': 'W', 'text': 'odd'}])",
    });
    let sent = |words: &str| {
        let (gate, script) = editor.start(&format!("Agentp {words}"), "Seen.");
        editor.finish(gate);
        script.calls()[0].prompt.clone()
    };
    let (prompt, root) = (sent("fix @quickfix, @diagnostics and @diff."), app.directory());
    assert!(prompt.contains(&format!("@quickfix:\n```\n{root}/README:2:3: error: broken\n```")), "{prompt}");
    assert!(prompt.contains(&format!("@diagnostics:\n```\n{root}/my notes:4:1: warning: odd\n```")), "{prompt}");
    assert!(prompt.contains("@diff:\n```\ndiff --git") && prompt.contains("\n+changed\n"), "{prompt}");
    assert!(!sent("mail me@diff.org about @diff/core and @different").contains("@diff:"));
}

#[test]
fn uninstalling_leaves_only_the_users_own_files() {
    let sandbox = Sandbox::new(Generation::Two);
    let home = sandbox.folder("");
    home.write(".vim/pack/mine/start/mine/plugin/mine.vim", "");
    home.agentp(&["install", "--vim", "--prefix", "x"]).failure("cannot be used together");
    home.agentp(&["install", "--vim"]).stdout_has(".local/share/nvim/site/pack").success();
    let doc = home.folder(".vim/pack/agentp/start/agentp/doc");
    doc.shell("mv tags ours && vim -u NONE -i NONE -es '+helptags .' +q && cmp tags ours && rm ours").success();
    for _ in 0..2 {
        home.agentp(&["uninstall", "--vim"]).stdout_has("Removed").success();
    }
    home.shell("find . -name '*agentp*' -o -name '?*.vim'")
        .stdout("./.vim/pack/mine/start/mine/plugin/mine.vim\n")
        .success();
}
