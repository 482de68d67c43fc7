//! Two nodes behind nginx, under load, while one is killed, one is frozen and the database restarts.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
    time::Instant,
};

use candor_store::testing::Postgres;

use super::{nginx::Nginx, *};

const CLIENTS: usize = 6;
/// However slowly the faults come, a client stops prompting after this long.
const MAX_DURATION: std::time::Duration = PATIENCE.saturating_mul(5);

/// A client as it should be written: it repeats a prompt under one key, and follows events with `Last-Event-ID`.
struct Worker {
    session: Session,
    workspace: PathBuf,
    seen: Vec<Value>,
    stream: Option<Stream>,
    connections: usize,
}

impl Worker {
    fn new(client: &Client) -> Self {
        let session = managed(client);
        Self { workspace: session.workspace(), session, seen: Vec::new(), stream: None, connections: 0 }
    }

    /// Sends a prompt, and reads to the ending of its turn.
    fn take_turn(&mut self, number: usize) -> &Value {
        let client = self.session.client.with("prefer", "respond-async").with("idempotency-key", number);
        let body = json!({"prompt": format!("Turn {number}.")}).to_string();
        let accepted = insist(|| client.try_send("POST", &self.session.path("/prompt"), body.clone())).expect(202);
        while !is_ending(self.next_event()) {}
        let ending = self.seen.last().unwrap();
        assert_eq!(ending["turn_id"], accepted["turn_id"], "a prompt began more than one turn");
        ending
    }

    fn next_event(&mut self) -> &Value {
        loop {
            // An event with no id is a provisional error, after which the stream closes.
            if let Some(event) = self.stream.as_mut().and_then(|stream| stream.find(|event| !event["id"].is_null())) {
                assert_eq!(event["id"], self.seen.len() + 1, "an event was missed or repeated");
                self.seen.push(event);
                return self.seen.last().unwrap();
            }
            let client = self.session.client.with("last-event-id", self.seen.len());
            self.stream = Some(insist(|| client.try_send("GET", &self.session.path("/events"), "")).stream());
            self.connections += 1;
        }
    }

    /// Holds what it saw to the journal, and the journal to the marks that commands left.
    fn audit(&self, node: &Server) {
        let journal = node.tenant("one").attach(&self.session.id).journal();
        assert_eq!(journal, self.seen);
        let turns = journal.split_inclusive(is_ending).map(|events| Turn::new(events.to_vec(), &[]));
        let marks = fs::read_to_string(self.workspace.join("marks")).unwrap();
        let mut runs = BTreeMap::new();
        marks.lines().for_each(|mark| *runs.entry(mark).or_insert(0) += 1);
        for turn in turns {
            let Some(&call) = turn.all("ToolCallDelta").first() else { continue };
            let call = call["arguments"].to_string();
            let count = runs.remove(call.split('\'').nth(1).unwrap()).unwrap_or(0);
            let allowed = match turn.one("ToolResultDelta")["outcome"].str() {
                "completed" => 1..=1,
                "not_run" => 0..=0,
                _ => 0..=1,
            };
            assert!(allowed.contains(&count), "a command ran {count} times in {:?}", turn.events);
        }
        assert!(runs.is_empty(), "commands ran that the journal does not know of: {runs:?}");
    }
}

/// Repeats a request while the proxy, a node or the database is unavailable.
fn insist(send: impl Fn() -> reqwest::Result<Response>) -> Response {
    eventually("a node answers", || send().ok().filter(|reply| ![502, 503, 504].contains(&reply.status)))
}

/// Answers a prompt with slow text and a command that leaves a mark of its own, and a result with more text.
fn busy_model() -> Reply {
    let marks = AtomicUsize::new(0);
    Reply::with(move |request| {
        if !request.news().contains("Turn ") {
            return reply!["All ", pause(50), "done."];
        }
        let command = format!("echo 'mark-{}' >> marks; sleep 0.3", marks.fetch_add(1, SeqCst));
        reply!["Let ", pause(50), "me ", pause(50), "see.", bash(command)]
    })
}

/// Sets a flag when dropped, so that a failed test lets its clients go.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn every_promise_holds_through_a_kill_a_freeze_and_a_database_restart() {
    let database = Postgres::launch();
    let rig = hosted().database(Database::Url(database.new_database())).start();
    let (one, two) = (&rig.server, &rig.node());
    let nginx = Nginx::plain([one, two]);
    rig.model.fallback(busy_model());
    let client = nginx.with_key(&one.new_key("one"));
    let mut workers: Vec<_> = (0..CLIENTS).map(|_| Worker::new(&client)).collect();
    let (completed, is_over, began) =
        ([const { AtomicUsize::new(0) }; CLIENTS], AtomicBool::new(false), Instant::now());
    let until_each_completes_a_turn = || {
        let before = completed.each_ref().map(|count| count.load(SeqCst));
        wait_until("each client completes a turn", || (0..CLIENTS).all(|n| completed[n].load(SeqCst) > before[n]));
    };

    thread::scope(|scope| {
        let _finish = Finish(&is_over);
        for (worker, completed) in workers.iter_mut().zip(&completed) {
            let is_over = &is_over;
            scope.spawn(move || {
                for number in (0..).take_while(|_| !is_over.load(SeqCst) && began.elapsed() < MAX_DURATION) {
                    completed.fetch_add((worker.take_turn(number)["type"] == "TurnEnd").into(), SeqCst);
                }
            });
        }
        until_each_completes_a_turn();
        harm(one, two, || one.kill());
        one.start();
        until_each_completes_a_turn();
        harm(two, one, || two.signal(Signal::STOP));
        two.signal(Signal::CONT);
        until_each_completes_a_turn();
        database.restart();
        until_each_completes_a_turn();
    });

    workers.iter().for_each(|worker| worker.audit(one));
    assert!(workers.iter().any(|worker| worker.connections > 1), "no client had to reconnect");
    assert!(workers.iter().flat_map(|worker| &worker.seen).any(|event| event["code"] == "interrupted"));
    assert_lacks(two.log(), "caused a panic");
}

/// Does `fault` to a node that has turns of the load, and returns once the survivor has taken over from it.
fn harm(victim: &Server, survivor: &Server, fault: impl FnOnce()) {
    let (session, admin) = (managed(&victim.tenant("witness")), admin(victim));
    let task = session.post("/tasks", json!({"command": "sleep 600"})).ok();
    let witness = survivor.tenant("witness").attach(&session.id);
    let mut events = witness.events("");
    let calls =
        || admin.get("/metrics").text().lines().find(|line| line.starts_with("candor_tool_calls")).map(String::from);
    let before = calls();
    wait_until("the victim starts a command", || calls() != before);
    fault();
    events.until_fits(json!({"type": "TaskEnded", "task_id": task["task_id"], "status": "lost"}));
}
