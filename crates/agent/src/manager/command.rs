//! Whatever must be done on the node that holds a session. A command is data, so any node can take the request.

use std::{borrow::Cow, sync::Arc, time::Duration};

use candor_protocol::{
    ApproveRequest, Budget, CallId, CheckpointId, CheckpointRequest, IfBusy, SessionPatch, TaskId, TaskRequest,
    ToolResultRequest, TurnId,
};
use candor_session::record::{Idempotency, Prompt};
use candor_store::SessionRow;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    SessionManager, admission, answers, checkpoints, compaction, options, patch, questions, undo, uploads::Staged,
};
use crate::{Refusal, live::LiveSession, pipeline, tools};

const ROUTING_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Command {
    Prompt {
        prompt: Arc<Prompt>,
        if_busy: IfBusy,
        over_limit: Option<Refusal>,
    },
    /// `staged` names the folder where its images wait. An older node refuses this variant; it would ignore a new field.
    PromptWithImages {
        prompt: Arc<Prompt>,
        staged: Staged,
        if_busy: IfBusy,
        over_limit: Option<Refusal>,
    },
    Resume {
        budget: Option<Budget>,
        idempotency: Option<Idempotency>,
        over_limit: Option<Refusal>,
    },
    Cancel(Option<TurnId>),
    Approve(ApproveRequest),
    Claim(CallId),
    AnswerCall(ToolResultRequest),
    AnswerQuestion(candor_protocol::AnswerRequest),
    Update(SessionPatch),
    /// An encrypted `Update`, on its way to another node.
    SealedUpdate(String),
    Compact,
    Checkpoint(CheckpointRequest),
    Restore {
        checkpoint: CheckpointId,
        files: bool,
    },
    Revert(TurnId),
    UndoRevert {
        revert: candor_protocol::RevertId,
        force: bool,
    },
    RunTask(TaskRequest),
    /// An encrypted `RunTask`, on its way to another node.
    RunSealedTask(String),
    InspectTask(TaskId),
    StopTask(TaskId),
    FileSaved(String),
    Delete,
    /// A task, a checkpoint, a revert, a restore or an undo that came with an `Idempotency-Key`.
    Once(Idempotency, Box<Command>),
}

impl Command {
    /// To be carried out only once, if it has a key.
    pub fn once(self, idempotency: Option<Idempotency>) -> Self {
        match idempotency {
            Some(sent) => Self::Once(sent, Box::new(self)),
            None => self,
        }
    }
}

impl SessionManager {
    /// Carries a command out here, or on the session's owner. It is routed again only while it has changed nothing.
    pub(super) async fn execute(&self, mut row: SessionRow, command: Command) -> Result<Value, Refusal> {
        let deadline =
            Instant::now() + Duration::from_millis(self.settings().cluster.lease_ms) + Duration::from_secs(5);
        // Another node may have deleted it while the request came in, and some commands write files before any record.
        if row.owner.is_none() && self.store().has_peers() {
            row = self.reread(&row).await?;
        }
        loop {
            let outcome = match row.owner.filter(|owner| *owner != self.services.node.id()) {
                _ if row.status.closed => Err(Refusal::not_found("session")),
                _ if !self.has_lease() => Err(Refusal::moved()),
                Some(owner) if self.has_local_peers() => Err(self.refuse_for_peer(owner).await),
                Some(owner) => self.forward(owner, &row, &self.sealed(&row, &command), deadline).await,
                None => self.execute_here(&row, command.clone()).await,
            };
            if outcome.as_ref().err() != Some(&Refusal::moved()) || Instant::now() > deadline {
                return outcome;
            }
            sleep(ROUTING_PAUSE).await;
            row = self.reread(&row).await?;
        }
    }

