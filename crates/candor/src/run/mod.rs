//! `candor run`: one turn, from the command line to an exit status.

mod answer;
mod approval;
mod calls;
mod follow;
mod input;
mod interrupt;
mod question;
mod view;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use candor_protocol::{
    ApprovalPolicy, Check, CheckTime, OnRestart, PromptRequest, ResumeRequest, Session, SessionOptions, SessionPatch,
    TurnId,
};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use self::{approval::Keyboard, view::View};
use crate::{
    client::Trouble,
    target::{FolderInUse, Model, ServerLink, Target, session_id},
    terminal::{self, gist},
};

const MAX_TITLE_LETTERS: usize = 80;
/// A person at a terminal may be away for a while, and with no terminal the answer comes at once.
const APPROVAL_TIMEOUT_SECONDS: u64 = 3600;
/// A test suite often needs more than a command's usual two minutes.
const CHECK_TIMEOUT_SECONDS: u64 = 1800;

const EXIT_STATUSES: &str = "\
Exit status:
   0  completed
   1  failed, and unsafe to repeat; or the ending could not be learned
   2  the command line, the settings or the key is wrong; nothing ran
   3  blocked
  75  failed, and nothing but reads ran";

#[derive(Args)]
#[command(after_help = EXIT_STATUSES)]
pub struct Run {
    /// What to do, or - to read it from stdin
    #[arg(required_unless_present = "resume")]
    prompt: Option<String>,
    /// Go on in this session [default: a new one]
    #[arg(long, value_name = "ID", value_parser = session_id)]
    session: Option<String>,
    /// Carry on from the session's failed or blocked turn. No call that started is run again
    #[arg(long, requires = "session", conflicts_with_all = ["prompt", "images"])]
    resume: bool,
    /// Attach a PNG, JPEG, GIF or WebP file. Repeat it for more
    #[arg(long = "image", value_name = "FILE")]
    images: Vec<PathBuf>,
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
    /// The new session's folder [default: the current one; with a URL, an empty one on the server]
    #[arg(long, value_name = "DIR", conflicts_with = "session")]
    repo_path: Option<PathBuf>,
    /// Let the new session use this configured MCP server. Repeat it for more
    #[arg(long, value_name = "NAME", conflicts_with = "session")]
    mcp: Vec<String>,
    /// A command that must pass before a turn of the new session that changed something is completed. Repeat it for more
    #[arg(long = "check", value_name = "COMMAND", conflicts_with = "session")]
    checks: Vec<String>,
    /// Let the new session's model ask you questions
    #[arg(long, conflicts_with = "session")]
    ask_user: bool,
    /// Let the new session's model fetch web pages
    #[arg(long, conflicts_with = "session")]
    web_fetch: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    /// Try it with a scripted model in a temporary folder. It needs no key
    #[arg(long, conflicts_with_all = ["url", "session", "model", "repo_path"])]
    demo: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Completed = 0,
    Unsafe = 1,
    Usage = 2,
    Blocked = 3,
    /// `EX_TEMPFAIL` of sysexits.h.
    Repeatable = 75,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

#[derive(Deserialize)]
struct Accepted {
    turn_id: TurnId,
}

impl Run {
    pub async fn run(self) -> Status {
        self.try_run().await.unwrap_or_else(|error| {
            terminal::complain(&error);
            let may_pass = error.is::<FolderInUse>() || error.downcast_ref().is_some_and(Trouble::may_pass);
            if may_pass { Status::Repeatable } else { Status::Usage }
        })
    }

    /// An error means that no turn began.
    async fn try_run(&self) -> Result<Status> {
        let prompt = self.prompt.as_deref().map(|prompt| input::read(prompt, &self.images)).transpose()?;
        let model = match self.session {
            _ if self.demo => Model::Demo,
            Some(_) => Model::Unneeded,
            None => Model::Real(self.model.clone()),
        };
        let has_warned = input::warn_of_unread_stdin();
        let link = self.target.connect(model).await?;
        let outcome = self.converse(&link, prompt).await;
        link.close().await;
        // What writes to the pipe may have been slow to start.
        if !has_warned {
            input::warn_of_unread_stdin();
        }
        outcome
    }

