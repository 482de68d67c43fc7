//! No session is wedged: after any history, a prompt succeeds, and so does one soon after anything that is refused.

use std::{collections::BTreeSet, sync::Arc};

use candor_models::{Fault, FaultKind, Limits, Loading, Model, Rejection};
use candor_protocol::{
    AgentId, BlockReason, CallId, Outcome, Task, TaskId, TaskStatus, Timestamp, ToolKind, TrimReason, TurnId,
};
use candor_session::{
    ending::{Cause, Ending},
    record::{
        Attempt, AttemptOutcome, Author, CallResult, Entry, Gauge, Prompt, Record, Rule, StateUpdate, StopReason, Trim,
        Verdict,
    },
    state::{Closing, Conversation, Situation, Step},
};
use candor_tools::Definition;
use fastrand::Rng;
use serde_json::json;

use super::{
    generate::{journal, load, recover},
    rendering::{check_request, models},
};
use crate::{
    context::{self, ContextLimits, Plan, RequestSize},
    journal::JournalWriter,
    run::{provider_cause, spec_for},
    tools,
};

/// What the provider objects to.
const POISON: &str = "quince";
/// How many harmless prompts may be refused before one succeeds. A summary of what was refused takes longer to give up.
const MAX_REFUSED: usize = 2;
const MAX_REFUSED_AFTER_A_SUMMARY: usize = 4;

/// How the provider objects.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Objection {
    PolicyError,
    FilteredReply,
    Error(FaultKind),
    /// It takes any word, but its window is small, and the poison is long.
    Size,
}

/// Where the poison gets into the conversation.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Place {
    Prompt,
    Result,
    Arguments,
    Report,
    Skill,
    Rule,
    Todos,
    FoundTool,
    RunningCall,
    CallInDoubt,
}

/// A session whose turns take the steps that its state asks for, against a provider that is played here.
struct Session<'a> {
    journal: JournalWriter,
    model: &'a Model,
    objection: Objection,
    seed: u64,
    last_request: String,
}

impl<'a> Session<'a> {
    /// A turn that `history` leaves open ends as after a crash.
    fn after(history: &[Entry], model: &'a Model, objection: Objection, seed: u64) -> Self {
        let mut journal = load(history);
        recover(&mut journal);
        Self { journal, model, objection, seed, last_request: String::new() }
    }

    fn conversation(&self) -> &Conversation {
        &self.journal.agent(AgentId::ROOT).conversation
    }

    fn limits(&self) -> ContextLimits {
        let context_window = Some(if self.objection == Objection::Size { 12_000 } else { 1_000_000 });
        ContextLimits::within(Limits { context_window, max_output_tokens: None, ..self.model.limits() }, 4000)
    }

    fn poison(&self) -> String {
        format!("{POISON} ").repeat(if self.objection == Objection::Size { 10_000 } else { 1 })
    }

    /// Runs a turn, and says whether it completed. With a `place`, the turn puts the poison there.
    fn prompt(&mut self, text: &str, mut place: Option<Place>) -> bool {
        let text = place.take_if(|place| *place == Place::Prompt).map_or(text.to_owned(), |_| self.poison());
        let (by, options) = (Author::root(TurnId(self.journal.next_id())), self.journal.options().clone());
        self.journal.append(by, Record::Began(Arc::new(Prompt { text, ..Prompt::default() })));
        let ending = loop {
            let situation = Situation { options: &options, now: Timestamp::now(), in_flight: &BTreeSet::new() };
            let ending = match self.journal.next_step(by.agent, situation) {
                Step::AskModel { nudge, .. } => self.ask(by, nudge, place.take()),
                Step::End(ending) => Some(ending),
                step => panic!("seed {}: {step:?}", self.seed),
            };
            if let Some(ending) = ending {
                break ending;
            }
        };
        let closing = Closing::new(ending.clone(), false);
        self.journal.append_all(|state| state.close_run(by, &closing));
        matches!(ending, Ending::Completed { .. })
    }

