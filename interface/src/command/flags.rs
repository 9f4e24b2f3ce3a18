//! Subcommands, arguments and flags, read from the help that clap prints.

use anyhow::Result;

use super::Hal;

pub(crate) fn flags(hal: &Hal) -> Result<Vec<String>> {
    let (mut lines, mut pending) = (Vec::new(), vec!["hal".to_owned()]);
    while let Some(command) = pending.pop() {
        let args: Vec<_> = command.split(' ').skip(1).chain(["-h"]).collect();
        let help = Help::parse(&hal.run(&args, 0)?);
        lines.extend(help.lines.iter().map(|line| format!("{command}: {line}")));
        let own = help.subcommands.iter().filter(|name| *name != "help");
        pending.extend(own.map(|name| format!("{command} {name}")));
    }
    Ok(lines)
}

#[derive(Default)]
struct Help {
    lines: Vec<String>,
    subcommands: Vec<String>,
}

impl Help {
    fn parse(text: &str) -> Self {
        // In a wide table, clap puts each description on a line of its own.
        let text = text.replace("\n          ", "  ");
        let (mut help, mut heading, mut position) = (Self::default(), "", 0);
        for line in text.lines() {
            if let Some(usage) = line.strip_prefix("Usage: ") {
                // One line holds all that is required, so that requiring more changes it.
                let required = usage.split(' ').filter(|word| word.starts_with(['<', '-']));
                help.lines.push(format!("requires [{}]", required.collect::<Vec<_>>().join(" ")));
            } else if let Some(entry) = line.strip_prefix("  ") {
                let (syntax, about) = entry.trim().split_once("  ").unwrap_or((entry.trim(), ""));
                if heading == "Commands:" {
                    help.lines.push(format!("subcommand {syntax}"));
                    help.subcommands.push(syntax.to_owned());
                } else if syntax.starts_with('-') {
                    help.add_flag(syntax, about);
                } else {
                    position += 1;
                    help.add_argument(&format!("argument {position} {syntax}"), about);
                }
            } else {
                heading = line;
            }
        }
        help
    }

    fn add_flag(&mut self, syntax: &str, about: &str) {
        let Some((short, long)) = syntax.split_once(", ") else {
            return self.add_argument(syntax, about);
        };
        self.lines.push(format!("{long} is also {short}"));
        self.add_argument(long, about);
    }

    fn add_argument(&mut self, name: &str, about: &str) {
        let note = |label| Some(about.split_once(label)?.1.split_once(']')?.0);
        self.lines.extend(note("[default: ").map(|value| format!("{name} defaults to {value}")));
        match note("[possible values: ") {
            None => self.lines.push(name.to_owned()),
            Some(values) => {
                self.lines.extend(values.split(", ").map(|value| format!("{name} can be {value}")));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn help_gives_everything_but_its_wording() {
        let help = Help::parse(
            "Does things

Usage: hal replay [OPTIONS] --out <OUT> <FILE> [MORE]...

Commands:
  again  Repeats

Arguments:
  <FILE>     A trace
  [MORE]...  Others [default: none]

Options:
      --out <OUT>
  -f, --format <FORMAT>
          How [default: csv] [possible values: csv, json]
",
        );
        assert_eq!(help.subcommands, ["again"]);
        assert_eq!(
            help.lines,
            [
                "requires [--out <OUT> <FILE>]",
                "subcommand again",
                "argument 1 <FILE>",
                "argument 2 [MORE]... defaults to none",
                "argument 2 [MORE]...",
                "--out <OUT>",
                "--format <FORMAT> is also -f",
                "--format <FORMAT> defaults to csv",
                "--format <FORMAT> can be csv",
                "--format <FORMAT> can be json",
            ]
        );
    }
}
