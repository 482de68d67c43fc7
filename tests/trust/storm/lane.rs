//! One session, with a client that works in it and another that only watches. Both stop when the server dies.

use std::{
    collections::HashMap,
    sync::{Mutex, mpsc::Sender},
    thread::Scope,
};

use fastrand::Rng;

use super::{
    marks::{Ground, mark_of, marked, new_mark},
    model::{CLIENT_TOOL, plan},
};
use crate::harness::*;

pub struct Lane {
    pub session: Session,
    pub ground: Ground,
    /// Every event that either client was sent since the last audit.
    pub shown: Mutex<Vec<Value>>,
    /// The journal as it was last audited.
    pub audited: Vec<Value>,
    /// How many of the logged supervisors are known to be gone. Their ids may since be other processes'.
    pub supervisors_gone: usize,
    mind: Mutex<Mind>,
}

/// What the working client remembers across a crash.
struct Mind {
    rng: Rng,
    /// A prompt whose ending it has not seen. It sends that again, under the same `Idempotency-Key`.
    unfinished: Option<String>,
    last_ending: Option<Value>,
}

impl Lane {
    pub fn new(rig: &Rig, mut rng: Rng) -> Self {
        let ground = Ground::new(rig.folder());
        let session = rig.server.create(json!({
            "repo_path": ground.workspace(),
            "model": format!("{}/m", rng.choice(PROVIDERS).unwrap()),
            "approval_policy": rng.choice(["yolo", "auto", "interactive"]),
            "client_tools": [{"name": CLIENT_TOOL, "parameters": {"type": "object", "properties": {"mark": {}}}}],
        }));
        let mind = Mutex::new(Mind { rng, unfinished: None, last_ending: None });
        Self { session, ground, shown: Mutex::default(), audited: Vec::new(), supervisors_gone: 0, mind }
    }

    /// `announce` gets the type of each event.
    pub fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, announce: Sender<String>) {
        let events = self.session.events(&format!("?after={}", self.audited.len()));
        scope.spawn(move || {
            for event in events {
                let _ = announce.send(event["type"].str().to_owned());
                self.shown.lock().unwrap().push(event);
            }
        });
        scope.spawn(|| {
            let mut mind = self.mind.lock().unwrap();
            while self.step(&mut mind).is_some() {}
        });
    }

    /// Deletes the session. Returns how many marks it left.
    pub fn retire(self) -> usize {
        self.session.delete("").ok();
        let files = self.ground.files().into_iter().map(|(name, _)| name);
        std::collections::HashSet::<_>::from_iter(files.chain(self.ground.logged())).len()
    }

    /// Nothing once the server is gone.
    fn step(&self, mind: &mut Mind) -> Option<()> {
        let ending = mind.last_ending.take().unwrap_or_default();
        match mind.rng.u8(..10) {
            0..=4 if ending["effects"]["retry"] == "unsafe" => {
                self.post(&format!("/turns/{}/revert", ending["turn_id"].str()), json!({}))?.ok();
            }
            // 409 if a probe has come since.
            5..=7 if ending["type"] == "Error" => {
                let reply = self.post("/resume", json!({}))?;
                if reply.json()["code"] != "nothing_to_resume" {
                    mind.last_ending = Some(self.follow(reply, &mut mind.rng)?);
                }
            }
            8 => {
                let reply = self.post("/tasks", json!({"command": marked(&new_mark(), "sleep 0.05")}))?;
                assert!(reply.status < 300 || reply.status == 429, "{}", reply.text());
            }
            _ => {
                let prompt = mind.unfinished.get_or_insert_with(|| plan(&mut mind.rng));
                let (client, body) = (self.session.client.with("idempotency-key", &prompt), json!({"prompt": prompt}));
                let reply = client.try_send("POST", &self.session.path("/prompt"), body.to_string()).ok()?;
                mind.last_ending = Some(self.follow(reply, &mut mind.rng)?);
                mind.unfinished = None;
            }
        }
        Some(())
    }

    /// Reads a turn, and answers what it asks. Returns its ending.
    fn follow(&self, reply: Response, rng: &mut Rng) -> Option<Value> {
        let mut marks = HashMap::new();
        for event in reply.stream() {
            self.shown.lock().unwrap().push(event.clone());
            match event["type"].str() {
                _ if is_ending(&event) => return Some(event),
                // A repeated prompt replays a turn that is over, and that asks for nothing any more.
                _ if event["id"].int() <= self.audited.len() as u64 => {}
                "ToolCallDelta" => drop(marks.insert(event["call_id"].clone(), mark_of(&event))),
                "ApprovalRequest" => {
                    self.post("/approve", json!({"request_id": event["request_id"], "approved": rng.u8(..6) > 0}))?
                        .ok();
                }
                "ToolStarted" if event["tool_name"] == CLIENT_TOOL => {
                    self.post("/tool-claims", json!({"call_id": event["call_id"]}))?.ok();
                    self.ground.log(marks[&event["call_id"]].as_ref().unwrap());
                    self.post("/tool-results", json!({"call_id": event["call_id"], "content": "Done."}))?.ok();
                }
                _ => {}
            }
        }
        None
    }

    fn post(&self, route: &str, body: Value) -> Option<Response> {
        self.session.client.try_send("POST", &self.session.path(route), body.to_string()).ok()
    }
}
