//! `task_output`: how a task or a subagent stands, at once or when it has ended, or a part of a task's output.

use std::time::Duration;

use candor_protocol::task_text::describe_slice;
use tokio::time::timeout;

use super::prelude::*;
use crate::tools::{children, tasks};

pub const ABOUT: About = About {
    name: "task_output",
    kind: ToolKind::Read,
    description: "Get the status and output of a task or a background subagent.",
    example: r#"{"task_id": "<from bash_run>", "wait_seconds": 30}"#,
};

const MAX_WAIT: Duration = Duration::from_secs(3600);
/// As much as a command's result shows.
const SLICE_BYTES: usize = 16 << 10;

#[derive(Deserialize, ToSchema)]
pub struct TaskOutput {
    task_id: String,
    /// Wait up to this long for it to end
    #[serde(default)]
    wait_seconds: u64,
    /// Read the output from this byte
    offset: Option<u64>,
}

#[async_trait]
impl Tool for TaskOutput {
    async fn run(&self, run: &Run, _started: StartProof) -> ToolOutcome {
        let wait = Duration::from_secs(self.wait_seconds).min(MAX_WAIT);
        if let Some(child) = children::named_by_model(run, &self.task_id) {
            children::wait(run, child, wait).await;
            return Ok(Some(children::report(run, child)));
        }
        let id = tasks::named_by_model(run, &self.task_id);
        let _ = timeout(wait, run.until(|state| tasks::has_ended(state, id))).await;
        Ok(Some(match (tasks::inspect_task(&run.session, id).await, self.offset) {
            (Ok(task), Some(offset)) => {
                let slice = run.session.workspace.task_transcript(id, offset, SLICE_BYTES).await?;
                // Some models fill in every argument, and must still get all that there is to say of a short output.
                if offset == 0 && slice.next_offset >= slice.total_bytes {
                    return Ok(Some(tasks::report(run, Ok(task))));
                }
                CallResult::done(describe_slice(&task, offset, &slice)).with_data(task)
            }
            (task, _) => tasks::report(run, task),
        }))
    }
}
