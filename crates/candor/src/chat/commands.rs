//! The lines of a conversation that begin with `/`.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use candor_protocol::{ApprovalPolicy, ResumeRequest, SessionPatch, wire_name};
use reqwest::Method;

use super::Conversation;
use crate::{
    client::Start,
    report,
    run::{input, interrupt::Signals},
    terminal::{self, Line, Tone},
    undo::{self, Diff},
};

const MAX_IMAGES: usize = 8;
const HELP: [(&str, &str); 13] = [
    ("/diff", "What has changed in the folder since this session first touched it"),
    ("/diff last", "What /undo would take back"),
    ("/undo", "Put back the files of the last turn that changed any"),
    ("/redo", "Take back the last /undo"),
    ("/model [NAME]", "List the models, or switch to one"),
    ("/policy [NAME]", "Show or set when to ask: yolo, auto or interactive"),
    ("/read-only on|off", "Let only reads run, for planning, or lift that"),
    ("/image FILE", "Attach an image to the next prompt"),
    ("/resume", "Carry on from a turn that failed, was blocked or was cancelled"),
    ("/follow", "Take up a turn that is running on the server"),
    ("/exit", "Leave, as Ctrl-D does"),
    ("\\ at the end", "Go on in the next line"),
    ("A leading space", "Send the line as it is, and keep it out of the history"),
];

pub enum Command {
    Diff,
    LastDiff,
    Undo,
    Redo,
    Model(Option<String>),
    Policy(Option<ApprovalPolicy>),
    ReadOnly(bool),
    Image(PathBuf),
    Resume,
    Follow,
    Help,
    Exit,
}

impl Command {
    /// `None` for a prompt, which may begin with a path such as `/etc/hosts`.
    pub fn parse(line: &str) -> Option<Result<Self>> {
        let line = line.strip_prefix('/')?;
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        name.chars()
            .all(|letter| letter.is_alphabetic() || letter == '-')
            .then(|| Self::named(&name.to_lowercase(), rest.trim()))
    }

    fn named(name: &str, argument: &str) -> Result<Self> {
        Ok(match (name, argument) {
            ("diff", "") => Self::Diff,
            ("diff", last) if last.eq_ignore_ascii_case("last") => Self::LastDiff,
            ("undo", "") => Self::Undo,
            ("redo", "") => Self::Redo,
            ("model", name) => Self::Model((!name.is_empty()).then(|| name.to_owned())),
            ("policy", "") => Self::Policy(None),
            ("policy", name) => Self::Policy(Some(serde_json::from_value(name.into())?)),
            ("read-only", state) => match state.to_lowercase().as_str() {
                "" | "on" => Self::ReadOnly(true),
                "off" => Self::ReadOnly(false),
                _ => bail!("expected /read-only on, or /read-only off"),
            },
            // A terminal puts quotes around a file that is dropped on it.
            ("image", file) if !file.is_empty() => Self::Image(file.trim_matches(['\'', '"']).into()),
            ("resume", "") => Self::Resume,
            ("follow", "") => Self::Follow,
            ("help" | "", _) => Self::Help,
            ("exit" | "quit", "") => Self::Exit,
            _ => bail!("that is no command. /help lists them. To send it as a prompt, put a space before it"),
        })
    }
}

impl Conversation<'_> {
    pub(super) async fn run_command(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Resume => return self.take_turn(Start::Resume(ResumeRequest::default())).await,
            Command::Follow => return self.follow().await,
            _ => {}
        }
        let mut signals = Signals::listen()?;
        let lines = tokio::select! {
            lines = self.reply_to(command) => lines?,
            () = signals.next() => bail!("you stopped waiting. The server may still carry the command out"),
        };
        lines.iter().for_each(|line| terminal::say(line));
        Ok(())
    }

    async fn reply_to(&mut self, command: Command) -> Result<Vec<Line>> {
        let (client, id) = (&self.link.client, &self.session.id.clone());
        match command {
            Command::Diff => Ok(describe(&client.send(client.request(Method::GET, &["sessions", id, "diff"])).await?)),
            Command::LastDiff => {
                Ok(describe(&undo::last_change(client, id).await?.context("no turn has changes to undo")?.1))
            }
            Command::Undo => undo::undo(client, id).await,
            Command::Redo => undo::redo(client, id).await,
            Command::Model(None) => self.list_models().await,
            Command::Model(model) => {
                self.session = client.patch_session(id, &SessionPatch { model, ..SessionPatch::default() }).await?;
                Ok(sentence(format!("The model is now {}.", self.session.model)))
            }
            Command::Policy(approval_policy) => {
                let changes = SessionPatch { approval_policy, ..SessionPatch::default() };
                let session = match approval_policy {
                    Some(_) => client.patch_session(id, &changes).await?,
                    None => client.session(id).await?,
                };
                let reply = sentence(format!("The approval policy is {}.", wire_name(session.approval_policy)));
                self.session = session;
                Ok(reply)
            }
            Command::ReadOnly(is_on) => {
                let changes = SessionPatch { read_only: Some(is_on), ..SessionPatch::default() };
                self.session = client.patch_session(id, &changes).await?;
                Ok(sentence(if is_on { "Only reads run now." } else { "The model can make changes again." }.to_owned()))
            }
            Command::Image(file) => {
                ensure!(self.images.len() < MAX_IMAGES, "a prompt can have {MAX_IMAGES} images");
                let read = tokio::task::spawn_blocking(|| input::with_images(String::new(), &[file]));
                self.images.extend(read.await.map_err(|error| anyhow!(error))??.images);
                Ok(sentence(format!("The next prompt has {}.", report::count(self.images.len() as u64, "image"))))
            }
            Command::Help | Command::Resume | Command::Follow | Command::Exit => Ok(HELP
                .map(|(usage, effect)| vec![Tone::Strong.of(format_args!("{usage:<19}")), Tone::Plain.of(effect)])
                .into()),
        }
    }

    async fn list_models(&self) -> Result<Vec<Line>> {
        let client = &self.link.client;
        let current = client.session(&self.session.id).await?.model;
        let others = client.models().await?.into_iter().filter(|model| model.id != current);
        let mut lines = vec![vec![Tone::Strong.of(format_args!("● {current}"))]];
        lines.extend(others.map(|model| vec![Tone::Plain.of(format_args!("  {}", model.id))]));
        lines.push(vec![
            Tone::Faint.of("/model PROVIDER/NAME switches. A provider may serve models that are not listed."),
        ]);
        Ok(lines)
    }
}

fn sentence(text: String) -> Vec<Line> {
    vec![vec![Tone::Plain.of(text)]]
}

fn describe(diff: &Diff) -> Vec<Line> {
    let mut lines: Vec<_> = diff.patch.lines().map(|line| vec![report::diff_tone(line).of(line)]).collect();
    if diff.truncated {
        lines.push(vec![Tone::Doubt.of("The diff is too long to show in full.")]);
    }
    lines.push(vec![Tone::Faint.of(format_args!("{} changed.", report::count(diff.files.len() as u64, "file")))]);
    let unseen = undo::list(&diff.unseen());
    if !unseen.is_empty() {
        lines.push(vec![Tone::Doubt.of(format_args!("Also changed, but in no snapshot: {unseen}."))]);
    }
    lines
}
