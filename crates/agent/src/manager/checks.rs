//! Validates the option `checks`, of a new session or after a patch.

use candor_commands::Command;
use candor_protocol::{Check, SessionOptions};
use candor_session::{record::CHECK_TOOL, state::lists_tool};

use crate::Refusal;

const MAX_CHECKS: usize = 16;
const MAX_COMMAND_BYTES: usize = 8 << 10;
const MAX_TIMEOUT_SECONDS: u64 = 24 * 3600;

pub fn validate(options: &SessionOptions) -> Result<(), Refusal> {
    if options.checks.len() > MAX_CHECKS {
        return Err(Refusal::too_large("checks", MAX_CHECKS, "checks"));
    }
    if !options.checks.is_empty() && lists_tool(&options.blocked_tools, CHECK_TOOL) {
        return Err(Refusal::invalid("checks", "a check is a call of bash_run, which `blocked_tools` never lets run"));
    }
    options.checks.iter().enumerate().try_for_each(|(place, check)| validate_check(place, check))
}

fn validate_check(place: usize, check: &Check) -> Result<(), Refusal> {
    let field = |name| format!("checks[{place}].{name}");
    Refusal::bound(&field("command"), Some(&check.command), MAX_COMMAND_BYTES)?;
    let command = Command { script: check.command.clone(), ..Command::default() };
    command.check().map_err(|fix| Refusal::invalid(&field("command"), fix.trim_end_matches('.')))?;
    if check.timeout.is_some_and(|seconds| !(1..=MAX_TIMEOUT_SECONDS).contains(&seconds)) {
        return Err(Refusal::invalid(&field("timeout"), format!("expected seconds, from 1 to {MAX_TIMEOUT_SECONDS}")));
    }
    Ok(())
}
