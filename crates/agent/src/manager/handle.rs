//! What a tenant can ask of one of its sessions.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use candor_protocol::{
    ApproveRequest, CallId, EventId, IfBusy, PromptRequest, ResumeRequest, Task, TaskId, TaskRequest,
    ToolResultRequest, TurnId, mask::Mask,
};
use candor_session::record::{Idempotency, Prompt};
use candor_share::{Limits, Pool};
use candor_store::{SessionRow, Store};
use candor_tools::Schema;
use serde::de::DeserializeOwned;

use super::{
    SessionManager,
    admission::{Admission, over_limit},
    command::Command,
    options::{self, MAX_LABEL_BYTES},
};
use crate::{Refusal, Tenant, journal::Watch, live::LiveSession};

const MAX_PROMPT_BYTES: usize = 4 << 20;
const MAX_FEEDBACK_BYTES: usize = 16 * 1024;
const MAX_CLIENT_RESULT_BYTES: usize = 1 << 20;
const MAX_COMMAND_BYTES: usize = 100_000;

/// Prompts that wait for their session, as they do while it is compacted. They go on waiting if their clients leave, so
/// nothing else bounds them. Here each session has a share, and not each tenant.
static ADMITTING: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new(
        "places for a session's prompts",
        Limits { total: u32::MAX, share: 8, deadline: Duration::from_secs(120) },
    )
});

/// A session that a tenant is known to own.
#[derive(Clone)]
pub struct SessionHandle {
    pub(super) manager: SessionManager,
    pub(super) tenant: Tenant,
    pub(super) row: SessionRow,
}

/// A prompt that is durably in the journal.
pub struct Accepted {
    pub turn_id: TurnId,
    /// That turn's events, to its ending.
    pub events: Watch,
}

impl SessionHandle {
    /// The session as it stood when it was looked up.
    pub fn row(&self) -> &SessionRow {
        &self.row
    }

    /// The same session, as it stands now.
    pub async fn refreshed(&self) -> Result<Self, Refusal> {
        let now = self.manager.session(&self.tenant, &self.row.id).await?;
        // A chat's id comes back with its name, for a session that this caller was never let into.
        if now.row.key == self.row.key { Ok(now) } else { Err(Refusal::not_found("session")) }
    }

    pub fn describe(&self) -> Result<candor_protocol::Session, Refusal> {
        self.manager.describe(&self.row)
    }

    /// Every event after `cursor`, then each new one.
    pub fn watch(&self, cursor: EventId) -> Watch {
        Watch::new(&self.manager.services.journals, &self.row, cursor)
    }

    /// The store, whose calls wait in this tenant's share.
    pub(super) fn store(&self) -> Store {
        self.manager.store().on_behalf_of(&self.row.tenant)
    }

    pub(super) async fn open(&self) -> Result<Arc<LiveSession>, Refusal> {
        self.manager.open(&self.row).await
    }

    pub(super) async fn send<T: DeserializeOwned>(&self, command: Command) -> Result<T, Refusal> {
        let (manager, row) = (self.manager.clone(), self.row.clone());
        let reply = self.manager.detached(async move { manager.execute(row, command).await }).await?;
        read_reply(reply)
    }

    /// What hides the session's secrets.
    pub(super) fn mask(&self) -> Result<Mask, Refusal> {
        Ok(self.manager.services.vault_of(&self.row.tenant).open(&options::stored(&self.row)?)?.mask())
    }

    fn model(&self) -> Result<String, Refusal> {
        Ok(self.manager.settings().model_of(&options::stored(&self.row)?).to_owned())
    }

    pub async fn prompt(&self, request: PromptRequest, idempotency: Option<Idempotency>) -> Result<Accepted, Refusal> {
        let PromptRequest { prompt: text, images: uploads, if_busy, output_schema, budget, stream: _ } = request;
        if text.trim().is_empty() {
            return Err(Refusal::invalid("prompt", "expected some text"));
        }
        Refusal::bound("prompt", Some(&text), MAX_PROMPT_BYTES)?;
        if budget != Default::default() {
            self.manager.check_budget(&budget, &self.model()?)?;
        }
        if let Some(schema) = &output_schema {
            Schema::compile(schema).map_err(|fix| Refusal::invalid("output_schema", fix))?;
        }
        if if_busy == IfBusy::Steer && (output_schema.is_some() || budget != Default::default()) {
            return Err(Refusal::invalid(
                "if_busy",
                "a prompt that steers a turn cannot set its output_schema or budget",
            ));
        }
        let prompt = Prompt { text, output_schema, budget, idempotency, ..Prompt::default() };
        if !uploads.is_empty() {
            return self.prompt_with_images(prompt, uploads, if_busy).await;
        }
        self.admit(move |over_limit| Command::Prompt { prompt: Arc::new(prompt), if_busy, over_limit }).await
    }

