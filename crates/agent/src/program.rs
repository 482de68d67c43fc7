//! Starts a program of the operator's, such as a hook or a runner's script.

use std::{env, io, process::Stdio};

use tokio::process::{Child, Command};

/// A command for `line`, unless that is empty. It gets this server's variables less `secrets`.
pub fn command(line: &[String], secrets: &[String]) -> Option<Command> {
    let (program, arguments) = line.split_first()?;
    let mut command = Command::new(program);
    let is_secret = |name: &str| name.starts_with("CANDOR_") || secrets.iter().any(|secret| secret == name);
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_secret)) {
        command.env_remove(name);
    }
    command.args(arguments);
    Some(command)
}

/// Puts `command` in the process group of a new watchdog, which kills that whole group once its input closes: when it
/// is dropped, or if the server dies.
pub fn watch(command: &mut Command) -> io::Result<Child> {
    let mut watchdog = Command::new("sh");
    watchdog.args(["-c", "read -r line; kill -9 0"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let watchdog = watchdog.process_group(0).spawn()?;
    command.process_group(watchdog.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?);
    Ok(watchdog)
}