    /// Encrypts a command that holds a client's variables or secrets, if the operator has set a secret key.
    fn sealed<'a>(&self, row: &SessionRow, command: &'a Command) -> Cow<'a, Command> {
        if let Command::Once(sent, inner) = command {
            return Cow::Owned(self.sealed(row, inner).into_owned().once(Some(sent.clone())));
        }
        // A command's text may hold one of them.
        let has_secrets = || options::stored(row).is_ok_and(|options| options.sealed_secrets.is_some());
        let seal = |body: Value| self.vault()?.seal_request(&row.tenant, &body.to_string());
        let sealed = match command {
            Command::RunTask(request) if !request.env.is_empty() || has_secrets() => {
                seal(json!(request)).map(Command::RunSealedTask)
            }
            Command::Update(patch) if patch.has_secrets() => seal(json!(patch)).map(Command::SealedUpdate),
            _ => None,
        };
        sealed.map_or(Cow::Borrowed(command), Cow::Owned)
    }

    fn unsealed<T: DeserializeOwned>(&self, row: &SessionRow, sealed: &str) -> Result<T, Refusal> {
        let body = self.vault().and_then(|vault| vault.unseal_request(&row.tenant, sealed));
        body.and_then(|body| serde_json::from_str(&body).ok()).ok_or_else(|| {
            Refusal::unavailable("mixed_secret_keys", "This session's node has another CANDOR_SECRET_KEY. Nothing ran.")
        })
    }

    async fn execute_here(&self, row: &SessionRow, command: Command) -> Result<Value, Refusal> {
        let session = match self.open(row).await {
            // What cannot be read can still be deleted.
            Err(refusal) if refusal.code == "unreadable_journal" && matches!(command, Command::Delete) => {
                return self.erase(row).await.map(reply);
            }
            opened => opened?,
        };
        if is_busy_elsewhere(&session) {
            return Err(Refusal::moved());
        }
        let outcome = match command {
            // Boxed, or every command would carry room for it.
            Command::Once(sent, command) => Box::pin(self.carry_out_once(&session, row, sent, *command)).await,
            command => self.carry_out(&session, row, command, None).await,
        };
        // It may have been what a parked turn was waiting for.
        pipeline::dispatch(&session);
        outcome
    }

    pub(super) async fn carry_out(
        &self,
        session: &Arc<LiveSession>,
        row: &SessionRow,
        command: Command,
        key: Option<Box<Idempotency>>,
    ) -> Result<Value, Refusal> {
        if matches!(command, Command::Prompt { .. } | Command::PromptWithImages { .. } | Command::Resume { .. }) {
            // Without its mask a turn could run no tool.
            session.mask()?;
        }
        match command {
            Command::Prompt { prompt, if_busy, over_limit } => {
                admission::prompt(session, prompt, None, if_busy, over_limit).await.map(reply)
            }
            Command::PromptWithImages { prompt, staged, if_busy, over_limit } => {
                admission::prompt(session, prompt, Some(staged), if_busy, over_limit).await.map(reply)
            }
            Command::Resume { budget, idempotency, over_limit } => {
                admission::resume(session, budget, idempotency, over_limit).await.map(reply)
            }
            Command::Cancel(turn) => admission::cancel(session, turn).await.map(reply),
            Command::Approve(request) => answers::approve(session, request).await.map(reply),
            Command::Claim(call) => answers::claim(session, call).await.map(reply),
            Command::AnswerCall(request) => answers::answer_call(session, request).await.map(reply),
            Command::AnswerQuestion(request) => questions::answer(session, request).await.map(reply),
            Command::Update(patch) => patch::apply(session, patch).await.map(reply),
            Command::SealedUpdate(sealed) => patch::apply(session, self.unsealed(row, &sealed)?).await.map(reply),
            Command::Compact => compaction::compact(session).await.map(reply),
            Command::Checkpoint(request) => checkpoints::create(session, request, key).await.map(reply),
            Command::Restore { checkpoint, files } => undo::restore(session, checkpoint, files, key).await.map(reply),
            Command::UndoRevert { revert, force } => undo::undo_revert(session, revert, force, key).await.map(reply),
            Command::Revert(turn) => undo::revert(session, turn, key).await.map(reply),
            Command::RunTask(request) => tools::run_for_client(session, request, key).await.map(reply),
            Command::RunSealedTask(sealed) => {
                tools::run_for_client(session, self.unsealed(row, &sealed)?, key).await.map(reply)
            }
            Command::InspectTask(task) => tools::inspect_task(session, task).await.map(reply),
            Command::StopTask(task) => tools::stop_task(session, task).await.map(reply),
            Command::FileSaved(path) => undo::file_saved(session, path).await.map(reply),
            Command::Delete => {
                compaction::stop_compaction(session);
                self.delete(session, row).await.map(reply)
            }
            Command::Once(..) => Err(Refusal::internal()),
        }
    }
}

/// Another node took the session after its row was read.
///
/// A parked turn is nobody's: whichever node first appends to it has it. A node that will not run a turn which was handed
/// over may likewise answer or cancel it.
fn is_busy_elsewhere(session: &LiveSession) -> bool {
    session.journal.read(|journal| {
        let is_free = journal.parked_until().is_some() || (journal.goes_on() && !session.services.takes_up_turns());
        !journal.held && journal.is_busy() && !is_free
    })
}

fn reply(value: impl Serialize) -> Value {
    json!(value)
}
