//! `candor` on a terminal: a conversation, each of whose turns is shown as `candor run` shows its one.

mod commands;
mod line_editor;

use std::{
    io::{self, IsTerminal},
    mem,
};

use anyhow::{Result, ensure};
use candor_protocol::{ImageUpload, PromptRequest, Session, Turn};
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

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
    /// This command made the session, and no turn can have begun in it.
    is_unused: bool,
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
            show_last_turn(link, &session.id).await?;
        }
        terminal::say(&[Tone::Faint.of("/help lists the commands. Ctrl-C cancels a turn, and Ctrl-D leaves.")]);
        Ok(Conversation { link, session, is_unused: is_new, images: Vec::new() })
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
                Some(Ok(command)) => self.obey(command).await,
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
        follow::turn(client, &self.session.id, &start, view, watch).await?;
        self.is_unused = false;
        Ok(())
    }

    /// Deletes a session in which nothing was said, and otherwise tells how to come back to it.
    async fn end(self) -> Result<()> {
        let (client, id) = (&self.link.client, &self.session.id);
        // Another client may have used it meanwhile.
        if self.is_unused && client.session(id).await?.last_event_id == self.session.last_event_id {
            client.delete_session(id).await?;
        } else if let Some(command) = self.link.chat_command(id) {
            terminal::say(&[Tone::Faint.of("To go on later: "), Tone::Strong.of(command)]);
        }
        Ok(())
    }
}

async fn show_last_turn(link: &ServerLink, session: &str) -> Result<()> {
    let (path, mut last) = (["sessions", session, "turns"], None);
    let listing = link.client.each(&path, |turn| {
        last = Some(turn);
        Ok(())
    });
    listing.await?;
    let last = last.and_then(|turn| serde_json::from_value::<Turn>(turn).ok());
    last.iter().flat_map(sessions::describe_turn).for_each(|line| terminal::say(&line));
    Ok(())
}