    pub async fn resume(&self, request: ResumeRequest, idempotency: Option<Idempotency>) -> Result<Accepted, Refusal> {
        if let Some(budget) = &request.budget {
            self.manager.check_budget(budget, &self.model()?)?;
        }
        self.admit(move |over_limit| Command::Resume { budget: request.budget, idempotency, over_limit }).await
    }

    pub(super) async fn admit(
        &self,
        command: impl FnOnce(Option<Refusal>) -> Command + Send + 'static,
    ) -> Result<Accepted, Refusal> {
        let permit = ADMITTING.acquire(&self.row.id).await?;
        let (watch, handle) = (self.watch(self.row.head), self.clone());
        let admission = self.manager.detached(async move {
            let (Self { manager, tenant, row }, _permit) = (handle, permit);
            let (_arrival, over_limit) = match tenant.policy() {
                Some(policy) => {
                    let (arrival, ahead) = manager.arrivals.join(&row);
                    (Some(arrival), over_limit(manager.store(), &tenant, &policy.limits, row.key, ahead).await?)
                }
                None => (None, None),
            };
            manager.execute(row, command(over_limit)).await
        });
        let Admission { admitted, is_repeat } = read_reply(admission.await?)?;
        let missed_nothing = !is_repeat && !self.manager.store().has_peers();
        Ok(Accepted { turn_id: admitted.turn, events: watch.of_turn(admitted, missed_nothing) })
    }

    pub async fn cancel(&self, turn: Option<TurnId>) -> Result<Option<TurnId>, Refusal> {
        self.send(Command::Cancel(turn)).await
    }

    pub async fn approve(&self, request: ApproveRequest) -> Result<(), Refusal> {
        Refusal::bound("feedback", request.feedback.as_deref(), MAX_FEEDBACK_BYTES)?;
        Refusal::bound("request_id", Some(&request.request_id), MAX_LABEL_BYTES)?;
        self.send(Command::Approve(request)).await
    }

    pub async fn claim(&self, call: CallId) -> Result<(), Refusal> {
        self.send(Command::Claim(call)).await
    }

    pub async fn answer_call(&self, mut request: ToolResultRequest) -> Result<(), Refusal> {
        Refusal::bound("content", Some(&request.content), MAX_CLIENT_RESULT_BYTES)?;
        // Here, since the way to another node leads through the database.
        self.mask()?.apply(&mut request.content);
        self.send(Command::AnswerCall(request)).await
    }

    /// Starts a client's own command. A repeat with the same key gets the first result.
    pub async fn run_task_once(
        &self,
        request: TaskRequest,
        mut idempotency: Option<Idempotency>,
    ) -> Result<Task, Refusal> {
        Refusal::bound("command", Some(&request.command), MAX_COMMAND_BYTES)?;
        // The body can hold secrets, and the journal keeps its digest. A plain one would let a reader test guesses.
        if let (Some(sent), Some(vault)) = (&mut idempotency, self.manager.vault()) {
            sent.digest = vault.keyed_hash(&sent.digest);
        }
        self.send(Command::RunTask(request).once(idempotency)).await
    }

    pub async fn stop_task(&self, task: TaskId) -> Result<Task, Refusal> {
        self.send(Command::StopTask(task)).await
    }

    pub async fn delete(&self) -> Result<(), Refusal> {
        let (manager, row) = (self.manager.clone(), self.row.clone());
        self.manager.detached(async move { manager.delete_session(row).await }).await
    }
}

/// Gives a command's reply its type. The parser's message can quote payload, so only its category is logged.
fn read_reply<T: DeserializeOwned>(reply: serde_json::Value) -> Result<T, Refusal> {
    serde_json::from_value(reply).map_err(|error| {
        let expected = std::any::type_name::<T>();
        tracing::error!(expected, cause = ?error.classify(), "the reply to a command cannot be read");
        Refusal::internal()
    })
}
