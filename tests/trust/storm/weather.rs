//! What a storm does, and when: it kills the node and the runner, and cuts the connections between them.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::Receiver,
    },
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::harness::*;

const LONGEST_CALM: Duration = Duration::from_millis(600);
/// Half of the kills follow one of these events closely, because a blind one seldom lands in so short a gap.
const AIMS: [&str; 8] = [
    "ToolCallDelta",
    "ToolStarted",
    "ToolResultDelta",
    "ApprovalRequest",
    "ApprovalResponse",
    "TurnEnd",
    "TurnReverted",
    "TurnReverted",
];

/// Who is killed in one round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blow {
    Node,
    /// The runner restarts under a node that works on, and is killed in its turn.
    RunnerThenNode,
    /// The runner restarts while no node is up.
    NodeThenRunner,
}

pub struct Weather {
    rng: Rng,
    has_runner: bool,
    rounds: usize,
    runner_kills: u64,
    cuts: Arc<AtomicU64>,
}

impl Weather {
    /// With a runner, about one request to it in ten is lost, loses its reply, or arrives after the next kill.
    pub fn start(setup: Setup, has_runner: bool, mut rng: Rng) -> (Rig, Self) {
        let rig = if has_runner { setup.runner("").relay() } else { setup.on_server() }.start();
        let cuts = Arc::new(AtomicU64::new(0));
        if has_runner {
            let (mut rng, cuts) = (rng.fork(), cuts.clone());
            rig.relay().decide(move |request| {
                let changes =
                    request.ends_with("}\n") && ["\"Start\"", "apply_edit"].iter().any(|it| request.contains(it));
                let fate = match rng.u8(..20) {
                    0 => Fate::IsLost,
                    1 => Fate::LosesItsReply,
                    2 | 3 if changes => Fate::IsDelayed,
                    _ => return Fate::Passes,
                };
                cuts.fetch_add(1, Relaxed);
                fate
            });
        }
        (rig, Self { rng, has_runner, rounds: 0, runner_kills: 0, cuts })
    }

    /// Kills, at moments that it picks from the types of the sessions' `events`. It leaves the node dead.
    pub fn strike(&mut self, rig: &Rig, events: &Receiver<String>) -> Blow {
        let blows = [Blow::Node, Blow::RunnerThenNode, Blow::Node, Blow::NodeThenRunner];
        let blow = if self.has_runner { blows[self.rounds % blows.len()] } else { Blow::Node };
        self.rounds += 1;
        if blow == Blow::RunnerThenNode {
            wait_for_the_moment(events, &mut self.rng);
            self.crash_runner(rig);
        }
        wait_for_the_moment(events, &mut self.rng);
        assert!(rig.server.is_running(), "the server died by itself");
        rig.server.kill();
        if blow == Blow::NodeThenRunner {
            self.crash_runner(rig);
        }
        blow
    }

    /// Starts the node again. What the dead one had on its way reaches the runner either before that or after.
    pub fn clear(&mut self, rig: &Rig) {
        if self.has_runner && self.rng.bool() {
            rig.relay().deliver_delayed();
        }
        // Mostly the node comes back after its lease has run out, and the storm skips that wait. Otherwise it comes
        // back at once, and has to wait for the lease itself.
        if let Some(url) = rig.database_url.as_ref().filter(|_| self.rng.u8(..5) > 0) {
            Ran::of(Command::new("psql").args(["-X", url, "-c", "UPDATE nodes SET expires_at = joined_at"])).ok();
        }
        rig.server.start();
        if self.has_runner {
            rig.relay().deliver_delayed();
        }
    }

    /// `scripts/storm` reads the first line.
    pub fn report(&self) {
        println!("Kills of the node and the runner: {} {}", self.rounds, self.runner_kills);
        if self.has_runner {
            let cuts = self.cuts.load(Relaxed);
            println!("{cuts} of the runner's connections were cut.");
            assert!(cuts > 0, "no connection was cut, so the storm proves too little");
        }
    }

    fn crash_runner(&mut self, rig: &Rig) {
        assert!(rig.runner().is_running(), "the runner died by itself");
        rig.runner().crash();
        self.runner_kills += 1;
    }
}

/// Moments are counted in events, so that a slow machine gets as far into its turns as a fast one.
fn wait_for_the_moment(events: &Receiver<String>, rng: &mut Rng) {
    let (skipped, aim, delay) = (rng.usize(..150), rng.choice(AIMS).filter(|_| rng.bool()), rng.f64());
    (0..skipped).take_while(|_| events.recv_timeout(PATIENCE).is_ok()).count();
    let Some(aim) = aim else { return thread::sleep(Duration::from_millis(30).mul_f64(delay)) };
    let deadline = Instant::now() + LONGEST_CALM;
    while events.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok_and(|kind| kind != aim) {}
    thread::sleep(Duration::from_millis(2).mul_f64(delay));
}
