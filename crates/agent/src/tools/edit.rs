//! What the tools that edit files share: a preview for approval, a plan for the journal, and then the write.

use candor_files::{Edit, Mistake};
use candor_protocol::stored::{FileEdit, OneOrMany};
use candor_workspace::EditPlan;
use tokio::sync::OwnedMutexGuard;

use super::{StartProof, ToolError, ToolOutcome, files};
use crate::run::Run;

const SAME_REPLY: &str = "A read in the same reply as a write does not count, since you get its result only now. If \
    you made one, take it into account and send the write again.";

/// An edit that is worked out, and about to start.
pub(super) struct PlannedEdit {
    edit: Edit,
    /// A plan that failed still starts, and fails at once.
    plan: Result<EditPlan, Mistake>,
    /// Held from the plan to the write, so that agents who edit one file do not void each other's plans.
    _editing: OwnedMutexGuard<()>,
}

impl PlannedEdit {
    /// If a person `approved` a change, the plan must come to that very change.
    pub async fn new(run: &Run, edit: Edit, approved: Option<&[FileEdit]>) -> Result<Self, ToolError> {
        let _editing = run.session.editing.clone().lock_owned().await;
        let planned = Self { plan: plan(run, edit.clone()).await?, edit, _editing };
        if approved.is_some() && planned.change().as_deref() != approved {
            return Err(ToolError::mistake(
                "Not run: a file changed after the preview that was approved. Read it again.",
            ));
        }
        Ok(planned)
    }

    pub fn mistake(&self) -> Option<&str> {
        self.plan.as_ref().err().map(|Mistake(text)| text.as_str())
    }

    /// Every file that the call would write or remove, by the path that is really reached. Nothing else is touched.
    pub fn change(&self) -> Option<OneOrMany<FileEdit>> {
        self.plan.as_ref().ok().map(|plan| plan.change.clone())
    }
}

/// The edit as a unified diff, and the change that the diff stands for.
pub(super) async fn preview(run: &Run, edit: Edit) -> Result<(String, OneOrMany<FileEdit>), ToolError> {
    let plan = run.halt.unless_tripped(plan(run, edit)).await???;
    Ok((plan.preview, plan.change))
}

/// An edit is never cut off: it is quick, and waiting for it is what lets the result say how it came out.
pub(super) async fn apply(run: &Run, started: StartProof) -> ToolOutcome {
    let planned = started.into_edit().expect("the gate plans each edit before it starts");
    let output = run.session.workspace.apply_edit(planned.edit, planned.plan?, run.session.mask()?).await??;
    files::result_with_rules(run, output).await
}

async fn plan(run: &Run, edit: Edit) -> Result<Result<EditPlan, Mistake>, ToolError> {
    let (known, has_unread) = run.session.journal.read(|state| {
        let agent = state.agent(run.by.agent);
        let known = Vec::from_iter(agent.files_known().cloned());
        let has_unread = known.len() < agent.files_seen.len();
        (known, has_unread)
    });
    let may_need_read = has_unread && matches!(edit, Edit::Write(_));
    let plan = run.session.workspace.plan_edit(edit, known, run.session.mask()?).await?;
    Ok(plan.map_err(|Mistake(text)| Mistake(if may_need_read { format!("{text} {SAME_REPLY}") } else { text })))
}