    /// Fits and sends one request. Gives the turn's ending if that is refused.
    fn ask(&mut self, by: Author, nudge: Option<String>, place: Option<Place>) -> Option<Ending> {
        self.journal.append(by, Record::Asked { gauge: Gauge::default(), nudge });
        let limits = self.limits();
        for round in 0.. {
            let Some((_, plan)) = context::plan(self.conversation(), &limits) else { break };
            self.trim(by, plan);
            assert!(round < 8, "seed {}: trimming goes round in circles", self.seed);
        }
        let origin = self.journal.origin(by.agent);
        if limits.is_hopeless(&RequestSize::of(self.conversation(), &limits)) {
            return Some(Ending::failed(Cause::ContextOverflow, origin));
        }
        // For half of the seeds the model is a fallback, and the first one is down.
        if self.seed.is_multiple_of(2) {
            self.attempt(by, "down/m", AttemptOutcome::Faulted);
        }
        self.last_request = self.render();
        let ending = match self.objection {
            Objection::Size => None,
            _ if !self.last_request.contains(POISON) => None,
            Objection::FilteredReply => {
                self.reply(by, StopReason::Refusal, 0);
                return None;
            }
            Objection::PolicyError => Some(Ending::Blocked(BlockReason::Refusal)),
            Objection::Error(kind) => Some(Ending::failed(provider_cause(&Fault::new(kind), 1), origin)),
        };
        match (&ending, place) {
            (Some(_), _) => self.attempt(by, self.model.name(), AttemptOutcome::Faulted),
            (None, Some(place)) => self.call(by, place),
            (None, None) => self.reply(by, StopReason::Done, 0),
        }
        ending
    }

    fn render(&self) -> String {
        let found = self.conversation().found_by.iter().map(|(name, &call)| {
            let tool = Definition::server(name, "A tool.", &json!({"type": "object"}), ToolKind::External, json!({}));
            spec_for(self.model, &tool, Loading::FoundBy(call))
        });
        let finder = spec_for(self.model, &tools::definitions()[0], Loading::Finder);
        check_request(self.model, self.conversation(), &Vec::from_iter(found.chain([finder])), self.seed).to_string()
    }

    /// A summary is always a digest, which repeats the most.
    fn trim(&mut self, by: Author, plan: Plan) {
        let cleared = self.journal.without_refused(self.conversation());
        let conversation = cleared.as_ref().unwrap_or(self.conversation());
        let trim = match plan {
            Plan::Trim(trim) => trim,
            Plan::Summarise { items } => {
                let old = &conversation.items[..items];
                let text = context::compose_summary(&self.journal, by.agent, conversation, old, &self.limits(), None);
                Trim::Summary { items, text }
            }
        };
        let record = context::trimmed(conversation, TrimReason::Tokens, trim);
        self.journal.append(by, record);
    }

    fn compact(&mut self) {
        self.trim(Author::SESSION, Plan::Summarise { items: self.conversation().items.len() });
    }

    fn attempt(&mut self, by: Author, model: &str, outcome: AttemptOutcome) {
        let gauge = Gauge { model: model.to_owned(), ..Gauge::default() };
        let attempt = Attempt { gauge, usage: Default::default(), unreported: None, cost: None, outcome };
        self.journal.append(by, Record::Attempted(Box::new(attempt)));
    }

    fn reply(&mut self, by: Author, stop: StopReason, calls: usize) {
        self.journal.append(by, Record::Text("Well.".into()));
        let outcome = AttemptOutcome::Replied { native: None, guess: 0, stop, calls, output: None };
        self.attempt(by, self.model.name(), outcome);
    }

    /// A reply with one call, and that call's result.
    fn call(&mut self, by: Author, place: Place) {
        let (poison, running) = (self.poison(), CallResult::new(Outcome::Running, false, "Running."));
        let with = |update| CallResult::done("Done.").with_update(update);
        let skill = json!({"path": "skills/ship/SKILL.md"});
        let (name, argument, result) = match place {
            Place::Prompt | Place::Result => ("bash_run", "", CallResult::done(&poison)),
            Place::Arguments => ("bash_run", &*poison, CallResult::done("Done.")),
            Place::Report => ("bash_run", "", running),
            Place::Skill => ("file_read", "", CallResult::done(&poison).with_data(skill)),
            Place::Rule => {
                let rule = Rule { path: "src/AGENTS.md".into(), text: poison.clone() };
                ("file_read", "", with(StateUpdate::Rules(vec![rule])))
            }
            Place::Todos => ("todo_write", &*poison, with(StateUpdate::Todos(poison.clone()))),
            Place::FoundTool => ("search_tools", "", with(StateUpdate::Found(vec![format!("mcp__a__{POISON}")]))),
            Place::RunningCall => ("bash_run", &*poison, running),
            Place::CallInDoubt => ("bash_run", &*poison, CallResult::unknown("it timed out")),
        };
        let (call, kind, arguments) = (CallId(self.journal.next_id()), ToolKind::Exec, json!({"command": argument}));
        self.journal.append(by, Record::CallOpened { name: name.into(), kind: Some(kind), idempotency: None });
        self.reply(by, StopReason::Done, 1);
        let (name, arguments) = (name.to_owned(), arguments.to_string());
        let made =
            Record::CallMade { call, name: name.clone(), arguments, native_id: None, cut: false, in_order: false };
        self.journal.append(by, made);
        self.journal.append(by, Record::Started { call, name, kind, before: None, edit: None });
        self.journal.settle(call, result);
        if place == Place::Report {
            let task = Task { task_id: TaskId(call.0), status: TaskStatus::Exited, stdout: poison, ..Task::default() };
            self.journal.append(by, Record::TaskEnded(Box::new(task)));
        }
    }
}

