//! Reading a script, and handing it to a shell.

mod guards;
mod pipelines;
mod redirects;
mod shape;
mod spellings;
mod stages;
mod subcommands;
mod syntax;

use std::{collections::BTreeMap, path::Path, process::Command};

pub use pipelines::Stage;
pub use redirects::{Target, UNKNOWN};
pub use shape::{Shape, SimpleCommand, shape, understand};
pub use spellings::spellings;

/// Carries the script to the shell. On the command line, `pkill -f NAME` in a script would kill its own shell.
pub const VARIABLE: &str = "CANDOR_SCRIPT";
/// What Linux takes in one variable, less room for its name.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 64;

/// The `exit` keeps the shell from becoming its last program, which would not reap the orphans that it adopts.
const EVALUATE: &str = r#"candor_script=$CANDOR_SCRIPT; unset CANDOR_SCRIPT; eval "$candor_script"; exit $?"#;
/// Left alone, PowerShell exits with 1 whatever the failed program's own code was. An `exit` here would drop a
/// table that it has yet to print.
const POWERSHELL: &str = "$candor_script = $env:CANDOR_SCRIPT; $env:CANDOR_SCRIPT = $null; $candor_ok = $true; \
    . ([scriptblock]::Create($candor_script + \"`n`n\" + '$candor_ok = $?')); \
    if (-not $? -or -not $candor_ok) { $host.SetShouldExit($(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 })) }";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    /// A POSIX shell, which may lack `pipefail`.
    Sh,
    PowerShell,
    /// Anything else that takes `-c`.
    Other,
}

impl Dialect {
    pub fn of(shell: &str) -> Self {
        match syntax::base_name(shell) {
            "bash" => Self::Bash,
            "sh" | "dash" | "ash" => Self::Sh,
            "pwsh" => Self::PowerShell,
            _ => Self::Other,
        }
    }
}

/// Makes `command`, which runs `shell`, run `script`. Returns the files that the script sends output to, and the
/// stages of its pipelines, which write to the descriptor `report` if they fail.
pub fn load(
    command: &mut Command,
    shell: &str,
    script: &str,
    cwd: &Path,
    env: &BTreeMap<String, String>,
    report: Option<i32>,
) -> (Vec<Target>, Vec<Stage>) {
    let dialect = Dialect::of(shell);
    // Other shells write a plain redirection as bash does, so their scripts are worth a try too.
    let tree = script.contains(['|', '>']).then(|| syntax::parse_for_pipelines(script)).flatten();
    let pipefail = match dialect {
        Dialect::Bash => Some("set -o pipefail"),
        Dialect::Sh => Some("(set -o pipefail) 2>/dev/null && set -o pipefail"),
        Dialect::PowerShell | Dialect::Other => None,
    };
    let mut stages = Vec::new();
    if let Some(pipefail) = pipefail {
        // Only bash can name a descriptor above 9.
        let report = report.filter(|_| dialect == Dialect::Bash);
        let wrapped = tree.as_ref().and_then(|tree| pipelines::wrap(tree, script, report));
        let (wrapped, found) = wrapped.filter(|(script, _)| script.len() <= MAX_VARIABLE_BYTES).unzip();
        stages = found.unwrap_or_default();
        command.arg("-c").arg(format!("{pipefail}; {EVALUATE}")).env(VARIABLE, wrapped.as_deref().unwrap_or(script));
    } else if dialect == Dialect::PowerShell {
        command.args(["-NoLogo", "-NoProfile", "-NonInteractive", "-Command", POWERSHELL]).env(VARIABLE, script);
    } else {
        command.arg("-c").arg(script);
    }
    (tree.map(|tree| redirects::targets(&tree, script, cwd, env)).unwrap_or_default(), stages)
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
