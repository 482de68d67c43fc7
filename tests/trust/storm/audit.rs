//! What must hold of a session once the server is back.

use std::collections::{HashMap, HashSet};

use candor_protocol::OnRestart;

use super::{
    lane::Lane,
    marks::{FILES_PER_FOLDER, mark_of},
    model::{CLIENT_TOOL, PROBE, WARNED},
    weather::Blow,
};
use crate::harness::*;

struct Audit<'a> {
    lane: &'a Lane,
    journal: &'a [Value],
    /// The `ToolCallDelta` of each mark.
    calls: HashMap<String, &'a Value>,
}

/// What became of the turns that kills hit.
#[derive(Debug, Default)]
pub struct Tally {
    pub continued: usize,
    pub failed: usize,
    pub failed_with_no_unknown_effect: usize,
}

impl Tally {
    pub fn add(&mut self, journal: &[Value]) {
        self.continued += journal.iter().filter(|event| event["type"] == "TurnContinued").count();
        for failure in journal.iter().filter(|event| event["type"] == "Error") {
            // Only what this turn's own end left unknown explains it, and not what it inherited.
            let before = journal[..failure["id"].int() as usize].iter().rev();
            let mut closing =
                before.take_while(|event| event["type"] != "TurnStopping" && event["type"] != "TurnBegin");
            let is_unknown = |event: &Value| match event["type"].str() {
                "ToolResultDelta" => {
                    event["outcome"] == "unknown" && ["bash_run", "file_write"].contains(&event["tool_name"].str())
                }
                kind => kind == "TaskEnded" && event["status"] != "exited",
            };
            self.failed += 1;
            self.failed_with_no_unknown_effect += usize::from(!closing.any(is_unknown));
        }
    }
}

/// Returns what the kill hit in this session.
pub fn after_kill(rig: &Rig, lane: &mut Lane, killed_at: &str, blow: Blow) -> Vec<&'static str> {
    let continues = lane.on_restart == OnRestart::Continue;
    if continues {
        lane.finish_turn();
        stop_tasks(lane);
    }
    if lane.is_on_runner {
        stop_surviving_tasks(lane);
    }
    if rig.database_url.is_some() || continues || lane.is_on_runner {
        // On SQLite, recovery is over before the server is ready. On PostgreSQL it waits for the lease to run out.
        wait_until("the session is recovered", || is_closed(&lane.session.journal()));
    }
    let survivors = lane.ground.processes();
    let journal = lane.session.journal();
    let recovery: Vec<_> = journal.iter().filter(|event| event["timestamp"].str() > killed_at).collect();
    let claims_calm = recovery.iter().any(|event| is_ending(event) && event["effects"]["still_running"] == false);
    assert!(!claims_calm || survivors.is_empty(), "still_running is false, but there are {survivors:?}");
    // A turn that went on may have started a daemon since. On a runner, daemons outlive the node.
    let may_have_daemons = lane.is_on_runner && blow != Blow::NodeThenRunner;
    if !may_have_daemons && !recovery.iter().any(|event| event["type"] == "TurnContinued") {
        no_process_is_left(lane);
    }

    let calls = journal.iter().filter(|event| event["type"] == "ToolCallDelta");
    let calls = calls.filter_map(|call| Some((mark_of(call)?, call))).collect();
    let audit = Audit { lane, journal: &journal, calls };
    audit.nothing_ran_twice();
    audit.every_effect_is_reported();
    audit.nothing_shown_is_lost();
    audit.every_turn_has_ended(blow);
    audit.nothing_ran_unapproved();
    audit.reverts_are_whole();

    // What follows a turn's first new request is its own work, and not the recovery's.
    let is_new_work = |event: &&Value| ["TurnStatusDelta", "ToolStarted"].contains(&event["type"].str());
    let hits = recovery.into_iter().take_while(|event| !is_new_work(event)).filter_map(what_was_hit).collect();
    lane.shown.get_mut().unwrap().clear();
    lane.audited = journal;
    hits
}

/// The session is not wedged, and its model hears of any call that the last turn left unknown.
pub fn takes_a_prompt(lane: &mut Lane) {
    let turn = lane.session.prompt(PROBE).ok();
    let last_ending = lane.audited.iter().rfind(|event| is_ending(event));
    if last_ending.is_some_and(|ending| ending.fits(&json!({"type": "Error", "effects": {"state": "unknown"}}))) {
        assert_eq!(turn.text(), WARNED, "after {last_ending:?}");
    }
}

pub fn assert_none_is_lost(shown: &[Value], journal: &[Value]) {
    for event in shown {
        assert_eq!(journal.get(event["id"].int() as usize - 1), Some(event), "a shown event is lost");
    }
}

