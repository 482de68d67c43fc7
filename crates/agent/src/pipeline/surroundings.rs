//! How a model learns the date and the git branch.
//!
//! A system prompt that changed would void the provider's cache of the whole conversation. So it holds only the day on
//! which the session began, and a run's first request carries a notice if the model's knowledge is out of date.

use std::path::{Path, PathBuf};

use candor_protocol::{SessionOptions, Timestamp};
use candor_session::state::{Item, State, notices};

use crate::{
    Tenant,
    run::{Run, RunHandle},
};

const LEAD: &str = "Today is ";

/// For the system prompt.
pub fn first_day(state: &State) -> String {
    format!("{} A notice tells you when that changes.", describe(began(state), None))
}

/// What this agent must be told, if anything.
pub fn news(run: &Run) -> Option<String> {
    let now = describe(Timestamp::now(), run.turn.branch.as_deref());
    run.session.journal.read(|state| {
        let told = state.agent(run.by.agent).conversation.items.iter().rev().find_map(|item| match &**item {
            Item::User { text, .. } if notices::is_marked(text) => {
                text.lines().nth(1).filter(|it| it.starts_with(LEAD))
            }
            _ => None,
        });
        let is_known = told.map_or_else(|| describe(began(state), None) == now, |told| told == now);
        (!is_known).then_some(now)
    })
}

fn began(state: &State) -> Timestamp {
    state.turns.all.values().find_map(|turn| turn.began).map_or_else(Timestamp::now, |(_, at)| at)
}

fn describe(time: Timestamp, branch: Option<&str>) -> String {
    let time = time.to_string();
    let date = time.split('T').next().unwrap_or_default();
    let branch = branch.map(|branch| format!(" The git branch is {branch}."));
    format!("{LEAD}{date} (UTC).{}", branch.unwrap_or_default())
}

/// The outermost folder around a `repo_path` that its tenant could also have named. The repository is looked for no
/// further up. A managed workspace has nothing around it that is the session's.
pub async fn ceiling(handle: &RunHandle, tenant: &Tenant, options: &SessionOptions) -> Option<PathBuf> {
    let root = handle.session.workspace.local_root().filter(|_| options.repo_path.is_some())?;
    if tenant.policy().is_none() {
        return root.ancestors().last().map(Path::to_owned);
    }
    let data = tokio::fs::canonicalize(&handle.session.services.settings.data_dir).await.ok()?;
    let granted = root.ancestors().filter(|folder| tenant.may_use_folder(folder) && !data.starts_with(folder));
    granted.last().map(Path::to_owned)
}
