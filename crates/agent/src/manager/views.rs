//! What a session's routes read. A view waits for the commit of what it saw, so it never shows what a crash could undo.

use std::{collections::HashSet, fmt::Display, time::Duration};

use candor_protocol::{
    AgentId, CallId, EffectsState, Event, EventBody, EventId, GitOrigin, LogSlice, Outcome, OutputStream,
    PendingApproval, Retry, Session, Task, TaskId, TaskStatus, Turn, TurnId, TurnStatus,
};
use candor_session::{
    State,
    record::{Entry, Record, Verdict},
    state,
};
use candor_store::SessionRow;
use serde::Serialize;

use super::{
    SessionHandle, SessionManager,
    command::Command,
    options,
    page::{Page, json_size, parse_cursor},
};
use crate::{Refusal, journal, live::Images};

impl SessionManager {
    pub(super) fn describe(&self, row: &SessionRow) -> Result<Session, Refusal> {
        let options = options::stored(row)?;
        let (secrets, has_token) =
            options.sealed_secrets.as_ref().map(|it| (it.names.clone(), it.has_git_token)).unwrap_or_default();
        let mcp_servers = options.all_mcp_servers().into_iter().map(|server| server.name).collect();
        Ok(Session {
            id: row.id.clone(),
            session_id: row.id.clone(),
            workspace: row.on_runner().map_or(&*row.workspace, |(_, path)| path).to_owned(),
            managed: row.managed,
            created_at: row.created_at,
            last_activity: row.last_activity,
            turn_in_progress: row.status.turn_in_progress,
            pending_approval: row.status.pending_approval,
            last_event_id: row.head,
            model: self.settings().model_of(&options).to_owned(),
            fallback_models: self.settings().fallback_models_of(&options).to_vec(),
            on_restart: self.settings().on_restart_of(&options),
            title: options.title,
            metadata: options.metadata.into(),
            approval_policy: options.approval_policy,
            rules: options.rules,
            read_only: options.read_only,
            approval_timeout_seconds: options.approval_timeout_seconds,
            max_steps: options.max_steps,
            wake_on_task_end: options.wake_on_task_end,
            blocked_tools: options.blocked_tools,
            fatal_tools: options.fatal_tools,
            client_tools: options.client_tools.into_iter().map(|tool| tool.name).collect(),
            mcp_servers,
            mcp_details: options.mcp_details.into_iter().map(Into::into).collect(),
            checks: options.checks,
            ask_user: options.ask_user,
            web_fetch: options.web_fetch,
            pending_questions: None,
            budget: options.budget,
            runner: options.runner,
            git: options.git.map(|git| GitOrigin {
                url: git.url,
                reference: git.reference,
                depth: git.depth,
                has_token,
            }),
            env: options.env,
            secrets,
        })
    }
}

impl SessionHandle {
    pub(super) async fn view<T>(&self, view: impl FnOnce(&State) -> Result<T, Refusal>) -> Result<T, Refusal> {
        self.open().await?.journal.commit(|journal| view(journal)).await?
    }

    /// The same session after an event that `is_wanted`, or after `wait` if none comes.
    async fn after_event(&self, wait: Duration, is_wanted: impl Fn(&Event) -> bool) -> Result<Self, Refusal> {
        let mut watch = self.watch(self.row.head);
        let found = async { while watch.next().await.is_some_and(|events| !events.iter().any(&is_wanted)) {} };
        let _ = tokio::time::timeout(wait, found).await;
        self.refreshed().await
    }

    /// The same session once turn `id` has ended, or `wait` has passed.
    pub async fn when_ended(&self, id: TurnId, wait: Duration) -> Result<Self, Refusal> {
        let turn = self
            .view(|state| state.turns.all.get(&id).map(|turn| turn.ended).ok_or_else(|| Refusal::not_found("turn")));
        if turn.await?.is_some() || wait.is_zero() {
            return Ok(self.clone());
        }
        self.after_event(wait, |event| event.turn_id == Some(id) && event.is_ending()).await
    }

    /// The same session once the turns that are in progress now have ended, or `wait` has passed.
    pub async fn when_idle(&self, wait: Duration) -> Result<Self, Refusal> {
        let last_open =
            self.view(|state| Ok(state.turns.queue.back().map(|waiting| waiting.id).or(state.turns.running_id())));
        match last_open.await? {
            Some(id) => self.when_ended(id, wait).await,
            None => Ok(self.clone()),
        }
    }

