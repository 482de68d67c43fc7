//! The flags that choose a session and say how it behaves, for `run`, the conversation and `acp`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use candor_protocol::{
    ApprovalPolicy, Check, CheckTime, OnRestart, RuleAction, Session, SessionOptions, SessionPatch, ToolRule,
};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};

use crate::{
    client::{Client, Trouble},
    target::{Model, ServerLink, session_id},
};

/// A person may be away for a while, and with nobody there the answer comes at once.
const APPROVAL_TIMEOUT_SECONDS: u64 = 3600;
/// A test suite often needs more than a command's usual two minutes.
const CHECK_TIMEOUT_SECONDS: u64 = 1800;
/// The flags that only a new session can take.
const ONLY_WHEN_NEW: [&str; 3] = ["demo", "mcp", "max_steps"];

#[derive(Args)]
#[command(next_help_heading = "Session")]
pub struct SessionFlags {
    /// The session's model, from now on
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// A model that takes over when the one before is unavailable or out of credit, from now on. Repeat it for more
    #[arg(long = "fallback-model", value_name = "PROVIDER/NAME")]
    fallback_models: Option<Vec<String>>,
    /// The session's, from now on: yolo never asks, auto asks unless a call only reads, interactive always asks
    /// [default: auto]
    #[arg(long, value_name = "POLICY", ignore_case = true, value_parser = policies())]
    approval_policy: Option<ApprovalPolicy>,
    /// Run these calls with no approval: TOOL or TOOL:PATTERN, such as 'bash_run:cargo *' or 'file_*:src/**'
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Ask before these calls, whatever the policy or --allow says
    #[arg(long, value_name = "RULE")]
    ask: Vec<String>,
    /// Never run these calls
    #[arg(long, value_name = "RULE")]
    deny: Vec<String>,
    /// Let only reads run, from now on. --read-only=false lifts that
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", ignore_case = true)]
    read_only: Option<bool>,
    /// A command that must pass before a turn that changed something is completed. Repeat it for more
    #[arg(long, value_name = "COMMAND")]
    check: Vec<String>,
    /// A command to run after each edit. The model reads its failure. Repeat it for more
    #[arg(long, value_name = "COMMAND")]
    check_after_edit: Vec<String>,
    /// Let the model ask you questions
    #[arg(long)]
    ask_user: bool,
    /// Let the model fetch web pages
    #[arg(long)]
    web_fetch: bool,
    /// Let the new session use this configured MCP server. Repeat it for more
    #[arg(long, value_name = "NAME")]
    mcp: Vec<String>,
    /// How many replies of the model a turn of the new session may take [default: 200]
    #[arg(long, value_name = "N")]
    max_steps: Option<u32>,
    /// Try it with a scripted model and temporary data. It needs no key
    #[arg(long, conflicts_with_all = ["url", "model"])]
    demo: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Session")]
pub struct SessionChoice {
    /// Go on in this session [default: a new one]
    #[arg(long, value_name = "ID", value_parser = session_id, group = "earlier", conflicts_with_all = ONLY_WHEN_NEW)]
    session: Option<String>,
    /// Go on in this folder's last session
    #[arg(long = "continue", short = 'c', group = "earlier", conflicts_with_all = ONLY_WHEN_NEW)]
    continues: bool,
    /// The folder to work in [default: the current one; for a new session with a URL, an empty one on the server]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["session", "demo"])]
    repo_path: Option<PathBuf>,
    #[command(flatten)]
    flags: SessionFlags,
}

/// A session that is ready for a turn.
pub struct Opened {
    pub session: Session,
    pub is_new: bool,
    /// What puts an earlier session's settings back, if the flags changed them.
    pub former_settings: Option<SessionPatch>,
}

impl SessionFlags {
    /// For a server inside this process that is to make sessions.
    pub fn default_model(&self) -> Model {
        if self.demo { Model::Demo } else { Model::Real(self.model.clone()) }
    }

    pub fn options(&self) -> SessionOptions {
        let usual = SessionOptions::default();
        SessionOptions {
            approval_policy: self.approval_policy.unwrap_or_default(),
            approval_timeout_seconds: APPROVAL_TIMEOUT_SECONDS,
            model: self.model.clone(),
            fallback_models: self.fallback_models.clone(),
            rules: self.rules(),
            read_only: self.read_only.unwrap_or_default(),
            checks: self.checks(),
            ask_user: self.ask_user,
            web_fetch: self.web_fetch,
            mcp_servers: self.mcp.clone(),
            max_steps: self.max_steps.unwrap_or(usual.max_steps),
            ..usual
        }
    }

    fn rules(&self) -> Vec<ToolRule> {
        let lists = [(RuleAction::Allow, &self.allow), (RuleAction::Ask, &self.ask), (RuleAction::Deny, &self.deny)];
        lists.into_iter().flat_map(|(action, list)| list.iter().map(move |text| rule(action, text))).collect()
    }

    fn checks(&self) -> Vec<Check> {
        let after_edit = self.check_after_edit.iter().map(|command| (command, CheckTime::AfterEdit, None));
        let before_end = self.check.iter().map(|command| (command, CheckTime::BeforeEnd, Some(CHECK_TIMEOUT_SECONDS)));
        after_edit
            .chain(before_end)
            .map(|(command, when, timeout)| Check { command: command.clone(), when, timeout })
            .collect()
    }

