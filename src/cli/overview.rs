//! `assess --help`, which lists the commands by the step that they serve. clap can only list them under one heading.

use clap::Command;

const GROUPS: &[(&str, &[&str])] = &[
    ("The main path, in order", &["reconcile", "why", "readiness"]),
    ("Compare any other old and new code", &["record"]),
    ("Look into the log", &["divergences", "bindings", "show", "metrics", "backup"]),
    ("Settle what differs", &["replay", "waiver", "resolve", "purge"]),
    ("Use the new answer", &["eval"]),
    ("Keep a job within its scope", &["run", "boundary", "hook", "spec", "manifest"]),
    ("Set up", &["init", "schema", "completions"]),
];

/// Gives the program a help in which each command stands in its group, with its own one-line text.
pub(super) fn grouped(program: Command) -> Command {
    let (header, literal) = (program.get_styles().get_header(), program.get_styles().get_literal());
    let width = program.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (heading, names) in GROUPS {
        template += &format!("\n{header}{heading}:{header:#}\n");
        for name in *names {
            if let Some(about) = program.find_subcommand(name).and_then(Command::get_about) {
                template += &format!("  {literal}{name:width$}{literal:#}  {about}\n");
            }
        }
    }
    template += &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    program.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::grouped;
    use crate::cli::Cli;

    #[test]
    fn the_help_lists_every_command_once_on_one_line() {
        let help = grouped(Cli::command()).render_help().to_string();
        for command in Cli::command().get_subcommands() {
            let (start, about) = (format!("  {} ", command.get_name()), command.get_about().unwrap());
            let lines: Vec<_> = help.lines().filter(|line| line.starts_with(&start)).collect();
            assert_eq!(lines.len(), 1, "{start}is not in exactly one group");
            assert!(lines[0].ends_with(&about.to_string()) && lines[0].len() <= 100, "{}", lines[0]);
        }
    }
}
