//! Whether a session's `read_only`, `rules` and `approval_policy` let a call run. The gate acts on the answer.

use std::{collections::BTreeMap, sync::Arc};

use candor_files::Edit;
use candor_protocol::{ApprovalPolicy, SessionOptions, ToolKind, stored::FileEdit};
use candor_tools::Definition;
use serde_json::json;

use super::{Tool, ToolError};
use crate::{
    blocking,
    rules::{self, Facts, Ruling, Script},
    run::Run,
};

const READ_ONLY: &str =
    "Not run: the session is read-only. Use the tools that read and search, and say what you would do.";

/// What a rule's `command` or `path` is held against.
pub(super) enum Subject {
    None,
    Script {
        text: String,
        cwd: Option<String>,
        env: BTreeMap<String, String>,
    },
    /// A file that is read, or where a search begins.
    Path(String),
    Edit(Edit),
}

/// What a call needs before it may start.
#[derive(PartialEq, Eq)]
pub(super) enum Need {
    Nothing,
    /// An earlier approval for the session will do.
    ApprovalOrGrant,
    Approval,
    /// It may not start. With what to tell the model.
    Denied(String),
}

/// The answer for one call, by the options as they are now, and not as the turn found them.
pub(super) struct Permission {
    pub need: Need,
    /// Globs for the paths that a read or a search must leave out.
    pub hidden: Vec<String>,
    /// The paths that rules have judged, if any rule has a path.
    judged: Option<Vec<String>>,
    options: Arc<SessionOptions>,
}

impl Permission {
    pub async fn of(run: &Run, definition: &Definition, tool: &dyn Tool) -> Result<Self, ToolError> {
        let options = run.session.options();
        let (mut ruling, mut hidden, mut judged) = (Ruling::None, Vec::new(), None);
        if !options.rules.is_empty() {
            let has_paths = options.rules.iter().any(|rule| rule.path.is_some());
            let facts = run.halt.unless_tripped(facts_of(run, tool.subject(), has_paths)).await??;
            if let Facts::Paths(paths) = &facts {
                judged = Some(paths.iter().map(|path| path.real.clone()).collect());
            }
            let (options, name) = (options.clone(), definition.name.clone());
            let judge =
                move || (rules::judge(&options.rules, &name, &facts), rules::hidden(&options.rules, &name, &facts));
            (ruling, hidden) = blocking(judge).await;
        }
        Ok(Self { need: need(&options, definition.kind, ruling), hidden, judged, options })
    }

    /// Rules are for the model's calls. A check is the owner's own command, which only `read_only` holds back.
    pub fn of_check(run: &Run) -> Self {
        let options = run.session.options();
        Self { need: need(&options, ToolKind::Exec, Ruling::Allow), hidden: Vec::new(), judged: None, options }
    }

    /// False if a patch has changed what it was decided by.
    pub fn holds_under(&self, now: &SessionOptions) -> bool {
        let then = &self.options;
        (then.approval_policy, then.read_only, &then.rules) == (now.approval_policy, now.read_only, &now.rules)
    }

    /// Refuses a planned edit that reaches a file which the rules did not see, as it would if a link had changed since.
    pub fn check_reach(&self, change: &[FileEdit]) -> Result<(), ToolError> {
        match self.judged.as_ref().is_none_or(|judged| change.iter().all(|file| judged.contains(&file.path))) {
            true => Ok(()),
            false => Err(ToolError::mistake("Not run: a path changed while the call was being checked. Try again.")),
        }
    }
}

fn need(options: &SessionOptions, kind: ToolKind, ruling: Ruling) -> Need {
    match (ruling, options.approval_policy) {
        _ if options.read_only && kind != ToolKind::Read => Need::Denied(READ_ONLY.to_owned()),
        (Ruling::Deny(rule), _) => Need::Denied(format!(
            "Not run: this session's rule {} denies the call, or a part of it. Do not look for a way around it.",
            json!(rule)
        )),
        (Ruling::Ask, _) => Need::Approval,
        (Ruling::Allow, _) | (Ruling::None, ApprovalPolicy::Yolo) => Need::Nothing,
        (Ruling::None, ApprovalPolicy::Auto) if kind == ToolKind::Read => Need::Nothing,
        (Ruling::None, _) => Need::ApprovalOrGrant,
    }
}

/// Paths are resolved where the workspace is, and so only if a rule needs them.
async fn facts_of(run: &Run, subject: Subject, needs_paths: bool) -> Result<Facts, ToolError> {
    let workspace = &run.session.workspace;
    Ok(match subject {
        Subject::Script { text, cwd, env } => {
            let is_bash = run.session.services.settings.commands.has_bash_syntax();
            let read = move || {
                let understood = candor_commands::understand(&text).filter(|_| is_bash);
                let understood = understood.map(|(shape, all)| (shape.with_context(cwd.as_deref(), &env), all));
                Script { spellings: candor_commands::spellings(&text), understood }
            };
            Facts::Script(blocking(read).await)
        }
        Subject::Path(path) if needs_paths => Facts::Paths(Vec::from_iter(workspace.reached(path).await?)),
        Subject::Edit(edit) if needs_paths => Facts::Paths(workspace.reached_by(edit).await?),
        _ => Facts::None,
    })
}