    async fn reopen(&self, client: &Client, id: &str) -> Result<Opened, Trouble> {
        let before = client.session(id).await?;
        let changes = SessionPatch {
            model: self.model.clone(),
            fallback_models: self.fallback_models.clone(),
            approval_policy: self.approval_policy,
            rules: extended(&before.rules, self.rules()),
            read_only: self.read_only,
            checks: extended(&before.checks, self.checks()),
            ask_user: self.ask_user.then_some(true),
            web_fetch: self.web_fetch.then_some(true),
            ..SessionPatch::default()
        };
        if changes == SessionPatch::default() {
            return Ok(Opened { session: before, is_new: false, former_settings: None });
        }
        let former_settings = Some(SessionPatch {
            model: changes.model.is_some().then_some(before.model),
            fallback_models: changes.fallback_models.is_some().then_some(before.fallback_models),
            approval_policy: Some(before.approval_policy),
            rules: changes.rules.is_some().then_some(before.rules),
            read_only: changes.read_only.and(Some(before.read_only)),
            checks: changes.checks.is_some().then_some(before.checks),
            ask_user: changes.ask_user.and(Some(before.ask_user)),
            web_fetch: changes.web_fetch.and(Some(before.web_fetch)),
            ..SessionPatch::default()
        });
        // A patch that names the budget is refused while a turn runs. Without it, the policy of someone else's turn would change.
        let changes = SessionPatch { budget: Some(before.budget), ..changes };
        Ok(Opened { session: client.patch_session(id, &changes).await?, is_new: false, former_settings })
    }
}

/// Reads `TOOL` or `TOOL:PATTERN`. The server checks both globs.
fn rule(action: RuleAction, text: &str) -> ToolRule {
    let (tool, pattern) =
        text.split_once(':').map_or((text, None), |(tool, pattern)| (tool, Some(pattern.trim().to_owned())));
    let tool = tool.trim().to_owned();
    let (command, path) = if tool.to_lowercase().starts_with("bash") { (pattern, None) } else { (None, pattern) };
    ToolRule { tool, command, path, action }
}

/// The list with each of `more` that it lacks, if there is any. Replacing it could drop a `deny` in silence.
fn extended<T: Clone + PartialEq>(list: &[T], mut more: Vec<T>) -> Option<Vec<T>> {
    more.retain(|item| !list.contains(item));
    (!more.is_empty()).then(|| [list, &more].concat())
}

impl SessionChoice {
    pub fn default_model(&self) -> Model {
        if self.session.is_some() || self.continues { Model::Unneeded } else { self.flags.default_model() }
    }

    /// `adjust` has the last word on a new session's options.
    pub async fn open(&self, link: &ServerLink, adjust: impl FnOnce(&mut SessionOptions)) -> Result<Opened> {
        let client = &link.client;
        let folder = self.repo_path.as_deref().unwrap_or(Path::new("."));
        let earlier = if self.continues { Some(last_session(client, folder).await?) } else { self.session.clone() };
        let opened = match earlier {
            Some(id) => self.flags.reopen(client, &id).await.with_context(|| format!("cannot go on in {id}"))?,
            None => {
                let has_folder = self.repo_path.is_some() || (link.is_in_process() && !self.flags.demo);
                let repo_path = has_folder.then(|| absolute(folder)).transpose()?;
                let mut options = SessionOptions { repo_path, ..self.flags.options() };
                adjust(&mut options);
                Opened { session: client.create_session(&options).await?, is_new: true, former_settings: None }
            }
        };
        if opened.session.on_restart == OnRestart::Continue {
            client.await_restarts();
        }
        Ok(opened)
    }
}

/// The id of the session in `folder` that was used last.
async fn last_session(client: &Client, folder: &Path) -> Result<String> {
    let (folder, mut cursor) = (as_workspace(folder)?, None);
    loop {
        let page = client.sessions_by_activity(cursor.as_deref()).await?;
        for session in page.sessions.into_iter().filter(|session| session.workspace == folder) {
            // An editor makes a session for each thread that is opened, whether or not anything is said in it.
            if !client.is_unused(&session).await? {
                return Ok(session.id);
            }
        }
        if page.next_cursor.is_none() || page.next_cursor == cursor {
            bail!("no session has worked in {folder}. Leave out --continue, or name one with --session");
        }
        cursor = page.next_cursor;
    }
}

/// A folder as a session's `workspace` names it: with links resolved, if it is on this machine.
pub fn as_workspace(folder: &Path) -> Result<String> {
    absolute(folder.canonicalize().as_deref().unwrap_or(folder))
}

fn absolute(folder: &Path) -> Result<String> {
    let folder = std::path::absolute(folder).context("cannot find the folder to work in")?;
    Ok(folder.to_str().context("the folder's path must be UTF-8")?.to_owned())
}

fn policies() -> impl TypedValueParser<Value = ApprovalPolicy> {
    PossibleValuesParser::new(["yolo", "auto", "interactive"]).try_map(|name| serde_json::from_value(name.into()))
}
