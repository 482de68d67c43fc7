//! `candor` on a terminal: a conversation, each of whose turns is shown as `candor run` shows its one.

mod commands;
mod line_editor;

use std::{
    io::{self, IsTerminal},
    mem,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use candor_protocol::{ImageUpload, PromptRequest, Session, Turn, TurnStatus};
use clap::Args;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use self::{commands::Command, line_editor::LineEditor};
use crate::{
    client::Start,
    flags::{Opened, SessionChoice},
    report,
    run::{
        Status, follow,
        interrupt::Signals,
        view::{Style, View},
    },
    sessions,
    target::{ServerLink, Target},
    terminal::{self, Tone},
};

/// How long leaving waits for a server that may be away.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);
const FOLLOW_HINT: &str = "/follow shows it, and lets you answer or cancel it";

#[derive(Args)]
pub struct Chat {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    choice: SessionChoice,
}

struct Conversation<'a> {
    link: &'a ServerLink,
    session: Session,
    /// This command made the session.
    is_new: bool,
    /// For the next prompt.
    images: Vec<ImageUpload>,
}

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal()
}

impl Chat {
    pub async fn run(self) -> Status {
        self.try_run().await.map_or_else(|error| Status::of_error(&error), |()| Status::Completed)
    }

    async fn try_run(&self) -> Result<()> {
        ensure!(has_terminal(), "a conversation needs a terminal. In a script or a pipe, use `candor run`");
        let mut signals = Signals::listen()?;
        let link = signals.unless_stopped(self.target.connect(self.choice.default_model())).await?;
        let outcome = async {
            let mut conversation = signals.unless_stopped(self.begin(&link)).await?;
            let outcome = conversation.hold().await;
            signals = Signals::listen()?;
            let _ = signals.unless_stopped(conversation.end()).await;
            outcome
        };
        let outcome = outcome.await;
        link.close().await;
        outcome
    }

    async fn begin<'a>(&self, link: &'a ServerLink) -> Result<Conversation<'a>> {
        let Opened { session, is_new, .. } = self.choice.open(link, |options| options.ask_user = true).await?;
        report::heading(&session).iter().for_each(|line| terminal::say(line));
        if !is_new {
            let last = last_turn(link, &session.id, |_| true).await?;
            last.iter().flat_map(sessions::describe_turn).for_each(|line| terminal::say(&line));
        }
        if session.turn_in_progress && !link.is_in_process() {
            terminal::say(&[Tone::Doubt.of(format_args!("A turn is running. {FOLLOW_HINT}."))]);
        }
        terminal::say(&[Tone::Faint.of("/help lists the commands. Ctrl-C cancels a turn, and Ctrl-D leaves.")]);
        Ok(Conversation { link, session, is_new, images: Vec::new() })
    }
}

impl Conversation<'_> {
    /// Returns when the person leaves, or on SIGTERM once any turn has ended.
    async fn hold(&mut self) -> Result<()> {
        let (mut editor, mut terminate) = (LineEditor::start()?, signal(SignalKind::terminate())?);
        loop {
            terminal::say(&[]);
            let line = tokio::select! {
                biased;
                _ = terminate.recv() => None,
                line = editor.read() => line?,
            };
            let Some(line) = line else { return Ok(()) };
            let outcome = match Command::parse(&line) {
                None => self.prompt(line).await,
                Some(Ok(Command::Exit)) => return Ok(()),
                Some(Ok(command)) => self.run_command(command).await,
                Some(Err(mistake)) => Err(mistake),
            };
            outcome.err().iter().for_each(terminal::complain);
        }
    }

    async fn prompt(&mut self, prompt: String) -> Result<()> {
        let images = mem::take(&mut self.images);
        let has_images = !images.is_empty();
        let outcome = self.take_turn(Start::Prompt(PromptRequest { prompt, images, ..PromptRequest::default() })).await;
        if outcome.is_err() && has_images {
            terminal::say(&[Tone::Doubt.of("The images are no longer attached.")]);
        }
        outcome
    }

    async fn take_turn(&mut self, start: Start) -> Result<()> {
        let client = &self.link.client;
        let watch = Signals::listen()?.watch(self.link.show_command(&self.session.id));
        if let Some(titled) = client.give_title(&self.session, &start, &watch.stop).await {
            self.session = titled;
        }
        let view = View::new(self.link, &self.session, Style::Conversation);
        match follow::turn(client, &self.session.id, &start, view, watch).await {
            Ok(_) => Ok(()),
            Err(trouble) if trouble.is_turn_in_progress() && !self.link.is_in_process() => {
                bail!("the session is busy with another turn. {FOLLOW_HINT}")
            }
            Err(trouble) => Err(trouble.into()),
        }
    }

    /// Takes up a turn that runs on a server: another client's, or one that this command lost sight of.
    async fn follow(&self) -> Result<()> {
        ensure!(!self.link.is_in_process(), "only a turn on a server can be followed, with --url");
        let (client, id) = (&self.link.client, &self.session.id);
        let mut signals = Signals::listen()?;
        let (turn, past) = tokio::select! {
            found = async {
                let running = last_turn(self.link, id, |turn| turn.status == TurnStatus::Running).await?;
                anyhow::Ok((running.context("no turn is running")?.turn_id, client.session(id).await?.last_event_id))
            } => found?,
            () = signals.next() => bail!("you stopped waiting"),
        };
        let watch = signals.watch(self.link.show_command(id));
        let view = View::new(self.link, &self.session, Style::Conversation);
        follow::to_ending(client, id, turn, past, view, &watch).await;
        Ok(())
    }

    /// Deletes a session in which nothing was said, and otherwise tells how to come back to it.
    async fn end(self) -> Result<()> {
        let (client, id) = (&self.link.client, &self.session.id);
        // The server is asked, since another client may have used it meanwhile.
        let is_unused = async || client.is_unused(&client.session(id).await?).await;
        if self.is_new && timeout(EXIT_PATIENCE, is_unused()).await.is_ok_and(|answer| answer.unwrap_or_default()) {
            client.delete_session(id).await?;
        } else if let Some(command) = self.link.chat_command(id) {
            terminal::say(&[Tone::Faint.of("To go on later: "), Tone::Strong.of(command)]);
        }
        Ok(())
    }
}

async fn last_turn(link: &ServerLink, session: &str, is_wanted: impl Fn(&Turn) -> bool) -> Result<Option<Turn>> {
    let (path, mut last) = (["sessions", session, "turns"], None);
    let listing = link.client.each(&path, |turn| {
        last = serde_json::from_value(turn).ok().filter(&is_wanted).or(last.take());
        Ok(())
    });
    listing.await?;
    Ok(last)
}
