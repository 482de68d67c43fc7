//! The operator's `[[hooks]]`: programs and URLs that are asked about each prompt and call, and can refuse it.
//!
//! A hook can only hold things back. No answer of its own lets through what a rule or the policy would not.

mod settings;
mod transport;

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;
use candor_protocol::{CallId, mask::Mask};
use candor_session::record::Author;
use candor_share::{Limits, Pool};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::settings::{HookPoint, HookSettings};
use self::transport::{HookFault, Transport};
use crate::rules::Glob;

const MAX_HOOKS: usize = 32;

static RUNNING: LazyLock<Pool> =
    LazyLock::new(|| Pool::new("hooks", Limits { total: 64, share: 16, deadline: Duration::from_secs(30) }));

/// All of a server's hooks, in the order in which they are asked.
#[derive(Clone, Default)]
pub struct Hooks(Vec<Hook>);

#[derive(Clone)]
struct Hook {
    on: HookPoint,
    /// For names in lower case. Empty for all tools.
    tools: Vec<Glob>,
    timeout: Duration,
    transport: Transport,
}

/// What hooks are asked about.
#[derive(Clone, Copy)]
pub(crate) enum Topic<'a> {
    Prompt(&'a str),
    /// With its result, once it has one.
    Call {
        id: CallId,
        tool: &'a str,
        arguments: &'a Value,
        result: Option<&'a Value>,
    },
}

/// Who asks, and what must not be passed on.
pub(crate) struct Asker<'a> {
    pub tenant: &'a str,
    pub session_id: &'a str,
    pub by: Author,
    /// Hides the session's secrets, both from the hook and in its answer.
    pub mask: Mask,
    /// The server's own secrets.
    pub secret_variables: &'a [String],
}

/// Ordered by strictness.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decision {
    Ask,
    Deny,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    decision: Option<Decision>,
    reason: Option<String>,
    context: Option<String>,
}

/// What the hooks said together.
#[derive(Default)]
pub(crate) struct Verdict {
    /// The strictest. A hook that fails denies.
    pub decision: Option<Decision>,
    /// Their reasons and context, for the model.
    pub words: Vec<String>,
    /// A sentence on the last hook that failed.
    pub failure: Option<String>,
}

impl Hooks {
    /// The error names the setting that is wrong.
    pub fn new(settings: &[HookSettings], variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        if settings.len() > MAX_HOOKS {
            return Err(format!("there may be at most {MAX_HOOKS} `[[hooks]]`"));
        }
        let build = |(place, hook): (usize, &HookSettings)| {
            hook.build(variable).map_err(|(key, fix)| format!("the setting `hooks[{place}].{key}` is wrong: {fix}"))
        };
        settings.iter().enumerate().map(build).collect::<Result<_, _>>().map(Self)
    }

    /// Whether any hook is for this point, and for this tool if one is given.
    pub(crate) fn has(&self, on: HookPoint, tool: Option<&str>) -> bool {
        self.0.iter().any(|hook| hook.is_for(on, tool))
    }

    /// Asks each hook that is for this topic. Ahead of a prompt or a call, the first denial is the last answer.
    pub(crate) async fn ask(&self, asker: &Asker<'_>, topic: Topic<'_>) -> Verdict {
        let (on, tool) = topic.point();
        let (mut verdict, mut question) = (Verdict::default(), None);
        for (place, hook) in self.0.iter().enumerate().filter(|(_, hook)| hook.is_for(on, tool)) {
            let question = question.get_or_insert_with(|| topic.question(asker)).clone();
            let answer = hook.ask(asker, question).await.unwrap_or_else(|cause| {
                tracing::warn!(session_id = asker.session_id, %cause, "`hooks[{place}]` failed");
                verdict.failure = Some(format!("A hook of the server's operator failed: {cause}."));
                Answer { decision: Some(Decision::Deny), ..Answer::default() }
            });
            let words = answer.reason.into_iter().chain(answer.context).filter(|text| !text.trim().is_empty());
            verdict.words.extend(words.map(|text| asker.mask.text(text.trim()).into_owned()));
            verdict.decision = verdict.decision.max(answer.decision);
            if verdict.decision == Some(Decision::Deny) && on != HookPoint::AfterTool {
                break;
            }
        }
        verdict
    }
}

impl Hook {
    fn is_for(&self, on: HookPoint, tool: Option<&str>) -> bool {
        let is_listed = |tool: &str| self.tools.iter().any(|glob| glob.matches(&tool.to_lowercase()));
        self.on == on && (self.tools.is_empty() || tool.is_none_or(is_listed))
    }

    async fn ask(&self, asker: &Asker<'_>, question: Bytes) -> Result<Answer, HookFault> {
        let _permit = RUNNING.acquire(asker.tenant).await?;
        let exchange = self.transport.exchange(question, asker.secret_variables);
        let answer = tokio::time::timeout(self.timeout, exchange).await.or(Err(HookFault::Timeout))??;
        match answer.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&answer).trim_ascii() {
            [] => Ok(Answer::default()),
            // The parser's message could quote the answer.
            json @ [b'{', ..] => serde_json::from_slice(json).or(Err(HookFault::Malformed)),
            _ => Err(HookFault::Malformed),
        }
    }
}

impl<'a> Topic<'a> {
    fn point(self) -> (HookPoint, Option<&'a str>) {
        match self {
            Self::Prompt(_) => (HookPoint::Prompt, None),
            Self::Call { tool, result: None, .. } => (HookPoint::BeforeTool, Some(tool)),
            Self::Call { tool, .. } => (HookPoint::AfterTool, Some(tool)),
        }
    }

    fn question(self, asker: &Asker<'_>) -> Bytes {
        let masked = |mut value: Value| {
            asker.mask.apply_to_json(&mut value);
            value
        };
        let mut question = json!({
            "on": self.point().0, "tenant": asker.tenant, "session_id": asker.session_id, "turn_id": asker.by.turn,
            "agent_id": asker.by.agent,
        });
        match self {
            Self::Prompt(text) => question["prompt"] = masked(text.into()),
            Self::Call { id, tool, arguments, result } => {
                question["call_id"] = json!(id);
                question["tool_name"] = tool.into();
                question["arguments"] = masked(arguments.clone());
                if let Some(result) = result {
                    question["result"] = masked(result.clone());
                }
            }
        }
        format!("{question}\n").into()
    }
}

impl Verdict {
    /// The hooks' words as one text, if they had any.
    pub fn text(&self) -> Option<String> {
        (!self.words.is_empty()).then(|| self.words.join("\n"))
    }

    /// Why `what`, such as "this call", is refused.
    pub fn refusal(&self, what: &str) -> String {
        let cause = self.failure.clone().unwrap_or_else(|| format!("A hook of the server's operator denied {what}."));
        self.words.iter().fold(cause, |text, words| text + " " + words)
    }
}
