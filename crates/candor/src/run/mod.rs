//! `candor run`: one turn, from the command line to an exit status. The conversation shows its turns in the same way.

mod answer;
mod calls;
pub mod follow;
pub mod input;
pub mod interrupt;
pub mod keyboard;
pub mod view;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Result, anyhow};
use candor_protocol::{Budget, PromptRequest, ResumeRequest};
use clap::Args;

use self::{
    interrupt::Signals,
    view::{Style, View},
};
use crate::{
    client::{Start, Trouble},
    flags::{Opened, SessionChoice},
    target::{FolderInUse, ServerLink, Target},
    terminal,
};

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
    /// Carry on from the session's failed or blocked turn. No call that started is run again
    #[arg(long, requires = "earlier", conflicts_with_all = ["prompt", "images", "output_schema"])]
    resume: bool,
    /// Attach a PNG, JPEG, GIF or WebP file. Repeat it for more
    #[arg(long = "image", value_name = "FILE")]
    images: Vec<PathBuf>,
    /// A JSON Schema that the answer must satisfy. Stdout then has only that answer, as one line
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    choice: SessionChoice,
}

#[derive(Args)]
#[command(next_help_heading = "Budget of this turn")]
struct BudgetFlags {
    /// Tokens, input and output together
    #[arg(long, value_name = "N")]
    budget_tokens: Option<u64>,
    /// Time, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    budget_time: Option<Duration>,
    /// Money, in the unit of the configured prices
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    budget_cost: Option<f64>,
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

impl Status {
    /// Reports what kept a turn from beginning.
    pub fn of_error(error: &anyhow::Error) -> Self {
        terminal::complain(error);
        let may_pass = error.is::<FolderInUse>() || error.downcast_ref().is_some_and(Trouble::may_pass);
        if may_pass { Self::Repeatable } else { Self::Usage }
    }
}

impl Run {
    pub async fn run(self) -> Status {
        self.try_run().await.unwrap_or_else(|error| Status::of_error(&error))
    }

    /// An error means that no turn began.
    async fn try_run(&self) -> Result<Status> {
        let mut signals = Signals::listen()?;
        let start = signals.unless_stopped(self.read_start()).await?;
        let has_warned = input::warn_of_unread_stdin();
        let link = signals.unless_stopped(self.target.connect(self.choice.default_model())).await?;
        let outcome = self.take_turn(&link, &start, signals).await;
        link.close().await;
        // What writes to the pipe may have been slow to start.
        if !has_warned {
            input::warn_of_unread_stdin();
        }
        outcome
    }

    async fn read_start(&self) -> Result<Start> {
        let budget = self.budget.get();
        let Some(prompt) = self.prompt.clone() else {
            return Ok(Start::Resume(ResumeRequest { budget, stream: None }));
        };
        let (images, schema) = (self.images.clone(), self.output_schema.clone());
        // Any of them may be a terminal or a pipe that stays silent, and Ctrl-C must work meanwhile.
        let read = tokio::task::spawn_blocking(move || {
            let output_schema = schema.as_deref().map(input::read_schema).transpose()?;
            let request = input::with_images(input::read_prompt(prompt)?, &images)?;
            Ok(Start::Prompt(PromptRequest { output_schema, budget: budget.unwrap_or_default(), ..request }))
        });
        read.await?
    }

    async fn take_turn(&self, link: &ServerLink, start: &Start, mut signals: Signals) -> Result<Status> {
        let opening = self.choice.open(link, |options| options.title = start.title());
        let Opened { session, is_new, former_settings } = signals.unless_stopped(opening).await?;
        let style = match self.output_schema {
            _ if self.json => Style::Events,
            Some(_) => Style::Output,
            None => Style::Text,
        };
        let watch = signals.watch(link.show_command(&session.id));
        let trouble =
            match follow::turn(&link.client, &session.id, start, View::new(link, &session, style), watch).await {
                Ok(status) => return Ok(status),
                Err(trouble) => trouble,
            };
        if is_new && !trouble.may_pass() {
            // It is empty, and nobody has been told its id.
            let _ = link.client.delete_session(&session.id).await;
        }
        if let Some(settings) = former_settings
            && let Err(why) = link.client.patch_session(&session.id, &settings).await
        {
            terminal::complain(&anyhow!(why).context("the session keeps its new settings"));
        }
        Err(trouble.into())
    }
}

impl BudgetFlags {
    fn get(&self) -> Option<Budget> {
        let seconds = self.budget_time.map(|time| time.as_secs_f64().ceil() as u64);
        let budget = Budget { tokens: self.budget_tokens, seconds, cost: self.budget_cost };
        (budget != Budget::default()).then_some(budget)
    }
}

/// JSON has no `inf` or `NaN`: either would be sent as no budget at all.
fn amount(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|amount: &f64| amount.is_finite()).ok_or("expected a number, such as 0.50")
}
