//! The pipe as a filter in Vim and Neovim.

use crate::answers::logbook;
use crate::support::Project;
use crate::support::model::fail;

/// Vim collects a filter's output in a file or, with 'noshelltemp', through pipes.
const EDITORS: [(&str, &str); 3] = [("vim", "shelltemp"), ("vim", "noshelltemp"), ("nvim", "shelltemp&")];

/// A scene on a served project.
pub fn filters_keep_or_replace_the_selection(app: &Project) {
    for (editor, option) in EDITORS {
        let filter = |selection: &str, command: &str| {
            app.write("notes", format!("above\n{selection}\nbelow\n"));
            let commands = [format!("+set {option}"), format!("+2,$-1!{command}"), "+wq".into()];
            let quiet = ["-u", "NONE", "-i", "NONE", "-n", "-es", "notes"].map(String::from);
            app.run(editor, &quiet.iter().chain(&commands).map(String::as_str).collect::<Vec<_>>()).output();
            let text = app.read("notes");
            text.strip_prefix("above\n")
                .and_then(|it| it.strip_suffix("below\n"))
                .unwrap_or_else(|| panic!("{text}"))
                .to_string()
        };
        let answered = filter("één\n\ttwo", "agentp --qa $(ocmux)");
        assert_eq!(answered, logbook("één\n\ttwo", "echo: één\n\ttwo"), "{editor}, {option}");
        let selection = format!("{}\n\n  indented", app.script([fail(401, "revoked")]).prompt);
        for command in ["agentp --qa $(ocmux)", "agentp --qa $(ocmux typo)", "agentp --typo"] {
            let left = filter(&selection, command);
            assert!(left.contains(&format!("{selection}\nError: ")), "{editor}, {option}, {command}: {left}");
        }
    }
    app.await_tui("revoked");
}
