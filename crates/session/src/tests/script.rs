//! What the model, the people and the tools of a simulated session do. It depends on a seed, and on no id or time.

use std::hash::{DefaultHasher, Hash, Hasher};

use candor_protocol::{Budget, Check, CheckTime, ClientTool, SessionOptions, ToolKind};
use fastrand::Rng;

use crate::record::{CheckedOutput, StopReason};

pub const CLIENT_TOOL: &str = "open_tab";
pub const MAX_ATTEMPTS: u32 = 3;
pub const CHILD_TIMEOUT_SECONDS: u64 = 150;

#[derive(Debug, Clone, Copy)]
pub struct Script {
    pub seed: u64,
    /// Agents take turns at random. Nothing then stops a run early, since what had run by then would be a matter of luck.
    pub is_interleaved: bool,
    pub has_runner: bool,
    /// It has two checks for each time, and asks its user questions.
    pub has_checks: bool,
}

pub struct Reply {
    /// How many attempts fail before it comes.
    pub faults: u32,
    pub stop: StopReason,
    /// Each call's tool, and its label: the arguments by which it is known.
    pub calls: Vec<(&'static str, String)>,
    pub output: Option<CheckedOutput>,
}

/// The reply of the root agent after which the client acts, if it does.
pub struct Interjections {
    pub steer: Option<usize>,
    pub queue: Option<usize>,
    pub cancel: Option<usize>,
}

pub fn kind_of(tool: &str) -> ToolKind {
    match tool {
        "file_read" | "subagent" | "ask_user" => ToolKind::Read,
        "file_write" => ToolKind::Write,
        "bash_run" => ToolKind::Exec,
        _ => ToolKind::External,
    }
}

impl Script {
    pub fn new(seed: u64) -> Self {
        Self { seed, has_runner: false, has_checks: false, is_interleaved: seed.is_multiple_of(3) }
    }

    /// True for one in `times` of the questions, and always the same for one question.
    pub fn one_in(self, times: u8, question: impl Hash) -> bool {
        self.rng(question).u8(..times) == 0
    }

    pub fn options(self) -> SessionOptions {
        let check = |(when, command): (_, &str)| Check { command: command.to_owned(), when, timeout: None };
        let checks = [
            (CheckTime::BeforeEnd, "build"),
            (CheckTime::AfterEdit, "format"),
            (CheckTime::AfterEdit, "lint"),
            (CheckTime::BeforeEnd, "test"),
        ];
        SessionOptions {
            checks: if self.has_checks { checks.map(check).into() } else { Vec::new() },
            runner: self.has_runner.then(|| "box".to_owned()),
            approval_timeout_seconds: 101,
            client_tool_timeout_seconds: 53,
            client_tools: vec![ClientTool {
                name: CLIENT_TOOL.into(),
                description: String::new(),
                parameters: ().into(),
            }],
            max_steps: if self.stops_early(8, "steps") { 2 } else { 50 },
            fatal_tools: Vec::from_iter(self.stops_early(4, "fatal").then(|| "bash_run".to_owned())),
            budget: Budget { seconds: self.stops_early(5, "budget").then_some(120), ..Budget::default() },
            ..SessionOptions::default()
        }
    }

    pub fn interjections(self) -> Interjections {
        let at = |what: &str| self.stops_early(5, what).then(|| self.rng((what, "when")).usize(1..4));
        Interjections { steer: at("steer"), queue: at("queue"), cancel: at("cancel") }
    }

    /// The reply to an agent that has had `earlier` ones. A child's `goal` is the label of the call that began it.
    pub fn reply(self, goal: &str, earlier: usize) -> Reply {
        let (mut rng, depth) = (self.rng((goal, earlier)), goal.matches('/').count());
        let faults = match rng.u8(..30) {
            0 if !self.is_interleaved => MAX_ATTEMPTS,
            roll @ 1..5 => u32::from(roll % 2) + 1,
            _ => 0,
        };
        let mut reply = Reply { faults, stop: StopReason::Done, calls: Vec::new(), output: None };
        if depth == 0 && self.stops_early(12, "circles") {
            reply.calls.push(("bash_run", "the same again".to_owned()));
        } else if earlier < self.rng(goal).usize(1..5 - depth) {
            let tools = [
                if self.has_checks { "ask_user" } else { "file_read" },
                "file_read",
                "file_write",
                "file_write",
                "bash_run",
                "mcp__a__b",
                CLIENT_TOOL,
                "subagent",
            ];
            let tools = &tools[..tools.len() - usize::from(depth == 2)];
            let call = |nth| (tools[rng.usize(..tools.len())], format!("{goal}/{earlier}.{nth}"));
            reply.calls = (0..self.rng((goal, earlier, "calls")).usize(..4)).map(call).collect();
            reply.stop = if reply.calls.is_empty() { StopReason::Paused } else { StopReason::Done };
        } else if depth == 0 && self.stops_early(6, "schema") {
            let is_valid = self.one_in(4, ("output", earlier));
            reply.output = Some(if is_valid {
                CheckedOutput::Valid(earlier.into())
            } else {
                CheckedOutput::Invalid("No.".into())
            });
        } else if self.stops_early(10, (goal, "limit")) {
            reply.stop = StopReason::MaxOutput;
        }
        reply
    }

    fn stops_early(self, times: u8, question: impl Hash) -> bool {
        !self.is_interleaved && self.one_in(times, question)
    }

    fn rng(self, question: impl Hash) -> Rng {
        let mut hasher = DefaultHasher::new();
        (self.seed, question).hash(&mut hasher);
        Rng::with_seed(hasher.finish())
    }
}
