//! What a session's `rules` say of one call. This is a pure function of the rules and of what the call would do.
//!
//! A rule that denies or asks needs only one command or path of the call to match. To allow it, all must.

use candor_commands::{Shape, SimpleCommand};
use candor_files::{PathGlobs, Reached};
use candor_protocol::{RuleAction, ToolRule};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::Refusal;

const MAX_RULES: usize = 128;
const MAX_GLOB_BYTES: usize = 512;
/// Compiling a glob recurses on its braces.
const MAX_BRACES: usize = 8;
const READ: &str = "file_read";
const TOOLS_WITH_PATHS: [&str; 6] = [READ, "file_write", "file_replace", "file_patch", "glob_files", "grep_search"];

/// What a call would do, as far as a rule can ask.
pub enum Facts {
    None,
    Script(Script),
    Paths(Vec<Reached>),
}

pub struct Script {
    /// Every command that it may run. `None` if there are too many to list.
    pub spellings: Option<Vec<String>>,
    /// `None` if it is not fully understood.
    pub understood: Option<(Shape, Vec<SimpleCommand>)>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub enum Ruling {
    /// By this rule.
    Deny(ToolRule),
    Ask,
    Allow,
    /// `approval_policy` decides.
    #[default]
    None,
}

pub fn judge(rules: &[ToolRule], tool: &str, facts: &Facts) -> Ruling {
    let with = |action| rules.iter().filter(move |rule| rule.action == action && applies(rule, tool));
    if let Some(rule) = with(RuleAction::Deny).find(|rule| matches_any(rule, facts)) {
        return Ruling::Deny(rule.clone());
    }
    if with(RuleAction::Ask).any(|rule| matches_any(rule, facts)) {
        return Ruling::Ask;
    }
    let allowing = Vec::from_iter(with(RuleAction::Allow));
    let allows_tool = allowing.iter().any(|rule| rule.command.is_none() && rule.path.is_none());
    let is_allowed = match facts {
        Facts::None => allows_tool,
        Facts::Paths(paths) => allows_tool || allows_paths(&allowing, paths),
        Facts::Script(Script { understood: None, .. }) => false,
        Facts::Script(Script { understood: Some((shape, commands)), .. }) => {
            // `git $x` could be the very command that another rule is there to stop.
            let is_guarded = with(RuleAction::Deny).chain(with(RuleAction::Ask)).any(|rule| rule.command.is_some());
            let may_evade = is_guarded && commands.iter().any(|command| !command.is_literal);
            !may_evade && (allows_tool || (shape.is_only_commands() && allows_commands(&allowing, commands)))
        }
    };
    if is_allowed { Ruling::Allow } else { Ruling::None }
}

/// The globs for what a read or a search must leave out: all that is denied, and what would need an approval of its own.
pub fn hidden(rules: &[ToolRule], tool: &str, facts: &Facts) -> Vec<String> {
    let hides = |rule: &&ToolRule| match rule.action {
        RuleAction::Deny => true,
        RuleAction::Ask => !matches_any(rule, facts),
        RuleAction::Allow => false,
    };
    rules.iter().filter(|rule| applies(rule, tool)).filter(hides).filter_map(|rule| rule.path.clone()).collect()
}

/// A path that is kept from `file_read` is kept from every file tool, since a search or an edit shows content too.
fn applies(rule: &ToolRule, tool: &str) -> bool {
    let guards_path = rule.path.is_some() && rule.action != RuleAction::Allow && TOOLS_WITH_PATHS.contains(&tool);
    Glob::new(&rule.tool).is_ok_and(|glob| glob.matches(tool) || (guards_path && glob.matches(READ)))
}

/// For a rule that denies or asks, which also matches whatever cannot be checked.
fn matches_any(rule: &ToolRule, facts: &Facts) -> bool {
    match (&rule.command, &rule.path, facts) {
        (None, None, _) => true,
        (Some(command), _, Facts::Script(script)) => match (Glob::new(command), &script.spellings) {
            (Ok(glob), Some(spellings)) => spellings.iter().any(|spelling| glob.matches(spelling)),
            _ => true,
        },
        (_, Some(path), Facts::Paths(paths)) => PathGlobs::new(&[path])
            .map_or(true, |globs| paths.iter().any(|path| globs.covers(&path.real) || globs.covers(&path.named))),
        _ => false,
    }
}

fn allows_paths(rules: &[&ToolRule], paths: &[Reached]) -> bool {
    let globs = PathGlobs::new(&Vec::from_iter(rules.iter().filter_map(|rule| rule.path.as_ref())));
    !paths.is_empty() && globs.is_ok_and(|globs| paths.iter().all(|path| globs.covers(&path.real)))
}

fn allows_commands(rules: &[&ToolRule], commands: &[SimpleCommand]) -> bool {
    let written = Vec::from_iter(rules.iter().filter_map(|rule| rule.command.as_deref()));
    let globs = Vec::from_iter(written.iter().flat_map(|glob| Glob::new(glob)));
    commands.iter().all(|command| match command.runs_its_arguments {
        true => written.contains(&command.text.as_str()),
        false => globs.iter().any(|glob| glob.matches(&command.text)),
    })
}

/// A glob for a name or a command. Its `*` matches any text, and a final ` *` also matches none.
#[derive(Clone)]
pub struct Glob(GlobSet);

impl Glob {
    pub fn new(glob: &str) -> Result<Self, String> {
        if glob.is_empty() || glob.len() > MAX_GLOB_BYTES || glob.matches('{').count() > MAX_BRACES {
            return Err(format!("expected a glob of 1 to {MAX_GLOB_BYTES} bytes, with at most {MAX_BRACES} braces"));
        }
        let invalid = |error: globset::Error| format!("the glob is not valid: {}", error.kind());
        let mut set = GlobSetBuilder::new();
        for glob in std::iter::once(glob).chain(glob.strip_suffix(" *")) {
            set.add(GlobBuilder::new(glob).build().map_err(invalid)?);
        }
        set.build().map(Self).map_err(invalid)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

/// Tidies what a client wrote, and refuses a rule that could never match. `known` are the session's tools.
pub fn check(rules: &mut [ToolRule], known: &[String]) -> Result<(), Refusal> {
    if rules.len() > MAX_RULES {
        return Err(Refusal::too_large("rules", MAX_RULES, "rules"));
    }
    for (place, rule) in rules.iter_mut().enumerate() {
        tidy(rule, known);
        check_one(rule, known).map_err(|(field, fix)| Refusal::invalid(&format!("rules[{place}].{field}"), fix))?;
    }
    Ok(())
}

fn tidy(rule: &mut ToolRule, known: &[String]) {
    let tool = rule.tool.trim();
    let same = known.iter().find(|name| *name == tool).or(known.iter().find(|name| name.eq_ignore_ascii_case(tool)));
    rule.tool = same.map_or(tool, String::as_str).to_owned();
    rule.command = rule.command.as_deref().map(|command| Vec::from_iter(command.split_whitespace()).join(" "));
    rule.path = rule.path.as_deref().map(|path| path.trim().to_owned());
}

/// The error is the field, and the fix.
fn check_one(rule: &ToolRule, known: &[String]) -> Result<(), (&'static str, String)> {
    let tool = Glob::new(&rule.tool).map_err(|fix| ("tool", fix))?;
    // An MCP server's names are not known until it is asked.
    let may_be_mcp = rule.tool.starts_with("mcp_") || rule.tool.starts_with('*');
    if !may_be_mcp && !known.iter().any(|name| tool.matches(name)) {
        return Err(("tool", format!("expected a glob for mcp__SERVER__TOOL, or for one of: {}", known.join(", "))));
    }
    if let Some(command) = &rule.command {
        Glob::new(command).map_err(|fix| ("command", fix))?;
        if !tool.matches("bash_run") || rule.path.is_some() {
            return Err(("command", "only bash_run has a command, and it has no `path`".to_owned()));
        }
    }
    if let Some(path) = &rule.path {
        Glob::new(path).and_then(|_| PathGlobs::new(&[path])).map_err(|fix| ("path", fix))?;
        if !TOOLS_WITH_PATHS.iter().any(|name| tool.matches(name)) {
            return Err(("path", format!("only these tools have a path: {}", TOOLS_WITH_PATHS.join(", "))));
        }
        let mut names = path.trim_start_matches("./").trim_end_matches('/').split('/');
        let is_odd = path != "." && path != "./" && names.any(|name| matches!(name, "" | "." | ".." | "~"));
        if is_odd || path.starts_with('!') {
            return Err(("path", "expected a glob within the workspace, such as `src/**` or `./.env`".to_owned()));
        }
    }
    Ok(())
}
