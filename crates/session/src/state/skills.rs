//! The skills that an agent is following, whose text must outlast any trim.

use std::sync::Arc;

use candor_protocol::{CallId, EventId};

use super::Exchange;
use crate::record::CallResult;

/// In any letter case, as the index of skills takes it.
const SKILL_FILE: &str = "SKILL.md";
/// A long skill takes several reads.
const MAX_READS: usize = 8;

/// The skills that were read for the latest request to have read any. A later prompt, such as "go on", leaves them in use.
#[derive(Debug, Clone, Default)]
pub struct Skills(Vec<Arc<SkillRead>>);

/// One `file_read` of a skill.
#[derive(Debug)]
pub struct SkillRead {
    pub call: CallId,
    pub path: String,
    pub text: String,
    first_line: Option<u64>,
}

impl Skills {
    /// Oldest first.
    pub fn reads(&self) -> impl DoubleEndedIterator<Item = &SkillRead> {
        self.0.iter().map(|read| &**read)
    }

    /// Whether that call's result is the text of a skill in use.
    pub fn holds(&self, call: CallId) -> bool {
        self.reads().any(|read| read.call == call)
    }

    /// Takes note of a call that was made for the request `asked_at`, if it read a skill.
    pub(super) fn note(&mut self, call: &Exchange, result: &CallResult, asked_at: EventId) {
        let Some(data) = result.data.as_ref().filter(|_| call.name == "file_read" && !result.is_error) else { return };
        let is_skill =
            |path: &&str| path.rsplit_once('/').is_some_and(|(_, name)| name.eq_ignore_ascii_case(SKILL_FILE));
        let Some(path) = data["path"].as_str().filter(is_skill) else { return };
        let first_line = data["offset"].as_u64();
        // Another part of the same skill adds to it, whenever it is read.
        self.0.retain(|read| if read.path == path { read.first_line != first_line } else { read.call.0 > asked_at });
        self.0.push(Arc::new(SkillRead {
            call: call.id,
            path: path.to_owned(),
            text: result.text.clone(),
            first_line,
        }));
        self.0.drain(..self.0.len().saturating_sub(MAX_READS));
    }

    pub(super) fn forget(&mut self, is_gone: impl Fn(CallId) -> bool) {
        self.0.retain(|read| !is_gone(read.call));
    }
}
