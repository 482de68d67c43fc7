//! What a tenant can ask of one of its sessions.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use candor_files::{FileError, MAX_IMAGE_SIDE, Picture, Workspace};
use candor_protocol::{
    ApproveRequest, CallId, Checkpoint, CheckpointId, CheckpointRequest, EventId, IfBusy, ImageUpload, LeftOut,
    PromptRequest, ResumeRequest, SessionPatch, Task, TaskId, TaskRequest, ToolResultRequest, TurnId,
};
use candor_snapshots::archive::{ArchiveError, Imported, Staged};
use candor_store::SessionRow;
use candor_tools::Schema;
use serde::de::DeserializeOwned;

use super::{
    SessionManager, Undone,
    admission::{Admission, busy, over_limit},
    command::Command,
    options::{self, MAX_LABEL_BYTES},
};
use crate::{
    Refusal, Tenant, blocking,
    journal::{Idempotency, Prompt, Watch},
    session::{Images, Session},
};

const MAX_PROMPT_BYTES: usize = 4 << 20;
const MAX_PROMPT_IMAGES: usize = 100;
const MAX_FEEDBACK_BYTES: usize = 16 * 1024;
const MAX_CLIENT_RESULT_BYTES: usize = 1 << 20;
const MAX_COMMAND_BYTES: usize = 100_000;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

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
        self.manager.session(&self.tenant, &self.row.id).await
    }

    pub fn describe(&self) -> Result<candor_protocol::Session, Refusal> {
        self.manager.describe(&self.row)
    }

    /// Every event after `cursor`, then each new one.
    pub fn watch(&self, cursor: EventId) -> Watch {
        Watch::new(&self.manager.services, &self.row, cursor)
    }

    pub(super) async fn open(&self) -> Result<Arc<Session>, Refusal> {
        self.manager.open(&self.row).await
    }

    pub(super) async fn send<T: DeserializeOwned>(&self, command: Command) -> Result<T, Refusal> {
        let (manager, row) = (self.manager.clone(), self.row.clone());
        let reply = self.manager.detached(async move { manager.execute(row, command).await }).await?;
        serde_json::from_value(reply).map_err(|_| Refusal::internal())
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
        // Admission would say the same, but only after the images had been stored.
        if !uploads.is_empty() && if_busy == IfBusy::Reject && idempotency.is_none() && self.row.status.turn_in_progress
        {
            return Err(busy());
        }
        let (store, mut images) = (Images::new(&self.manager.services.session_dir(&self.row.id)), Vec::new());
        for picture in decode_images(uploads).await? {
            images.push(store.keep(picture).await.map_err(Refusal::disk)?);
        }
        let prompt = Arc::new(Prompt { text, images, resumed_from: None, output_schema, budget, idempotency });
        self.admit(move |over_limit| Command::Prompt { prompt, if_busy, over_limit }).await
    }

    pub async fn resume(&self, request: ResumeRequest, idempotency: Option<Idempotency>) -> Result<Accepted, Refusal> {
        if let Some(budget) = &request.budget {
            self.manager.check_budget(budget, &self.model()?)?;
        }
        self.admit(move |over_limit| Command::Resume { budget: request.budget, idempotency, over_limit }).await
    }

    async fn admit(
        &self,
        command: impl FnOnce(Option<Refusal>) -> Command + Send + 'static,
    ) -> Result<Accepted, Refusal> {
        let (watch, handle) = (self.watch(self.row.head), self.clone());
        let admission = self.manager.detached(async move {
            let Self { manager, tenant, row } = handle;
            let (_arrival, over_limit) = match tenant.policy() {
                Some(policy) => {
                    let (arrival, ahead) = manager.arrivals.join(&row);
                    (Some(arrival), over_limit(manager.store(), &tenant, &policy.limits, row.key, ahead).await?)
                }
                None => (None, None),
            };
            manager.execute(row, command(over_limit)).await
        });
        let Admission { admitted, is_repeat } =
            serde_json::from_value(admission.await?).map_err(|_| Refusal::internal())?;
        let missed_nothing = !is_repeat && !self.manager.store().is_shared();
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

    pub async fn answer_call(&self, request: ToolResultRequest) -> Result<(), Refusal> {
        Refusal::bound("content", Some(&request.content), MAX_CLIENT_RESULT_BYTES)?;
        self.send(Command::AnswerCall(request)).await
    }

    pub async fn update(&self, patch: SessionPatch) -> Result<(), Refusal> {
        let options = options::stored(&self.row)?;
        Refusal::bound("title", patch.title.as_deref(), MAX_LABEL_BYTES)?;
        if let Some(model) = &patch.model {
            self.manager.check_model(&self.tenant, model)?;
        }
        let model = patch.model.as_deref().unwrap_or(self.manager.settings().model_of(&options));
        self.manager.check_budget(&patch.budget.unwrap_or(options.budget), model)?;
        self.send(Command::Update(patch)).await
    }

    pub async fn compact(&self) -> Result<LeftOut, Refusal> {
        if self.tenant.is_out_of_tokens(self.manager.store()).await? {
            return Err(Refusal::over_limit("tokens_per_day", 3600));
        }
        self.send(Command::Compact).await
    }

    pub async fn checkpoint(&self, request: CheckpointRequest) -> Result<Checkpoint, Refusal> {
        Refusal::bound("label", request.label.as_deref(), MAX_LABEL_BYTES)?;
        let id: CheckpointId = self.send(Command::Checkpoint(request)).await?;
        self.refreshed().await?.checkpoints_from(id, 1).await?.pop().ok_or_else(Refusal::internal)
    }

    pub async fn restore(&self, checkpoint: CheckpointId, files: bool) -> Result<Undone, Refusal> {
        self.send(Command::Restore { checkpoint, files }).await
    }

    pub async fn revert(&self, turn: TurnId) -> Result<Undone, Refusal> {
        self.send(Command::Revert(turn)).await
    }

    pub async fn run_task(&self, request: TaskRequest) -> Result<Task, Refusal> {
        Refusal::bound("command", Some(&serde_json::json!(request).to_string()), MAX_COMMAND_BYTES)?;
        self.send(Command::RunTask(request)).await
    }

    pub async fn stop_task(&self, task: TaskId) -> Result<Task, Refusal> {
        self.send(Command::StopTask(task)).await
    }

    pub async fn delete(&self) -> Result<(), Refusal> {
        self.send(Command::Delete).await
    }

    /// Works on the files off the async threads, confined to the workspace.
    pub async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let row = self.row.clone();
        let gone = |_| Refusal::conflict("workspace_gone", "The session's workspace is gone. Put it back.");
        blocking(move || Workspace::open(&row.root()).map(|workspace| work(&workspace))).await.map_err(gone)
    }

    /// Changes a file for a client. If a turn runs, the journal notes that this change is not the turn's.
    pub async fn change_file<T: Send + 'static>(
        &self,
        path: String,
        change: impl FnOnce(&Workspace, &str) -> Result<T, FileError> + Send + 'static,
    ) -> Result<Result<T, FileError>, Refusal> {
        let root = PathBuf::from(&self.row.workspace);
        let (changed, name) = self.with_files(move |files| (change(files, &path), name_within(&root, &path))).await?;
        // The change is made by now, so a failure to note it must not read as a refusal.
        if let (Ok(_), Some(name), Ok(now)) = (&changed, name, self.refreshed().await)
            && now.row.status.turn_in_progress
        {
            let _ = now.send::<()>(Command::FileSaved(name)).await;
        }
        Ok(changed)
    }

    /// Receives a tar, and keeps nobody waiting meanwhile. `tar` may block.
    pub async fn stage(&self, tar: impl Read + Send + 'static) -> Result<Result<Staged, ArchiveError>, Refusal> {
        self.with_files(|_| ()).await?;
        self.open().await?.ledger().check_idle()?;
        let staging = self.manager.services.session_dir(&self.row.id).join("staging");
        let limit = self.manager.settings().snapshots.max_archive_bytes;
        Ok(blocking(move || Staged::read(tar, &staging, limit)).await)
    }

    /// Unpacks a tar into the workspace, between turns.
    pub async fn import(&self, tar: Staged) -> Result<Result<Imported, ArchiveError>, Refusal> {
        let handle = self.refreshed().await?;
        let session = handle.open().await?;
        let import = async move {
            let _exclusive = session.exclusive.lock().await;
            session.ledger().check_idle()?;
            let (workspace, runtime) = (session.workspace.clone(), tokio::runtime::Handle::current());
            // A turn on another node commits its start, then waits for the lock that is held here.
            let unpack = move || match runtime.block_on(handle.refreshed())?.row.status.turn_in_progress {
                true => Err(busy()),
                false => Ok(tar.unpack(&workspace)),
            };
            session.snapshots.with(|_| Ok(unpack())).await?
        };
        self.manager.detached(import).await
    }
}

