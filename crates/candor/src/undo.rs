//! `/undo` and `/redo`: finds in the journal which turn is meant, reverts it, and says what did and did not come back.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
};

use anyhow::{Context, Result};
use candor_protocol::{
    CallEffect, Event, EventBody, FileChange, LeftOutChange, LeftOutPath, RevertId, ToolKind, TurnId,
};
use futures_util::TryStreamExt;
use reqwest::Method;
use serde::Deserialize;

use crate::{
    client::{Client, Trouble},
    terminal::{Line, Tone},
};

/// How many turns are looked at for one that changed a file.
const MAX_TURNS_SEARCHED: usize = 100;
const MAX_NAMED: usize = 20;

#[derive(Deserialize)]
pub struct Diff {
    pub files: Vec<FileChange>,
    pub patch: String,
    pub truncated: bool,
    left_out: Vec<LeftOutPath>,
}

#[derive(Deserialize)]
struct Reverted {
    not_undone: Vec<CallEffect>,
    skipped: Vec<String>,
    left_out: Vec<LeftOutPath>,
}

/// Which turns may have changed files, and which of them stand reverted.
#[derive(Default)]
struct Reverts {
    may_have_changed: BTreeSet<TurnId>,
    /// Each with the revert that took it back last.
    reverted: BTreeMap<TurnId, RevertId>,
    /// The turn that each revert, or undo of one, is about.
    subjects: BTreeMap<RevertId, TurnId>,
}

impl Reverts {
    async fn read(client: &Client, session: &str) -> Result<Self, Trouble> {
        let mut history = pin!(client.history(session, client.session(session).await?.last_event_id));
        let mut reverts = Self::default();
        while let Some(frame) = history.try_next().await? {
            frame.event.iter().for_each(|event| reverts.note(event));
        }
        Ok(reverts)
    }

    fn note(&mut self, event: &Event) {
        let subject = match &event.body {
            EventBody::ToolStarted { kind, .. } if *kind != ToolKind::Read => {
                return self.may_have_changed.extend(event.turn_id);
            }
            EventBody::TurnReverted { .. } => event.turn_id,
            EventBody::RevertUndone { undone, .. } => self.subjects.get(undone).copied(),
            _ => None,
        };
        let (Some(turn), Some(id)) = (subject, event.id.map(RevertId)) else { return };
        self.subjects.insert(id, turn);
        // Undoing the undo of a revert reverts the turn again.
        if self.reverted.remove(&turn).is_none() || matches!(event.body, EventBody::TurnReverted { .. }) {
            self.reverted.insert(turn, id);
        }
    }
}

impl Diff {
    /// The paths that changed, and that no snapshot holds.
    pub fn unseen(&self) -> Vec<&str> {
        changed(&self.left_out)
    }
}

/// The latest turn that changed a file and has not been reverted.
pub async fn last_change(client: &Client, session: &str) -> Result<Option<(TurnId, Diff)>, Trouble> {
    let Reverts { may_have_changed, reverted, .. } = Reverts::read(client, session).await?;
    let standing = may_have_changed.into_iter().rev().filter(|turn| !reverted.contains_key(turn));
    for turn in standing.take(MAX_TURNS_SEARCHED) {
        let path = ["sessions", session, "turns", &turn.to_string(), "diff"];
        let diff: Diff = client.send(client.request(Method::GET, &path)).await?;
        if !diff.files.is_empty() || !diff.unseen().is_empty() {
            return Ok(Some((turn, diff)));
        }
    }
    Ok(None)
}

pub async fn undo(client: &Client, session: &str) -> Result<Vec<Line>> {
    let (turn, diff) = last_change(client, session).await?.context("no turn has changes to undo")?;
    let reverted: Reverted =
        client.send(client.once(&["sessions", session, "turns", &turn.to_string(), "revert"])).await?;
    let files = diff.files.iter().map(|file| file.path.as_str());
    let put_back: Vec<_> = files.filter(|path| !reverted.skipped.iter().any(|skipped| skipped == path)).collect();
    let done = match put_back[..] {
        [] => Tone::Doubt.of(format_args!("No file of {turn} could be put back.")),
        _ => Tone::Good.of(format_args!("Put back as before {turn}: {}. /redo takes that back.", list(&put_back))),
    };
    Ok([vec![done]].into_iter().chain(reverted.caveats()).collect())
}

pub async fn redo(client: &Client, session: &str) -> Result<Vec<Line>> {
    let latest = Reverts::read(client, session).await?.reverted.into_iter().max_by_key(|(_, revert)| *revert);
    let (turn, revert) = latest.context("there is no undo to take back")?;
    let undone: Reverted =
        client.send(client.once(&["sessions", session, "reverts", &revert.to_string(), "undo"])).await?;
    let done = Tone::Good.of(format_args!("Took back the undo of {turn}."));
    Ok([vec![done]].into_iter().chain(undone.caveats()).collect())
}

impl Reverted {
    fn caveats(&self) -> impl Iterator<Item = Line> {
        let calls: Vec<_> =
            self.not_undone.iter().map(|call| format!("{} ({})", call.tool_name, call.call_id)).collect();
        let caveats = [
            ("Left alone", list(&self.skipped)),
            ("Changed, but in no snapshot, so not put back", list(&changed(&self.left_out))),
            ("What these did beyond the folder's files stands", list(&calls)),
        ];
        let that_apply = caveats.into_iter().filter(|(_, names)| !names.is_empty());
        that_apply.map(|(what, names)| vec![Tone::Doubt.of(format_args!("{what}: {names}."))])
    }
}

fn changed(left_out: &[LeftOutPath]) -> Vec<&str> {
    use LeftOutChange::{Added, Changed, Removed};
    let has_changed = |path: &&LeftOutPath| path.edited || matches!(path.change, Some(Added | Changed | Removed));
    left_out.iter().filter(has_changed).map(|path| path.path.as_str()).collect()
}

pub fn list(names: &[impl AsRef<str>]) -> String {
    let named = names.iter().take(MAX_NAMED).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
