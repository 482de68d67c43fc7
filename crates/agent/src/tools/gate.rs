//! The one way for a call to start. A block wins over everything, and the last step is the commit of the
//! `Started` record, which clients see as the event `ToolStarted`.
//!
//! The gate never waits for a person. It journals the question and returns, and an approved call comes through it again.

use std::sync::Arc;

use candor_protocol::{Approval, CallId, ToolCall, ToolKind, stored::FileEdit};
use candor_session::{
    record::{Author, CallResult, Grant, Idempotency, Record},
    state::{Gate, OpenCall, lists_tool},
};
use candor_tools::{Definition, Source};
use serde_json::Value;

use super::{
    Tool, ToolError, builtin,
    client::ClientCall,
    edit::{self, PlannedEdit},
    hooks::{self, Screening},
    mcp::McpCall,
    permission::{Need, Permission},
};
use crate::{Refusal, blocking, halt::Halted, live::LiveSession, run::Run};

const SHORT_ARGUMENT_BYTES: usize = 1024;

/// Proof that a call's `ToolStarted` is durable. Only this module can make one.
pub(super) struct StartProof {
    call: CallId,
    edit: Option<Box<PlannedEdit>>,
    is_resumed: bool,
    hidden: Vec<String>,
}

impl StartProof {
    pub fn call(&self) -> CallId {
        self.call
    }

    /// Whether an earlier server started the call, which may therefore have had its effect.
    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    /// Globs for the paths that the session's rules keep from a read or a search.
    pub fn into_hidden(self) -> Vec<String> {
        self.hidden
    }

    /// The plan that was journalled, if the tool [edits files](Tool::edit).
    pub fn into_edit(self) -> Option<PlannedEdit> {
        self.edit.map(|edit| *edit)
    }
}

pub(super) enum GateDecision {
    Started(Box<dyn Tool>, StartProof),
    AwaitsApproval,
    /// With what to tell the model.
    Denied(String),
}

pub(super) async fn admit(run: &Run, id: CallId) -> Result<GateDecision, ToolError> {
    let (name, text, open) = look_up(run, id)?;
    let toolbox = &run.turn.toolbox;
    let definition = toolbox.find(&name).ok_or_else(|| ToolError::mistake(toolbox.no_such_tool()))?;
    if lists_tool(&run.turn.options.blocked_tools, &name) {
        return Ok(GateDecision::Denied(format!("Not run: {name} is blocked in this session.")));
    }
    if open.cut {
        return Err(ToolError::mistake(
            "Not run: the output limit cut this call off. Send it again, in smaller pieces.",
        ));
    }
    let arguments = check_arguments(definition, text).await.map_err(ToolError::Mistake)?;
    let tool = tool_for(run, definition, &arguments)?;
    if let Gate::Started(_) = open.gate {
        // After a restart: a call that is without its child or its question, or one that a runner keeps the record of.
        return Ok(GateDecision::Started(
            tool,
            StartProof { call: id, edit: None, is_resumed: true, hidden: Vec::new() },
        ));
    }
    run.halt.unless_tripped(tool.prepare(run)).await??;

    // A check comes approved by whoever set it, so it is never new. An operator's hook may still deny it.
    let is_check = run.session.journal.read(|state| state.calls.is_check(id));
    let (is_new, mut hook_asks) = (open.gate == Gate::New, None);
    // A second round comes only if the session was patched while the call was being prepared.
    loop {
        let permission = match is_check {
            true => Permission::of_check(run),
            false => Permission::of(run, definition, &*tool).await?,
        };
        if let Need::Denied(text) = permission.need {
            return Ok(GateDecision::Denied(text));
        }
        if (is_new || is_check) && hook_asks.is_none() {
            match hooks::before_call(run, id, &name, &arguments, &*tool).await? {
                Screening::Deny(text) => return Ok(GateDecision::Denied(text)),
                screening => hook_asks = Some(matches!(screening, Screening::Ask)),
            }
        }
        // What a rule or a hook asks about is asked each time, so no grant covers it and none comes of it.
        let always_asks = hook_asks == Some(true) || permission.need == Need::Approval;
        if is_new && (always_asks || permission.need == Need::ApprovalOrGrant) {
            let grant = tool.grant(run, &name).filter(|_| !always_asks);
            if !grant.as_ref().is_some_and(|grant| run.session.journal.read(|state| state.approvals.covers(grant))) {
                ask(run, &*tool, ToolCall { call_id: id, tool_name: name, arguments }, grant).await?;
                return Ok(GateDecision::AwaitsApproval);
            }
        }
        if let Some(started) = start(run, id, definition, &*tool, open.edit.as_deref(), permission).await? {
            return Ok(GateDecision::Started(tool, started));
        }
    }
}

/// Long arguments, and a client's or an MCP server's schema, can be slow to check. The rest take less than a change of thread.
async fn check_arguments(definition: &Arc<Definition>, text: String) -> Result<Value, String> {
    if definition.source == Source::Server && text.len() <= SHORT_ARGUMENT_BYTES {
        return definition.check(&text);
    }
    let definition = definition.clone();
    blocking(move || definition.check(&text)).await
}