/// Those that a turn has started since the restart, which the audit would otherwise wait for.
fn stop_tasks(lane: &Lane) {
    let journal = lane.session.journal();
    let Some(continued) = journal[lane.audited.len()..].iter().find(|event| event["type"] == "TurnContinued") else {
        return;
    };
    let is_task =
        |event: &&Value| event.fits(&json!({"type": "ToolResultDelta", "tool_name": "bash_run", "outcome": "running"}));
    for result in journal[continued["id"].int() as usize..].iter().filter(is_task) {
        lane.session.delete(&format!("/tasks/{}", result["result"]["task_id"].str())).ok();
    }
}

/// On a runner, tasks outlive the node.
fn stop_surviving_tasks(lane: &Lane) {
    wait_until("the turn has ended", || lane.session.get("").ok()["turn_in_progress"] == false);
    for task in lane.session.get("/tasks?limit=1000").ok()["tasks"].list() {
        if task["status"] == "running" {
            lane.session.delete(&format!("/tasks/{}", task["task_id"].str())).ok();
        }
    }
}

fn no_process_is_left(lane: &mut Lane) {
    wait_until("no command is left", || lane.ground.processes().is_empty());
    let supervisors = lane.ground.supervisors();
    wait_until("no supervisor is left", || !supervisors[lane.supervisors_gone..].iter().any(is_alive));
    lane.supervisors_gone = supervisors.len();
}

/// Whether each turn, task and revert that began has also ended.
fn is_closed(journal: &[Value]) -> bool {
    let count = |pattern: Value| journal.iter().filter(|event| event.fits(&pattern)).count();
    let tasks = count(json!({"type": "ToolResultDelta", "tool_name": "bash_run", "outcome": "running"}));
    // A resumed turn can be unsafe by inheritance alone, and then its revert has no files to put back.
    let writers = journal.iter().filter(|event| event["type"] == "ToolStarted" && event["kind"] != "read");
    let writers: HashSet<_> = writers.map(|started| &started["turn_id"]).collect();
    let reverts = journal.iter().filter(|event| event["type"] == "TurnReverted" && writers.contains(&event["turn_id"]));
    count(json!({"type": "TurnBegin", "agent_id": ""})) == journal.iter().filter(|event| is_ending(event)).count()
        && count(json!({"type": "ToolCallDelta"})) == count(json!({"type": "ToolResultDelta"}))
        && count(json!({"type": "TaskEnded"})) == tasks
        && count(json!({"type": "FilesRestored"})) == reverts.count()
}

/// What an event that recovery wrote says of the moment of the kill.
pub const KINDS_OF_MOMENT: usize = 9;

fn what_was_hit(event: &Value) -> Option<&'static str> {
    Some(match (event["type"].str(), event["tool_name"].as_str()) {
        ("Error", _) if event["origin"]["stage"] == "run_model" => "a model's reply",
        ("ProviderRetry", _) if event["code"] == "restart" => "a model's reply",
        ("ToolResultDelta", _) if event["outcome"] == "not_run" => "a call that had not started",
        ("ToolResultDelta", Some("bash_run")) => "a command",
        ("ToolResultDelta", Some("file_write")) => "a file's write",
        ("ToolResultDelta", Some(CLIENT_TOOL)) => "a client's tool",
        ("TaskEnded", _) => "a background task",
        ("SubagentFailed", _) => "a child",
        ("ApprovalResponse", _) => "a pending approval",
        ("FilesRestored", _) => "a revert under way",
        _ => return None,
    })
}

