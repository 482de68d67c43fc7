//! One session's routes.

use std::{collections::HashSet, path::PathBuf};

use serde_json::{Value, json};

use super::{Client, Json, Response, Stream, Turn, eventually, is_ending};

#[derive(Clone)]
pub struct Session {
    pub id: String,
    pub client: Client,
}

impl Session {
    pub(super) fn new(client: Client, id: &str) -> Self {
        Self { id: id.to_owned(), client }
    }

    /// The same session, with one more header on each request.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        self.client.with(name, value).attach(&self.id)
    }

    /// The whole path of one of its routes, such as `/turns`.
    pub fn path(&self, route: &str) -> String {
        format!("/sessions/{}{route}", self.id)
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Response {
        self.client.get(&self.path(route))
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Response {
        self.client.post(&self.path(route), body)
    }

    #[track_caller]
    pub fn patch(&self, changes: Value) -> Response {
        self.client.patch(&self.path(""), changes)
    }

    #[track_caller]
    pub fn delete(&self, route: &str) -> Response {
        self.client.delete(&self.path(route))
    }

    #[track_caller]
    pub fn send(&self, method: &str, route: &str, body: impl Into<reqwest::Body>) -> Response {
        self.client.send(method, &self.path(route), body)
    }

    #[track_caller]
    pub fn workspace(&self) -> PathBuf {
        self.get("").ok()["workspace"].str().into()
    }

    /// Begins a turn.
    #[track_caller]
    pub fn start(&self, prompt: &str) -> Stream {
        self.start_with(json!({"prompt": prompt}))
    }

    #[track_caller]
    pub fn start_with(&self, body: Value) -> Stream {
        self.post("/prompt", body).stream()
    }

    /// Runs a turn to its ending.
    #[track_caller]
    pub fn prompt(&self, prompt: &str) -> Turn {
        self.start(prompt).turn()
    }

    #[track_caller]
    pub fn prompt_with(&self, body: Value) -> Turn {
        self.start_with(body).turn()
    }

    #[track_caller]
    pub fn resume(&self) -> Turn {
        self.post("/resume", json!({})).stream().turn()
    }

    /// The id of the turn that was cancelled, or null.
    #[track_caller]
    pub fn cancel(&self) -> Value {
        self.post("/cancel", json!({})).expect(202)["turn_id"].clone()
    }

    /// Answers an `ApprovalRequest`.
    #[track_caller]
    pub fn approve(&self, request: &Value, approved: bool) {
        self.post("/approve", json!({"request_id": request["request_id"], "approved": approved})).ok();
    }

    /// `query` is empty, or such as `?after=0`.
    #[track_caller]
    pub fn events(&self, query: &str) -> Stream {
        self.get(&format!("/events{query}")).stream()
    }

    /// Every stored event, checked for gaps and for anything that follows its turn's ending.
    #[track_caller]
    pub fn journal(&self) -> Vec<Value> {
        let events = self.events("?after=0&follow=false").drain();
        check_journal(&events);
        events
    }

    /// A turn as the journal has it. Waits for its ending.
    #[track_caller]
    pub fn stored_turn(&self, turn_id: &str) -> Turn {
        let journal = eventually("the turn has an ending", || {
            Some(self.journal()).filter(|all| all.iter().any(|event| event["turn_id"] == turn_id && is_ending(event)))
        });
        let is_its = |event: &&Value| event["turn_id"] == turn_id && event["type"] != "TurnQueued";
        let mut events: Vec<_> = journal.iter().filter(is_its).cloned().collect();
        events.truncate(events.iter().rposition(is_ending).unwrap() + 1);
        Turn::new(events, &journal)
    }
}

#[track_caller]
pub(super) fn check_journal(events: &[Value]) {
    let mut ended = HashSet::new();
    for (event, id) in events.iter().zip(1..) {
        assert_eq!(event["id"], id, "the journal has a gap before {event}");
        let may_be_late = event["type"] == "TaskEnded" || event["type"] == "TurnReverted";
        assert!(may_be_late || !ended.contains(&event["turn_id"]), "after its turn's ending: {event}");
        if is_ending(event) {
            ended.insert(&event["turn_id"]);
        }
    }
}