    async fn converse(&self, link: &ServerLink, prompt: Option<PromptRequest>) -> Result<Status> {
        let client = &link.client;
        let (session, undo) = match &self.session {
            Some(id) => self.reopen(link, id).await.with_context(|| format!("cannot go on in {id}"))?,
            None => (self.create(link, prompt.as_ref()).await?, None),
        };
        if session.on_restart == OnRestart::Continue {
            client.await_restarts();
        }
        let request = match &prompt {
            Some(prompt) => client.once(&["sessions", &session.id, "prompt"]).json(prompt),
            None => client.once(&["sessions", &session.id, "resume"]).json(&ResumeRequest::default()),
        };
        let mut interrupted = interrupt::watch(link.show_command(&session.id))?;
        let mut view = View::new(link, &session, self.json);
        let sent = tokio::select! {
            biased;
            // No further attempt is made, but an earlier one may have arrived.
            Ok(()) = &mut interrupted => return Ok(view.lose_sight("you stopped it before the server had accepted it")),
            sent = client.send(request.header("Prefer", "respond-async")) => sent,
        };
        match sent {
            Ok(Accepted { turn_id }) => {
                Ok(follow::to_ending(client, &session.id, turn_id, view, Keyboard::open(), interrupted).await)
            }
            Err(trouble) if trouble.may_have_acted => Ok(view.lose_sight(&trouble.to_string())),
            Err(trouble) => {
                if self.session.is_none() && !trouble.may_pass() {
                    // It is empty, and nobody has been told its id.
                    let _ = client.send::<Value>(client.request(Method::DELETE, &["sessions", &session.id])).await;
                }
                if let Some(undo) = undo
                    && let Err(why) = patch(link, &session.id, &undo).await
                {
                    terminal::complain(&anyhow::Error::new(why).context("the session keeps its new settings"));
                }
                Err(trouble.into())
            }
        }
    }

    async fn create(&self, link: &ServerLink, prompt: Option<&PromptRequest>) -> Result<Session> {
        let here = (link.is_in_process() && !self.demo).then(|| PathBuf::from("."));
        let folder = self.repo_path.clone().or(here).map(std::path::absolute).transpose();
        let folder = folder.context("cannot find the folder to work in")?;
        let folder = folder.as_ref().map(|folder| folder.to_str().context("the folder's path must be UTF-8"));
        let check = |command: &String| Check {
            command: command.clone(),
            when: CheckTime::BeforeEnd,
            timeout: Some(CHECK_TIMEOUT_SECONDS),
        };
        let options = SessionOptions {
            repo_path: folder.transpose()?.map(str::to_owned),
            approval_policy: self.approval_policy.unwrap_or_default(),
            approval_timeout_seconds: APPROVAL_TIMEOUT_SECONDS,
            model: self.model.clone(),
            fallback_models: self.fallback_models.clone(),
            title: prompt.map(|request| gist(&request.prompt, MAX_TITLE_LETTERS)),
            mcp_servers: self.mcp.clone(),
            checks: self.checks.iter().map(check).collect(),
            ask_user: self.ask_user,
            web_fetch: self.web_fetch,
            ..SessionOptions::default()
        };
        Ok(link.client.send(link.client.once(&["sessions"]).json(&options)).await?)
    }

    /// Also gives what would put the session's settings back, if this changed them.
    async fn reopen(&self, link: &ServerLink, id: &str) -> Result<(Session, Option<SessionPatch>), Trouble> {
        let before: Session = link.client.send(link.client.request(Method::GET, &["sessions", id])).await?;
        let changes = SessionPatch {
            model: self.model.clone(),
            fallback_models: self.fallback_models.clone(),
            approval_policy: self.approval_policy,
            ..SessionPatch::default()
        };
        if changes == SessionPatch::default() {
            return Ok((before, None));
        }
        let undo = SessionPatch {
            model: self.model.is_some().then_some(before.model),
            fallback_models: self.fallback_models.is_some().then_some(before.fallback_models),
            approval_policy: Some(before.approval_policy),
            ..SessionPatch::default()
        };
        // A patch that names the budget is refused while a turn runs. Without it, the policy of someone else's turn would change.
        let changes = SessionPatch { budget: Some(before.budget), ..changes };
        Ok((patch(link, id, &changes).await?, Some(undo)))
    }
}

async fn patch(link: &ServerLink, id: &str, changes: &SessionPatch) -> Result<Session, Trouble> {
    link.client.send(link.client.request(Method::PATCH, &["sessions", id]).json(changes)).await
}

fn policies() -> impl TypedValueParser<Value = ApprovalPolicy> {
    PossibleValuesParser::new(["yolo", "auto", "interactive"]).try_map(|name| serde_json::from_value(name.into()))
}