impl Audit<'_> {
    fn nothing_ran_twice(&self) {
        let mut marks = HashSet::new();
        self.lane.ground.logged().into_iter().for_each(|mark| assert!(marks.insert(mark.clone()), "{mark} ran twice"));
        let mut plans = HashSet::new();
        for begin in self.all(json!({"type": "TurnBegin", "agent_id": "", "resumed_from": null})) {
            assert!(begin["prompt"] == PROBE || plans.insert(&begin["prompt"]), "a repeated prompt ran again: {begin}");
        }
    }

    fn every_effect_is_reported(&self) {
        let files = self.lane.ground.files().into_iter().map(|(name, _)| name);
        for mark in self.lane.ground.logged().into_iter().chain(files) {
            let call = self.calls.get(&mark).unwrap_or_else(|| panic!("{mark} is on disk, but in no call's arguments"));
            let (id, turn) = (&call["call_id"], &call["turn_id"]);
            let started = self.find(json!({"type": "ToolStarted", "call_id": id}));
            assert!(started.is_some(), "{mark} is on disk, but its call has no ToolStarted: {call}");
            // A client's own command belongs to no turn.
            let Some(ending) = self.ending_of(turn) else { continue };
            let effects = &ending["effects"];
            assert_eq!(effects["retry"], "unsafe", "{mark} is on disk: {ending}");
            let listed = effects["calls"].list().iter().find(|listed| listed["call_id"] == *id);
            let is_abridged = effects["tool_calls"]["emitted"].int() > effects["calls"].list().len() as u64;
            assert!(listed.map_or(is_abridged, |call| call["state"] != "emitted"), "{mark} is on disk: {ending}");
        }
    }

    fn nothing_shown_is_lost(&self) {
        assert_none_is_lost(&self.lane.audited, self.journal);
        assert_none_is_lost(&self.lane.shown.lock().unwrap(), self.journal);
    }

    fn every_turn_has_ended(&self, blow: Blow) {
        assert!(is_closed(self.journal), "something is still open: {}", json!(self.fresh()));
        self.lane.session.get("").ok().assert_fits(json!({"turn_in_progress": false, "pending_approval": false}));
        for ending in self.fresh().iter().filter(|event| is_ending(event)) {
            let so_far = self.journal[..ending["id"].int() as usize].iter();
            let events = so_far.filter(|event| event["turn_id"] == ending["turn_id"]).cloned().collect();
            let turn = Turn::new(events, self.journal);
            if ending["type"] != "Error" {
                continue;
            }
            let survives = self.lane.is_on_runner && self.lane.on_restart == OnRestart::Continue;
            assert!(!survives || blow != Blow::Node, "its runner was never killed: {ending}");
            let lost_runner = blow != Blow::Node && ending["code"] == "runner_unavailable";
            let turn = turn.failed(if lost_runner { "runner_unavailable" } else { "interrupted" });
            // A turn that lost its runner may have been reverted before the node was killed.
            if self.find(json!({"type": "TurnReverted", "turn_id": turn.id})).is_none() {
                self.diff_is_complete(&turn);
            }
        }
    }

    fn diff_is_complete(&self, turn: &Turn) {
        let mut own = self.lane.ground.files();
        own.retain(|(mark, _)| self.calls[mark]["turn_id"] == turn.id);
        let diff = self.lane.session.get(&format!("/turns/{}/diff", turn.id)).ok();
        let written: usize = own.iter().map(|(_, files)| files).sum();
        let listed =
            diff["files"].list().iter().filter(|file| !file["path"].str().starts_with(super::marks::DRAFT)).count();
        assert_eq!(listed, written, "the turn wrote {own:?}, and its diff is {}", diff["files"]);
    }

    fn nothing_ran_unapproved(&self) {
        for request in self.all(json!({"type": "ApprovalRequest"})) {
            let started = self.find(json!({"type": "ToolStarted", "call_id": request["tool_call"]["call_id"]}));
            let approval = json!({"type": "ApprovalResponse", "request_id": request["request_id"], "approved": true});
            assert!(started.is_none() || self.find(approval).is_some(), "it ran without approval: {request}");
        }
    }

    /// A reverted turn's files are all gone, and any other finished call's are all there.
    fn reverts_are_whole(&self) {
        let files: HashMap<_, _> = self.lane.ground.files().into_iter().collect();
        let logged = self.lane.ground.logged();
        for (mark, call) in &self.calls {
            let (id, found) = (&call["call_id"], files.get(mark).copied());
            if let Some(revert) = self.find(json!({"type": "TurnReverted", "turn_id": call["turn_id"]})) {
                assert_eq!(found, None, "{mark} outlived the revert of its turn");
                let is_named = revert["not_undone"].list().iter().any(|named| named["call_id"] == *id);
                assert!(is_named || !logged.contains(mark), "{mark} ran, but is not in {revert}");
            } else if let Some(result) =
                self.find(json!({"type": "ToolResultDelta", "call_id": id, "outcome": "completed"}))
            {
                let was_written = call["tool_name"] == "file_write" && result["is_error"] == false;
                let makes_folder = call["arguments"].to_string().contains("mkdir").then_some(FILES_PER_FOLDER);
                assert_eq!(found, makes_folder.or(was_written.then_some(1)), "files of {call}");
            }
        }
    }

    fn fresh(&self) -> &[Value] {
        &self.journal[self.lane.audited.len()..]
    }

    fn ending_of(&self, turn_id: &Value) -> Option<&Value> {
        self.journal.iter().find(|event| event["turn_id"] == *turn_id && is_ending(event))
    }

    fn all(&self, pattern: Value) -> impl Iterator<Item = &Value> {
        self.journal.iter().filter(move |event| event.fits(&pattern))
    }

    fn find(&self, pattern: Value) -> Option<&Value> {
        self.all(pattern).next()
    }
}