fn is_failure(entry: &Entry) -> bool {
    matches!(&entry.record, Record::Ended(ended) if !matches!(ended.verdict, Verdict::Completed { .. }))
}

#[test]
fn a_prompt_succeeds_after_any_failure() {
    let mut failures = 0;
    for seed in 0..30 {
        let (models, history, mut rng) = (models(seed), journal(seed, 200), Rng::with_seed(seed));
        let ends = history.iter().enumerate().filter(|(_, entry)| is_failure(entry)).map(|(at, _)| at + 1);
        for end in ends.chain([history.len()]) {
            let mut session =
                Session::after(&history[..end], &models[rng.usize(..models.len())], Objection::Size, seed);
            assert!(session.prompt("A plum.", None), "seed {seed}, after {end} records");
            assert!(session.last_request.contains("A plum."), "seed {seed}, after {end} records");
            failures += 1;
        }
    }
    assert!(failures > 100, "only {failures} failures");
}

#[test]
fn whatever_is_refused_soon_stops_blocking_and_no_summary_brings_it_back() {
    use Place::*;
    let errors = [FaultKind::Rejected(Rejection::Invalid), FaultKind::BadImage].map(Objection::Error);
    let places = [Prompt, Result, Arguments, Report, Skill, Rule, Todos, FoundTool, RunningCall, CallInDoubt];
    let objections = [Objection::PolicyError, Objection::FilteredReply].into_iter().chain(errors);
    let by_content = objections.flat_map(|objection| places.map(|place| (objection, place)));
    let by_size = [Prompt, Result, Arguments, Report, Skill].map(|place| (Objection::Size, place));
    let cases = by_content.chain(by_size).flat_map(|case| [0, 0, 1, 2].map(|compactions| (case, compactions)));
    let models = models(0);
    for (((objection, place), compactions), seed) in cases.zip(0..) {
        let (case, mut rng) = (format!("seed {seed}: {objection:?} to {place:?}"), Rng::with_seed(seed));
        let mut session = Session::after(&journal(seed, 60), &models[rng.usize(..models.len())], objection, seed);
        assert!(session.prompt("A plum.", None), "{case}");
        // What is only too long may be trimmed to fit.
        assert!(!session.prompt("Go.", Some(place)) || objection == Objection::Size, "{case}");

        (0..compactions).for_each(|_| session.compact());
        let most = if compactions == 0 { MAX_REFUSED } else { MAX_REFUSED_AFTER_A_SUMMARY };
        assert!((0..=most).any(|_| session.prompt("A pear.", None)), "{case}, {compactions} compactions");
        assert!(session.last_request.contains("A pear."), "{case}");
        if compactions == 0 && objection != Objection::Size {
            assert!(session.last_request.contains("A plum."), "{case}: older history is lost");
        }
        session.compact();
        assert!(session.prompt("A fig.", None), "{case}, {compactions} compactions, and then another");
    }
}

#[test]
fn refused_prompts_do_not_cost_a_history_that_the_model_has_taken() {
    let models = models(0);
    for seed in 0..2 {
        let mut session = Session::after(&[], &models[0], Objection::PolicyError, seed);
        assert!(session.prompt("A plum.", None));
        (0..6).for_each(|_| assert!(!session.prompt("", Some(Place::Prompt))));
        assert!(session.prompt("A pear.", None) && session.last_request.contains("A plum."), "seed {seed}");
    }
}
