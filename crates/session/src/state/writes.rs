//! Who is known to have written which file. Snapshots cannot tell.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeBounds,
};

use candor_protocol::EventId;
use serde_json::Value;

#[derive(Debug, Default)]
pub struct Writes {
    pub(super) edited: BTreeMap<EventId, Vec<String>>,
    pub(super) saved: BTreeMap<EventId, String>,
}

#[derive(Default)]
pub struct Paths {
    /// By the file tools.
    pub edited: BTreeSet<String>,
    /// By a client, while a turn ran.
    pub saved: BTreeSet<String>,
}

impl Writes {
    pub fn paths(&self, events: impl RangeBounds<EventId> + Clone) -> Paths {
        Paths {
            edited: self.edited.range(events.clone()).flat_map(|(_, paths)| paths).cloned().collect(),
            saved: self.saved.range(events).map(|(_, path)| path.clone()).collect(),
        }
    }

    /// Takes in the data of an edit's result: that of one file, or of several under `files`.
    pub(super) fn note_edit(&mut self, at: EventId, data: &Value) {
        let files = data["files"].as_array().map_or(std::slice::from_ref(data), Vec::as_slice);
        self.edited.insert(at, files.iter().filter_map(|file| file["path"].as_str()).map(str::to_owned).collect());
    }
}
