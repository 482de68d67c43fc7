//! `task_stop`: kills a background task, with all of its processes, or stops a subagent.

use super::prelude::*;
use crate::tools::{children, tasks};

pub const ABOUT: About = About {
    name: "task_stop",
    kind: ToolKind::Exec,
    description: "Stop a background task or subagent, and kill its processes.",
    example: r#"{"task_id": "<from bash_run>"}"#,
};

#[derive(Deserialize, ToSchema)]
pub struct TaskStop {
    task_id: String,
}

#[async_trait]
impl Tool for TaskStop {
    async fn run(&self, run: &Run, _started: StartProof) -> ToolOutcome {
        if let Some(child) = children::named_by_model(run, &self.task_id) {
            children::stop(run, child).await?;
            return Ok(Some(children::report(run, child)));
        }
        let id = tasks::named_by_model(run, &self.task_id);
        tasks::stop(&run.session, id).await?;
        Ok(Some(tasks::report(run, tasks::inspect_task(&run.session, id).await)))
    }
}
