//! Shell completions, written from the flag tables.

use super::flags::{Command, Flag};
use crate::text::shell_quote;

/// Each shell's script for a tool, with its place under `share/`.
pub fn scripts(tool: &Command) -> [(String, String); 3] {
    let name = tool.name;
    [
        (format!("bash-completion/completions/{name}"), bash(tool)),
        (format!("zsh/site-functions/_{name}"), zsh(tool)),
        (format!("fish/vendor_completions.d/{name}.fish"), fish(tool)),
    ]
}

fn spellings(flag: &Flag) -> impl Iterator<Item = String> {
    [format!("--{}", flag.long)].into_iter().chain(flag.short.map(|letter| format!("-{letter}")))
}

/// A `case` that runs `offer` for the subcommand in the first word, else for the tool itself.
fn by_subcommand(tool: &Command, first_word: &str, offer: impl Fn(&Command) -> String) -> String {
    let arms: String = tool.subcommands.iter().map(|it| format!("    {}) {} ;;\n", it.name, offer(it))).collect();
    format!("  case {first_word} in\n{arms}    *) {} ;;\n  esac\n", offer(tool))
}

fn bash(tool: &Command) -> String {
    let offer = |command: &Command| {
        let words = command.subcommands.iter().map(|it| it.name.into()).chain(command.all_flags().flat_map(spellings));
        format!("words='{}'", words.collect::<Vec<_>>().join(" "))
    };
    let flags = tool.subcommands.iter().flat_map(|it| it.flags).chain(tool.flags);
    let valued: Vec<_> = flags.filter(|it| !it.value.is_empty()).flat_map(spellings).collect();
    let (name, choice) = (tool.name, by_subcommand(tool, "${COMP_WORDS[1]}", offer));
    let function = name.replace('-', "_");
    format!(
        "_{function}() {{\n  local words\n  COMPREPLY=()\n  [[ ' {} ' == *\" $3 \"* ]] && return\n{choice}  \
         COMPREPLY=($(compgen -W \"$words\" -- \"$2\"))\n}}\ncomplete -o default -F _{function} {name}\n",
        valued.join(" ")
    )
}

fn zsh(tool: &Command) -> String {
    let specification = |flag: &'static Flag| {
        let value = match flag.value {
            "" => String::new(),
            "DIR" => ":DIR:_directories".into(),
            "FILE" => ":FILE:_files".into(),
            other => format!(":{other}: "),
        };
        spellings(flag).map(move |spelling| shell_quote(&format!("*{spelling}[{}]{value}", flag.help)))
    };
    let offer = |command: &Command| {
        let names: Vec<_> = command.subcommands.iter().map(|it| it.name).collect();
        let directories = if command.operands.contains("DIR") { "_directories" } else { "false" };
        let words = format!("'*: :{{compadd -- {}; {directories}}}'", names.join(" "));
        format!("_arguments {} {words}", command.all_flags().flat_map(specification).collect::<Vec<_>>().join(" "))
    };
    format!("#compdef {}\n{}", tool.name, by_subcommand(tool, "$words[2]", offer))
}

fn fish(tool: &Command) -> String {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"\'"));
    let offer = |command: &Command, condition: &str| {
        let start = format!("complete -c {} -n {}", tool.name, quote(condition));
        let flag = |it: &Flag| {
            let short = it.short.map(|letter| format!(" -s {letter}")).unwrap_or_default();
            format!(
                "{start} -l {}{short}{} -d {}\n",
                it.long,
                if it.value.is_empty() { "" } else { " -r" },
                quote(it.help)
            )
        };
        let subcommand = |it: &&Command| format!("{start} -a {} -d {}\n", it.name, quote(it.about));
        command.subcommands.iter().map(subcommand).chain(command.all_flags().map(flag)).collect::<String>()
    };
    let names: Vec<_> = tool.subcommands.iter().map(|it| it.name).collect();
    let within = tool.subcommands.iter().map(|it| offer(it, &format!("__fish_seen_subcommand_from {}", it.name)));
    within.chain([offer(tool, &format!("not __fish_seen_subcommand_from {}", names.join(" ")))]).collect()
}
