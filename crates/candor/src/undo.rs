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
    /// What `reverted` had for the turn of the revert or undo that is under way.
    before: Option<(TurnId, Option<RevertId>)>,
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
            EventBody::FilesRestored { error, .. } => return self.finish(error.is_none()),
            _ => None,
        };
        let (Some(turn), Some(id)) = (subject, event.id.map(RevertId)) else { return };
        self.subjects.insert(id, turn);
        let earlier = self.reverted.remove(&turn);
        self.before = Some((turn, earlier));
        // Undoing the undo of a revert reverts the turn again.
        if earlier.is_none() || matches!(event.body, EventBody::TurnReverted { .. }) {
            self.reverted.insert(turn, id);
        }
    }

    /// One that stopped short does not count, so that the same command tries it again and leaves other turns alone.
    fn finish(&mut self, is_whole: bool) {
        if let Some((turn, earlier)) = self.before.take().filter(|_| !is_whole) {
            self.reverted.remove(&turn);
            self.reverted.extend(earlier.map(|revert| (turn, revert)));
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

/// What a `FilesRestored` event says. `state` is what the files went back to, in words.
pub fn describe_restored(state: &str, skipped: &[String], left_out: &[LeftOutPath], error: Option<&str>) -> Vec<Line> {
    let is_whole = error.is_none() && skipped.is_empty() && changed(left_out).is_empty();
    let files = if is_whole { "Files" } else { "Only some files" };
    let done = format!("{files} were put back {state}. {}", error.unwrap_or_default());
    [vec![Tone::Plain.of(done.trim_end())]].into_iter().chain(caveats(skipped, left_out, &[])).collect()
}

impl Reverted {
    fn caveats(&self) -> Vec<Line> {
        caveats(&self.skipped, &self.left_out, &self.not_undone)
    }
}

fn caveats(skipped: &[String], left_out: &[LeftOutPath], not_undone: &[CallEffect]) -> Vec<Line> {
    let calls: Vec<_> = not_undone.iter().map(|call| format!("{} ({})", call.tool_name, call.call_id)).collect();
    let caveats = [
        ("Left alone", list(skipped)),
        ("Changed, but in no snapshot, so not put back", list(&changed(left_out))),
        ("What these did beyond the folder's files stands", list(&calls)),
    ];
    let that_apply = caveats.into_iter().filter(|(_, names)| !names.is_empty());
    that_apply.map(|(what, names)| vec![Tone::Doubt.of(format_args!("{what}: {names}."))]).collect()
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The revert that `turn_1` stands reverted by, after these events. Their ids begin at 10.
    fn standing(events: &[&Value]) -> Option<u64> {
        let mut reverts = Reverts::default();
        for (id, &body) in (10..).zip(events) {
            let mut event =
                json!({"session_id": "s", "turn_id": "turn_1", "agent_id": "", "timestamp": "2026-01-01T00:00:00Z"});
            event.as_object_mut().unwrap().extend(body.as_object().unwrap().clone());
            reverts.note(&Event { id: Some(id), ..serde_json::from_value(event).unwrap() });
        }
        reverts.reverted.get(&TurnId(1)).map(|revert| revert.0)
    }

    #[test]
    fn an_undo_or_a_redo_that_stopped_short_is_still_to_do() {
        let undo = &json!({"type": "TurnReverted", "not_undone": []});
        let redo = &json!({"type": "RevertUndone", "undone": RevertId(10), "files": true, "conversation": false});
        let whole = &json!({"type": "FilesRestored", "skipped": [], "error": null});
        let short = &json!({"type": "FilesRestored", "skipped": [], "error": "The disk is full."});
        assert_eq!(standing(&[undo, whole]), Some(10));
        assert_eq!(standing(&[undo, short]), None);
        assert_eq!(standing(&[undo, short, undo, whole]), Some(12));
        assert_eq!(standing(&[undo, whole, redo, whole]), None);
        assert_eq!(standing(&[undo, whole, redo, short]), Some(10));
        assert_eq!(standing(&[undo, whole, short]), Some(10));
    }
}