/// The call's tool name, its arguments as the model wrote them, and how far it has come.
fn look_up(run: &Run, id: CallId) -> Result<(String, String, OpenCall), Halted> {
    run.halt.check()?;
    run.session.journal.read(|state| {
        if let Some((arguments, open)) = state.check_arguments(id).zip(state.calls.get_open(id)) {
            return Ok((candor_session::record::CHECK_TOOL.to_owned(), arguments.to_owned(), open.clone()));
        }
        let call = state.agent(run.by.agent).conversation.latest_calls().iter().find(|call| call.id == id);
        let (call, open) = call.zip(state.calls.get_open(id)).ok_or(Halted)?;
        Ok((call.name.clone(), call.arguments.clone(), open.clone()))
    })
}

fn tool_for(run: &Run, definition: &Definition, arguments: &Value) -> Result<Box<dyn Tool>, ToolError> {
    match &definition.source {
        Source::Server | Source::Builtin(_) => builtin::parse(&definition.name, arguments),
        Source::Client => Ok(Box::new(ClientCall)),
        Source::Mcp { server, tool } => {
            let connection = run.session.mcp(server).ok_or_else(|| ToolError::mistake("Its MCP server is gone."))?;
            Ok(Box::new(McpCall { connection, tool: tool.clone(), arguments: arguments.clone() }))
        }
    }
}

async fn ask(run: &Run, tool: &dyn Tool, tool_call: ToolCall, grant: Option<Grant>) -> Result<(), ToolError> {
    let (preview, edit) = match tool.edit() {
        Some(edit) => Some(edit::preview(run, edit).await?),
        None => None,
    }
    .unzip();
    let (request_id, timeout_seconds) = (uuid::Uuid::new_v4().to_string(), run.turn.options.approval_timeout_seconds);
    let covers = Some(grant.as_ref().map(Grant::coverage).unwrap_or_default());
    let approval = Box::new(Approval { request_id, tool_call, timeout_seconds, preview, covers });
    run.session.journal.write(|journal| {
        run.halt.check()?;
        journal.append(run.by, Record::ApprovalAsked { approval, grant, edit });
        Ok(())
    })
}

/// `approved` is the change that a person was shown, if the call edits files and had to ask. The call does not start
/// if a patch has overtaken its `permission`.
async fn start(
    run: &Run,
    call: CallId,
    definition: &Definition,
    tool: &dyn Tool,
    approved: Option<&[FileEdit]>,
    permission: Permission,
) -> Result<Option<StartProof>, ToolError> {
    let (name, kind) = (definition.name.clone(), definition.kind);
    let before = match kind != ToolKind::Read && !run.session.journal.read(|state| state.turns.has_touched_files()) {
        true => run.halt.unless_tripped(run.turn.before.get_or_init(|| run.session.workspace.try_snapshot())).await?,
        false => &None,
    };
    run.session.workspace.check_reachable()?;
    let planned = match tool.edit() {
        Some(edit) => Some(Box::new(run.halt.unless_tripped(PlannedEdit::new(run, edit, approved)).await??)),
        None => None,
    };
    let edit = planned.as_ref().and_then(|planned| planned.change());
    permission.check_reach(edit.as_deref().unwrap_or_default())?;
    let started = run.commit(|journal| {
        let before = before.clone().filter(|_| !journal.turns.has_touched_files());
        run.halt.check()?;
        if !permission.holds_under(journal.options()) {
            return Ok(false);
        }
        journal.append(run.by, Record::Started { call, name, kind, before, edit });
        // In the same commit, since a restart would take a write that has no plan in the journal to be unknown.
        if let Some(mistake) = planned.as_ref().and_then(|planned| planned.mistake()) {
            journal.fail_if_listed(call);
            journal.settle(call, CallResult::failed(mistake));
        }
        Ok::<_, Halted>(true)
    });
    if !started.await?? {
        return Ok(None);
    }
    // A node that froze since the commit may have been taken over.
    if !run.session.services.node.has_lease() {
        run.session.abandon_for_lost_lease();
        return Err(ToolError::Halted);
    }
    Ok(Some(StartProof { call, edit: planned, is_resumed: false, hidden: permission.hidden }))
}

/// Journals a command that a client runs itself. It needs no approval, since the client is who would give it.
pub(super) async fn admit_from_client(
    session: &Arc<LiveSession>,
    arguments: String,
    idempotency: Option<Box<Idempotency>>,
) -> Result<StartProof, Refusal> {
    let (name, kind) = ("bash_run".to_owned(), ToolKind::Exec);
    if session.journal.read(|journal| lists_tool(&journal.options().blocked_tools, &name)) {
        return Err(Refusal::forbidden("command", "this session lists bash_run in blocked_tools"));
    }
    let before =
        if session.journal.read(|state| state.touched_files) { None } else { session.workspace.try_snapshot().await };
    let started = session.journal.commit(|journal| {
        journal.check_open()?;
        journal.check_unused(idempotency.as_deref())?;
        if journal.calls.running().count() >= session.services.settings.commands.max_tasks {
            return Err(Refusal::over_limit("commands.max_tasks", 5));
        }
        let (call, (native_id, cut, in_order)) = (CallId(journal.next_id()), Default::default());
        journal.append(Author::SESSION, Record::CallOpened { name: name.clone(), kind: Some(kind), idempotency });
        journal.append(
            Author::SESSION,
            Record::CallMade { call, name: name.clone(), arguments, native_id, cut, in_order },
        );
        journal.append(Author::SESSION, Record::Started { call, name, kind, before, edit: None });
        Ok(StartProof { call, edit: None, is_resumed: false, hidden: Vec::new() })
    });
    started.await?
}
