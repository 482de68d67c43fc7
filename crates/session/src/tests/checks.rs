//! What the checks promise, held against the bare records of simulated turns.

use std::collections::BTreeMap;

use candor_protocol::{BlockReason, CheckTime, ToolKind};

use super::{script::Script, server::Server};
use crate::record::{Record, Verdict};

#[test]
fn no_turn_that_changed_something_is_completed_unless_its_checks_passed_afterwards() {
    let scripts = (0..600).map(|seed| Script { has_checks: true, ..Script::new(seed) });
    let vouched: usize = scripts.map(|script| audit(&Server::new(script).run())).sum();
    assert!(vouched > 100, "{vouched}");
}

/// Returns how many turns changed something and were completed. It shares no code with the fold.
pub fn audit(server: &Server) -> usize {
    let (mut checks, mut changing, mut unchecked_edits) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    // Of the running turn. `passed` has the places of the `before_end` checks that began and passed after its last change.
    let (mut changed_at, mut passed, mut rounds, mut vouched) = (None, Vec::new(), Vec::new(), 0);
    for entry in &server.journal {
        let agent = entry.by.agent;
        match &entry.record {
            Record::Began(_) => (changed_at, passed, rounds, unchecked_edits) = Default::default(),
            Record::CheckOpened { when: CheckTime::AfterEdit, .. } => {
                unchecked_edits.remove(&agent);
                checks.insert(entry.id, None);
            }
            Record::CheckOpened { place, .. } => {
                assert!(agent.is_root() && changed_at.is_some(), "a needless check: {entry:?}");
                rounds.extend((*place == 0).then_some(true));
                checks.insert(entry.id, Some(*place));
            }
            Record::Started { call, kind, .. } if *kind != ToolKind::Read && !checks.contains_key(&call.0) => {
                changing.insert(call.0, *kind);
            }
            Record::Settled { call, result, .. } => match (checks.get(&call.0), changing.get(&call.0), result.is_error)
            {
                (Some(Some(place)), _, false) => passed.extend((Some(call.0) > changed_at).then_some(*place)),
                (Some(Some(_)), _, true) => *rounds.last_mut().unwrap() = false,
                (_, None, _) | (_, Some(ToolKind::Write), true) => {}
                (_, Some(kind), _) => {
                    unchecked_edits.extend((*kind == ToolKind::Write).then_some((agent, entry.id)));
                    (changed_at, passed) = (Some(entry.id), Vec::new());
                }
            },
            Record::TaskEnded(_) => (changed_at, passed) = (changed_at.and(Some(entry.id)), Vec::new()),
            Record::Asked { .. } => assert_eq!(unchecked_edits.get(&agent), None, "{:#?}", server.journal),
            Record::Ended(ended) if agent.is_root() => match ended.verdict {
                Verdict::Completed { .. } if changed_at.is_some() => {
                    assert!(passed.ends_with(&[0, 1]) && rounds.last() == Some(&true), "{:#?}", server.journal);
                    vouched += 1;
                }
                Verdict::Blocked { reason: BlockReason::ChecksFailed, .. } => {
                    assert_eq!(rounds.iter().filter(|passed| !**passed).count(), 3, "{:#?}", server.journal);
                }
                _ => {}
            },
            _ => {}
        }
    }
    vouched
}