/// The name that a snapshot knows a path by. The file itself may be gone.
fn name_within(root: &Path, path: &str) -> Option<String> {
    let path = root.join(path);
    let resolved =
        path.canonicalize().ok().or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)));
    Some(resolved?.strip_prefix(root.canonicalize().ok()?).ok()?.to_string_lossy().into_owned())
}

/// All are decoded before any is kept, so that a refused prompt leaves nothing behind.
async fn decode_images(uploads: Vec<ImageUpload>) -> Result<Vec<Picture>, Refusal> {
    if uploads.len() > MAX_PROMPT_IMAGES {
        return Err(Refusal::too_large("images", MAX_PROMPT_IMAGES, "images"));
    }
    let mut pictures = Vec::new();
    for (place, mut upload) in uploads.into_iter().enumerate() {
        let field = format!("images[{place}].data");
        // As `base64` wraps it, and as a browser's FileReader prefixes it.
        upload.data.retain(|character| !character.is_ascii_whitespace());
        let data = upload.data.split_once(";base64,").map_or(upload.data.as_str(), |(_, data)| data);
        let bytes = BASE64.decode(data).map_err(|_| Refusal::invalid(&field, "expected base64"))?;
        pictures.push(Images::decode(bytes, MAX_IMAGE_SIDE).await.map_err(|cause| Refusal::invalid(&field, cause))?);
    }
    Ok(pictures)
}