    /// A turn, once it has ended or `wait` has passed.
    pub async fn turn(&self, id: TurnId, wait: Duration) -> Result<Turn, Refusal> {
        self.when_ended(id, wait).await?.read_turn(id).await
    }

    /// Oldest first. With a `wait`, once no turn is in progress or that time has passed.
    pub async fn turns(&self, cursor: Option<&str>, limit: usize, wait: Duration) -> Result<Page<Turn>, Refusal> {
        let TurnId(after) = parse_cursor(cursor)?;
        let session = self.when_idle(wait).await?;
        let ids = session.view(|state| {
            Ok(state.turns.all.range(TurnId(after.saturating_add(1))..).map(|(id, _)| *id).take(limit + 1).collect())
        });
        self.fill_page(ids.await?, limit, |id| session.read_turn(id)).await
    }

    /// Reads what `ids` name, up to `limit` of them, and stops at the one that takes the page past `memory.page_bytes`.
    async fn fill_page<Id: Copy + Display, T: Serialize, Read: Future<Output = Result<T, Refusal>>>(
        &self,
        ids: Vec<Id>,
        limit: usize,
        read: impl Fn(Id) -> Read,
    ) -> Result<Page<T>, Refusal> {
        let (mut items, mut bytes, mut last) = (Vec::new(), 0, None::<Id>);
        for id in ids {
            if items.len() >= limit || bytes >= self.manager.settings().memory.page_bytes {
                return Ok(Page { items, next_cursor: last.map(|id| id.to_string()) });
            }
            let item = read(id).await?;
            (bytes, last) = (bytes + json_size(&item), Some(id));
            items.push(item);
        }
        Ok(Page { items, next_cursor: None })
    }

    /// Every turn, oldest first, and whether it is in the conversation: it has begun, and no restore has removed it.
    pub async fn turn_ids(&self) -> Result<Vec<(TurnId, bool)>, Refusal> {
        self.view(|state| {
            let history: HashSet<_> = state.turns.history.iter().collect();
            Ok(state.turns.all.keys().map(|id| (*id, history.contains(id))).collect())
        })
        .await
    }

    /// Whether a prompt has come with this idempotency key.
    pub async fn knows_key(&self, key: &str) -> Result<bool, Refusal> {
        self.view(|state| Ok(state.turns.by_key(key).is_some())).await
    }

    async fn read_turn(&self, id: TurnId) -> Result<Turn, Refusal> {
        let session = self.open().await?;
        let found = session.journal.commit(|journal| {
            let state = &*journal;
            let turn = state.turns.all.get(&id).ok_or_else(|| Refusal::not_found("turn"))?;
            // Only the node that runs a turn knows that none of its processes is alive.
            let still_running =
                journal.may_have_started_processes() && (!journal.held || session.workspace.may_have_processes(true));
            let (usage, cost, effects) = (turn.spent.usage, turn.spent.cost, state.turn_effects(id, still_running));
            Ok::<_, Refusal>((Turn { usage, cost, effects, ..Turn::queued(id) }, turn.ended.unwrap_or(state.head)))
        });
        let (mut turn, through) = found.await??;
        let mut reply = LatestReply::default();
        journal::scan(&self.store(), self.row.key, id.0 - 1, through, |entry| {
            if entry.by.turn == Some(id) && entry.by.agent == AgentId::ROOT {
                fill_in(&mut turn, &mut reply, entry);
            }
        })
        .await?;
        turn.final_text = turn.text.get(reply.start..).unwrap_or_default().to_owned();
        if turn.failure.is_some() && session.journal.read(|state| state.is_resumed_unvouched(id)) {
            for effects in
                [&mut turn.effects].into_iter().chain(turn.failure.as_mut().map(|failure| &mut failure.effects))
            {
                (effects.state, effects.retry) = (EffectsState::Unknown, Retry::Unsafe);
            }
        }
        Ok(turn)
    }

    pub async fn approvals(&self, cursor: Option<&str>, limit: usize) -> Result<Page<PendingApproval>, Refusal> {
        let (after, call) =
            (parse_cursor::<CallId>(cursor)?, |pending: &PendingApproval| pending.approval.tool_call.call_id);
        let mut pending: Vec<_> = self
            .view(|state| Ok(state.approvals.pending().filter(|each| call(each) > after).cloned().collect()))
            .await?;
        pending.sort_by_key(call);
        Ok(Page::of(pending, limit, call))
    }

