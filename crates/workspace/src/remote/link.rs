//! The way to one session's runner. It sends a request until there is an answer, or the patience is used up.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use candor_commands::PortError;
use tokio::time::{Instant, sleep};

use super::client::{Endpoint, Fault, Incoming, Outgoing, RunnerClient};
use crate::{RunnerError, Socket, lock};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// The patience of a turn that is being stopped anyway.
const STOPPING_PATIENCE: Duration = Duration::from_millis(500);
/// And how long such a turn waits for a runner that does answer, and is still at work.
const STOPPING_LIMIT: Duration = Duration::from_secs(10);
/// An outage is over once nothing has failed for this long. It is longer than one try can take to fail.
const OUTAGE_MEMORY: Duration = Duration::from_secs(5);
/// How long a runner may be silent before its [`Locator`] is told.
const SUSPECT_AFTER: Duration = Duration::from_secs(1);

/// Says whether the work is being stopped anyway. Its error calls the request off.
type IsStopping<'a> = &'a (dyn Fn() -> Result<bool, RunnerError> + Sync);

/// Finds one session's runner.
#[async_trait]
pub trait Locator: Send + Sync {
    /// Starts the runner if it must. `dead` is one that no longer answers. Cancel-safe.
    async fn locate(&self, dead: Option<&Endpoint>) -> Result<Endpoint, RunnerError>;

    /// As [`Self::locate`], but it starts nothing: `None` if the runner is the session's own, and is not up.
    async fn find(&self) -> Result<Option<Endpoint>, RunnerError>;

    /// Drops the address that it remembers. False if it has none, since the address never changes.
    fn forget(&self) -> bool;
}

pub(super) struct Link {
    client: Arc<RunnerClient>,
    locator: Box<dyn Locator>,
    /// One wait for all of a handle's operations, so that several in a row do not each take the whole patience.
    outage: Mutex<Option<Outage>>,
}

#[derive(Clone, Copy)]
struct Outage {
    began: Instant,
    last_failure: Instant,
    is_reported: bool,
    /// Why an operation gave up, if one has.
    verdict: Option<RunnerError>,
}

impl Link {
    pub fn new(client: Arc<RunnerClient>, locator: Box<dyn Locator>) -> Self {
        Self { client, locator, outage: Mutex::default() }
    }

    pub fn renew_patience(&self) {
        *lock(&self.outage) = None;
    }

    pub fn check_reachable(&self) -> Result<(), RunnerError> {
        self.outage().and_then(|outage| outage.verdict).map_or(Ok(()), Err)
    }

    /// Tries once, since someone is waiting for a page.
    pub async fn dial(&self, session_id: &str, port: u16) -> Result<Result<Box<dyn Socket>, PortError>, RunnerError> {
        let Some(endpoint) = self.locator.find().await? else { return Ok(Err(PortError::NotListening)) };
        self.only_try(self.client.dial(&endpoint, session_id, port).await)
    }

    /// Tries once. It starts the runner if it must.
    pub async fn open_peer(&self, session_id: &str) -> Result<Box<dyn Socket>, RunnerError> {
        let endpoint = self.locator.locate(None).await?;
        self.only_try(self.client.open_peer(&endpoint, session_id).await)
    }

    fn only_try<T>(&self, outcome: Result<T, Fault>) -> Result<T, RunnerError> {
        self.count(outcome.as_ref().err());
        outcome.map_err(|fault| if let Fault::Lasting(error) = fault { error } else { RunnerError::Unreachable })
    }

    /// Sets `in_doubt` if a try that got no answer may have arrived.
    pub async fn send(
        &self,
        request: &Outgoing<'_>,
        in_doubt: &mut bool,
        is_stopping: IsStopping<'_>,
    ) -> Result<Incoming, RunnerError> {
        if is_stopping()? {
            self.check_reachable().map_err(|cause| self.give_up(cause))?;
        }
        // A runner that only sends heartbeats must not hold up a turn that is being stopped.
        let watchdog = async {
            let mut waited = Duration::ZERO;
            while waited < STOPPING_LIMIT {
                sleep(LONGEST_PAUSE).await;
                waited += if is_stopping()? { LONGEST_PAUSE } else { Duration::ZERO };
            }
            Err(self.give_up(RunnerError::Unreachable))
        };
        tokio::select! {
            biased;
            sent = self.keep_trying(request, in_doubt, is_stopping) => sent,
            called_off = watchdog => called_off,
        }
    }

    async fn keep_trying(
        &self,
        request: &Outgoing<'_>,
        in_doubt: &mut bool,
        is_stopping: IsStopping<'_>,
    ) -> Result<Incoming, RunnerError> {
        let (began, mut pause, mut dead, mut failing_since) = (Instant::now(), FIRST_PAUSE, None, None);
        loop {
            let endpoint = self.locator.locate(dead.take().as_ref()).await.map_err(|error| self.give_up(error))?;
            is_stopping()?;
            let exchanged = self.client.exchange(&endpoint, request).await;
            self.count(exchanged.as_ref().err());
            match exchanged {
                Ok(incoming) => {
                    self.renew_patience();
                    return Ok(incoming);
                }
                // The address may have passed to another runner.
                Err(Fault::Lasting(RunnerError::Token)) if self.locator.forget() && failing_since.is_none() => {}
                Err(Fault::Lasting(error)) => return Err(self.give_up(error)),
                Err(Fault::Cut) => *in_doubt = true,
                Err(Fault::NoConnection) => {}
            }
            // Other requests may get through and end the outage, so this one also keeps its own time.
            let waited = self.note_failure(None).began.min(*failing_since.get_or_insert_with(Instant::now)).elapsed();
            if waited >= self.client.patience || (is_stopping()? && began.elapsed() >= STOPPING_PATIENCE) {
                return Err(self.give_up(RunnerError::Unreachable));
            }
            if waited >= SUSPECT_AFTER && self.is_first_to_report() {
                dead = Some(endpoint);
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn outage(&self) -> Option<Outage> {
        lock(&self.outage).filter(|outage| outage.last_failure.elapsed() < OUTAGE_MEMORY)
    }

    fn note_failure(&self, verdict: Option<RunnerError>) -> Outage {
        let now = Instant::now();
        let outage =
            self.outage().unwrap_or(Outage { began: now, last_failure: now, is_reported: false, verdict: None });
        *lock(&self.outage).insert(Outage { last_failure: now, verdict: verdict.or(outage.verdict), ..outage })
    }

    fn is_first_to_report(&self) -> bool {
        lock(&self.outage).as_mut().is_some_and(|outage| !std::mem::replace(&mut outage.is_reported, true))
    }

    fn give_up(&self, cause: RunnerError) -> RunnerError {
        if self.check_reachable().is_ok() {
            tracing::warn!(runner = &*self.client.name, %cause, "a session cannot use its runner");
        }
        self.note_failure(Some(cause));
        cause
    }

    fn count(&self, fault: Option<&Fault>) {
        let outcome = match fault {
            None => "answered",
            Some(Fault::NoConnection) => "no_connection",
            Some(Fault::Cut) => "cut",
            Some(Fault::Lasting(_)) => "refused",
        };
        let runner = self.client.name.clone();
        metrics::counter!("candor_runner_requests_total", "runner" => runner, "outcome" => outcome).increment(1);
    }
}
