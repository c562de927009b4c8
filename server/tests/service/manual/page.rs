//! Finds the curl and grpcurl calls on a page of Markdown, and pastes them into a shell.

use std::{fmt::Write, net::SocketAddr, process::Stdio};

use tokio::{process::Command, time::timeout};

use crate::harness::{PATIENCE, run};

const DEFAULT_ADDRESS: &str = "127.0.0.1:50051";

/// The calls in one `sh` block.
pub struct Example {
    pub commands: Vec<String>,
    /// The `json` or `text` block that directly follows, if there is one.
    pub answer: String,
}

pub struct Pasted {
    pub output: String,
    failed: bool,
}

impl Example {
    /// White space does not count, and `...` stands for anything. A command may fail only where
    /// the answer shows an error.
    pub fn accepts(&self, pasted: &Pasted) -> bool {
        let squeeze = |text: &str| text.split_whitespace().collect::<String>();
        let (output, answer) = (squeeze(&pasted.output), squeeze(&self.answer));
        let mut parts = answer.split("...").map(|part| part.trim_matches(','));
        let found = parts.try_fold(&*output, |rest, part| Some(rest.split_once(part)?.1));
        found.is_some() && pasted.failed == self.answer.contains("Code: ")
    }
}

pub fn examples(page: &str) -> Vec<Example> {
    // Prose and fenced blocks take turns.
    let parts: Vec<_> = page.split("\n```").collect();
    let answer_after = |index: usize| {
        let block = parts.get(index + 2).filter(|_| parts[index + 1].trim().is_empty())?;
        block.strip_prefix("json\n").or(block.strip_prefix("text\n"))
    };
    let example = |index: usize| {
        let commands = calls(parts[index].strip_prefix("sh\n")?);
        let answer = answer_after(index).unwrap_or_default().to_owned();
        (!commands.is_empty()).then_some(Example { commands, answer })
    };
    (1..parts.len()).step_by(2).filter_map(example).collect()
}

/// A command goes on after a backslash, and while a single quote is open.
pub fn calls(script: &str) -> Vec<String> {
    let mut commands = Vec::new();
    let mut lines = script.lines();
    let is_call = |line: &&str| {
        let starts =
            |program: &str| line.starts_with(program) || line.contains(&format!("$({program}"));
        starts("curl ") || starts("grpcurl ")
    };
    while let Some(line) = lines.find(is_call) {
        let mut command = line.to_owned();
        while command.ends_with('\\') || command.matches('\'').count() % 2 == 1 {
            command.extend(["\n", lines.next().expect("the command ends")]);
        }
        commands.push(command);
    }
    commands
}

/// Runs the examples in one shell, so that the variables which one sets reach the next.
pub async fn paste(examples: &[Example], server: SocketAddr, token: &str) -> Vec<Pasted> {
    let mut script = String::from("exec 2>&1\n");
    for example in examples {
        script.push_str("failed=no\n");
        for command in &example.commands {
            assert!(command.contains(DEFAULT_ADDRESS), "this would call elsewhere: {command}");
            let command = command.replace(DEFAULT_ADDRESS, &server.to_string());
            writeln!(script, "{{ {command}\n}} || failed=yes").unwrap();
        }
        script.push_str("printf '\\0%s\\0' $failed\n");
    }

    let output = timeout(5 * PATIENCE, run(shell().arg(script).env("TOKEN", token))).await;
    let output = output.expect("the page ends").success();
    let fields: Vec<_> = output.split('\0').collect();
    let pasted = |&[output, failed]: &[&str; 2]| Pasted {
        output: output.to_owned(),
        failed: failed == "yes",
    };
    let pasted: Vec<_> = fields.as_chunks().0.iter().map(pasted).collect();
    assert_eq!(pasted.len(), examples.len(), "{output}");
    pasted
}

/// Its next argument is the script.
pub fn shell() -> Command {
    let mut shell = Command::new("bash");
    shell.args(["-o", "pipefail", "-c"]).stdin(Stdio::null()).kill_on_drop(true);
    shell
}