    /// The commands that were left to run in the background, oldest first.
    pub async fn tasks(&self, cursor: Option<&str>, limit: usize) -> Result<Page<Task>, Refusal> {
        let TaskId(after) = parse_cursor(cursor)?;
        let ids = self.view(|state| {
            let calls = state.calls.range(CallId(after.saturating_add(1))..).filter(|(_, call)| call.in_background);
            Ok(calls.map(|(id, _)| TaskId(id.0)).take(limit + 1).collect())
        });
        self.fill_page(ids.await?, limit, |id| self.task(id, Duration::ZERO)).await
    }

    /// Any command, once it has ended or `wait` has passed.
    pub async fn task(&self, id: TaskId, wait: Duration) -> Result<Task, Refusal> {
        let task: Task = self.send(Command::InspectTask(id)).await?;
        if task.status != TaskStatus::Running || wait.is_zero() {
            return Ok(task);
        }
        let ends_it = |event: &Event| match &event.body {
            EventBody::TaskEnded { call_id, .. } => call_id.0 == id.0,
            EventBody::ToolResultDelta { call_id, result, .. } => {
                call_id.0 == id.0 && result.outcome != Outcome::Running
            }
            _ => false,
        };
        self.after_event(wait, ends_it).await?.send(Command::InspectTask(id)).await
    }

    pub async fn task_log(
        &self,
        id: TaskId,
        stream: OutputStream,
        offset: u64,
        limit: usize,
    ) -> Result<LogSlice, Refusal> {
        let session = self.open().await?;
        if !session.journal.read(|state| state.calls.get(CallId(id.0)).is_some_and(state::Call::is_command)) {
            return Err(Refusal::not_found("task"));
        }
        session.workspace.task_log(id, stream, offset, limit).await.map_err(Refusal::from)
    }

    pub async fn blob(&self, id: &str) -> Result<Vec<u8>, Refusal> {
        let images = Images::new(&self.manager.services, &self.row.id, &self.row.tenant);
        images
            .blobs
            .get(id)
            .await
            .map_err(|error| if error.is_loss() { Refusal::not_found("blob") } else { error.into() })
    }

    /// The id of the event that the turn in progress began with, if there is one.
    pub async fn running_turn(&self) -> Result<Option<(TurnId, EventId)>, Refusal> {
        self.view(|state| Ok(state.turns.running_id().and_then(|id| Some((id, state.turns.all.get(&id)?.began?.0)))))
            .await
    }
}

/// The latest attempt at a reply.
#[derive(Default)]
struct LatestReply {
    /// Where in the turn's text it starts.
    start: usize,
    last_text: EventId,
}

fn fill_in(turn: &mut Turn, reply: &mut LatestReply, entry: Entry) {
    if entry.id == turn.turn_id.0 {
        turn.created_at = entry.at;
    }
    match entry.record {
        Record::Queued { prompt, .. } => turn.prompt.clone_from(&prompt.text),
        Record::Began(prompt) => {
            (turn.status, turn.prompt, turn.resumed_from) =
                (TurnStatus::Running, prompt.text.clone(), prompt.resumed_from);
            turn.woken_by = prompt.woken_by;
        }
        Record::Asked { .. } => reply.start = turn.text.len(),
        Record::Text(text) => {
            turn.text.push_str(&text);
            reply.last_text = entry.id;
        }
        // The retry of a summary discards nothing, and the reply before it stands.
        Record::Retrying { discard_after, .. } if discard_after < reply.last_text => turn.text.truncate(reply.start),
        Record::Ended(ended) => {
            let verdict = ended.verdict;
            turn.status = match verdict {
                Verdict::Completed { .. } => TurnStatus::Completed,
                Verdict::Blocked { .. } => TurnStatus::Blocked,
                Verdict::Failed(_) => TurnStatus::Failed,
            };
            (turn.reason, turn.output) = (verdict.reason(), verdict.output().cloned());
            (turn.effects, turn.failure) =
                (verdict.effects().clone(), verdict.failure().map(|failure| failure.abridged()));
            turn.ended_at = Some(entry.at);
        }
        _ => {}
    }
}
