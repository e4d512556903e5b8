//! `make demo`: real OpenCode and tmux in a throwaway HOME, on the tests' scripted model.

mod support;

use std::io::{self, IsTerminal};

use support::model::{Call, Step, say, shell};
use support::{Generation, Project, Sandbox};

const NOTICE: &str = "\
This is real OpenCode and real tmux in a throwaway HOME, which is removed at the end.
The model is a script on loopback: it knows a few canned replies, and needs no network.";

const TOUR: [&str; 6] = [
    "echo 'Which files are here?' | agentp",
    "agentp --code 'add types' <greet.py",
    "echo hello | agentp --qa $(ocmux)",
    "opencode-launch --no-attach --worktree survey 'List the files'",
    "agentp sessions --all",
    "ocmux list",
];

const SUGGESTIONS: &str = "\
The project's TUI is on the right. Try:
  agentp which files are here
  agentp create a file    (asks permission)
  vim greet.py
    :%!agentp --code add types
    :%!agentp --qa $(ocmux)
Type exit to end the demo.
";

fn main() {
    println!("{NOTICE}");
    let sandbox = Sandbox::new(Generation::Two);
    sandbox.model.answer_unscripted(canned_reply);
    let app = sandbox.project("demo");
    app.write("greet.py", "def greet(name):\n    return 'Hello, ' + name\n");
    for line in TOUR {
        print!("\n$ {line}\n{}", app.shell(line).text());
    }
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        println!("\nPress Enter for a shell beside the TUI, or Ctrl-D to end.");
        if io::stdin().read_line(&mut String::new()).unwrap() > 0 {
            explore(&app);
        }
    }
}

fn canned_reply(call: &Call) -> Step {
    let prompt = call.prompt.to_lowercase();
    match call.tool_results().first() {
        Some(result) => say(format!("The command gave:\n\n{result}")),
        None if prompt.contains("add types") => {
            say("With types:\n```python\ndef greet(name: str) -> str:\n    return 'Hello, ' + name\n```")
        }
        None if prompt.contains("create") => shell("touch new.txt && ls"),
        None if prompt.contains("files") => shell("ls"),
        None => say(format!("The scripted model has no reply to this, so it repeats it: {}", call.prompt)),
    }
}

/// Attaches this terminal to a second tmux, with a shell on the left and the projects' tmux on the right.
fn explore(app: &Project) {
    app.sandbox.write("welcome", format!("{NOTICE}\n\n{SUGGESTIONS}"));
    let shell = ["new-session", "cat ~/welcome; bash; tmux detach-client"];
    let tui = ["split-window", "-hd", "env -u TMUX tmux attach -t =Opencode"];
    let attach = app.run("tmux", &[&["-u", "-L", "demo"][..], &shell, &[";"], &tui].concat());
    assert!(attach.command().status().unwrap().success(), "tmux could not attach");
}
