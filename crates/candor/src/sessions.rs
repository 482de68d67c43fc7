//! `candor sessions`.

use anyhow::{Context, Result};
use candor_protocol::{CallEffect, Session, Timestamp, Turn, TurnStatus, wire_name};
use clap::{Args, Subcommand};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    report,
    target::{Model, ServerLink, Target, session_id},
    terminal::{self, Line, Tone, gist},
};

const MAX_TITLE_LETTERS: usize = 60;

#[derive(Args)]
pub struct Sessions {
    #[command(flatten)]
    target: Target,
    /// Print one line of JSON for each session or turn
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List all sessions, newest first
    List,
    /// Show a session, and each turn's prompt, answer and ending
    Show {
        #[arg(value_parser = session_id)]
        id: String,
    },
    /// Stop sessions and erase their data. A folder of your own is never deleted
    Delete {
        #[arg(required = true, value_name = "ID", value_parser = session_id)]
        ids: Vec<String>,
    },
}

impl Sessions {
    pub async fn run(self) -> Result<()> {
        let link = self.target.connect(Model::Unneeded).await?;
        let outcome = match &self.action {
            Action::List => self.list(&link).await,
            Action::Show { id } => self.show(&link, id).await,
            Action::Delete { ids } => self.delete(&link, ids).await,
        };
        link.close().await;
        outcome
    }

    async fn list(&self, link: &ServerLink) -> Result<()> {
        let mut heading = Some(vec![Tone::Faint.of(row("ID", "LAST ACTIVE (UTC)", "STATE", "TITLE"))]);
        let listing = link.client.each(&["sessions"], |session| {
            self.print(session, |session: Session| {
                let title = gist(session.title.as_ref().unwrap_or(&session.workspace), MAX_TITLE_LETTERS);
                let line = row(&session.id, &minute(session.last_activity), state(&session), &title);
                heading.take().into_iter().chain([vec![Tone::Plain.of(line)]]).collect()
            })
        });
        listing.await?;
        if heading.is_some() && !self.json {
            terminal::say(&[Tone::Plain.of("There are no sessions.")]);
        }
        Ok(())
    }

    async fn show(&self, link: &ServerLink, id: &str) -> Result<()> {
        let session = link.client.send(link.client.request(Method::GET, &["sessions", id])).await;
        self.print(session.with_context(|| format!("cannot show {id}"))?, describe_session)?;
        let mut can_resume = false;
        let path = ["sessions", id, "turns"];
        let listing = link.client.each(&path, |turn| {
            self.print(turn, |turn: Turn| {
                can_resume = matches!(turn.status, TurnStatus::Failed | TurnStatus::Blocked);
                describe_turn(&turn)
            })
        });
        listing.await?;
        if let Some(command) = link.resume_command(id).filter(|_| can_resume) {
            terminal::show(&report::field("Resume", Tone::Strong.of(command)))?;
        }
        Ok(())
    }

    async fn delete(&self, link: &ServerLink, ids: &[String]) -> Result<()> {
        for id in ids {
            let reply = link.client.send(link.client.request(Method::DELETE, &["sessions", id])).await;
            let reply = reply.with_context(|| format!("cannot delete {id}"))?;
            self.print(reply, |_: Value| vec![vec![Tone::Plain.of(format_args!("Deleted {id}."))]])?;
        }
        Ok(())
    }

    fn print<T: DeserializeOwned>(&self, item: Value, describe: impl FnOnce(T) -> Vec<Line>) -> Result<()> {
        if self.json {
            return Ok(terminal::show_json(&item)?);
        }
        let item = serde_json::from_value(item).context("this version cannot read the server's reply. Try --json")?;
        Ok(describe(item).iter().try_for_each(|line| terminal::show(line))?)
    }
}

fn row(id: &str, last_active: &str, state: &str, title: &str) -> String {
    format!("{id:<36}  {last_active:<17}  {state:<7}  {title}")
}

fn state(session: &Session) -> &'static str {
    match session {
        Session { pending_approval: true, .. } => "asking",
        Session { turn_in_progress: true, .. } => "running",
        _ => "idle",
    }
}

fn minute(time: Timestamp) -> String {
    format!("{:.16}", time.to_string().replace('T', " "))
}

fn describe_session(session: Session) -> Vec<Line> {
    let field = |name, value: &str| report::field(name, Tone::Plain.of(value));
    vec![
        vec![Tone::Strong.of(session.title.as_deref().unwrap_or("Untitled"))],
        field("Session", &session.id),
        field("Folder", &session.workspace),
        field("Model", &session.model),
        field("Policy", &wire_name(session.approval_policy)),
        field("State", state(&session)),
    ]
}

pub fn describe_turn(turn: &Turn) -> Vec<Line> {
    let resumes = turn.resumed_from.map(|earlier| format!(" · resumes {earlier}")).unwrap_or_default();
    let mut lines =
        vec![vec![], vec![Tone::Faint.of(format_args!("{} · {} UTC{resumes}", turn.turn_id, minute(turn.created_at)))]];
    lines.extend(turn.prompt.lines().map(|line| vec![Tone::Accent.of("> "), Tone::Strong.of(line)]));
    lines.extend(turn.text.lines().map(|line| vec![Tone::Plain.of(line)]));
    let label = |call: &CallEffect| format!("{} ({})", call.tool_name, call.call_id);
    match (&turn.failure, turn.status) {
        (Some(failure), _) => lines.extend(report::failure(failure, label)),
        (None, TurnStatus::Blocked) => lines.push(report::blocked(turn.reason)),
        (None, TurnStatus::Completed) => {
            let (calls, tokens) = (report::count(turn.effects.tool_calls.started, "call"), report::tokens(&turn.usage));
            lines.push(vec![Tone::Good.of("✓ Completed"), Tone::Faint.of(format_args!(" · {calls} · {tokens}"))]);
        }
        (None, status) => lines.push(vec![Tone::Doubt.of(format_args!("… {}", wire_name(status)))]),
    }
    lines
}
