//! When a task's end starts a turn.

use std::sync::Arc;

use candor_protocol::{
    AgentId, BlockReason, Budget, CallId, Outcome, SessionOptions, Task, TaskId, TaskStatus, Timestamp, ToolKind,
    TurnId,
};

use crate::{
    State,
    ending::{Cause, Ending},
    record::{Author, CallResult, Entry, Gauge, Prompt, Record},
    state::Closing,
};

const DONE: Ending = Ending::Completed { output: None };

fn append(state: &mut State, by: Author, record: Record) {
    state.apply(&Entry { id: state.next_id(), at: Timestamp(state.next_id() * 1000), by, record });
}

/// A turn that reads its news, starts a task, and ends.
fn turn(state: &mut State, prompt: Prompt, ending: Ending) -> TaskId {
    let (by, name) = (Author::root(TurnId(state.next_id())), || "bash_run".to_owned());
    append(state, by, Record::Began(Arc::new(prompt)));
    let gauge = Gauge { model: String::new(), elapsed_ms: 0, tokens_in: 0, tokens_out: 0, context_permille: 0 };
    append(state, by, Record::Asked { gauge, nudge: None });
    let call = CallId(state.next_id());
    append(state, by, Record::CallOpened { name: name(), kind: Some(ToolKind::Exec), idempotency: None });
    append(
        state,
        by,
        Record::Settled { call, name: name(), result: CallResult::new(Outcome::Running, false, "").into() },
    );
    let (by, ended) = state.close_run(by, &Closing::new(ending, true)).unwrap();
    append(state, by, ended);
    TaskId(call.0)
}

fn end(state: &mut State, task_id: TaskId) {
    let task = Task { task_id, status: TaskStatus::Exited, exit_code: Some(0), ..Task::default() };
    append(state, Author::SESSION, Record::TaskEnded(task.into()));
}

fn options() -> SessionOptions {
    SessionOptions { wake_on_task_end: true, ..SessionOptions::default() }
}

#[test]
fn not_after_a_failure_or_past_a_budget() {
    let failed = Ending::failed(Cause::Internal, State::default().origin(AgentId::ROOT));
    let endings = [DONE, Ending::Blocked(BlockReason::MaxSteps), Ending::Blocked(BlockReason::Budget), failed];
    for (ending, wakes) in endings.into_iter().zip([true, true, false, false]) {
        let mut state = State::default();
        let task = turn(&mut state, Prompt::default(), ending);
        assert_eq!(state.wake_due(&options()), None);
        end(&mut state, task);
        assert_eq!(state.wake_due(&options()), wakes.then_some(task));
        let spent = SessionOptions { budget: Budget { seconds: Some(1), ..Budget::default() }, ..options() };
        assert_eq!([state.wake_due(&spent), state.wake_due(&SessionOptions::default())], [None, None]);
    }
}

#[test]
fn ten_times_for_each_prompt_and_with_that_prompts_budget() {
    let (mut state, budget) = (State::default(), Budget { tokens: Some(500), ..Budget::default() });
    for _ in 0..2 {
        let (mut prompt, mut turns) = (Some(Prompt { budget, ..Prompt::default() }), 0);
        while let Some(next) = prompt.filter(|_| turns < 99) {
            assert_eq!(next.budget, budget);
            let task = turn(&mut state, next, DONE);
            end(&mut state, task);
            (prompt, turns) = (state.wake_due(&options()).map(|task| state.wake_prompt(task)), turns + 1);
        }
        assert_eq!(turns, 11);
    }
}

#[test]
fn a_fork_is_not_woken_by_the_tasks_that_it_was_copied_with() {
    let mut state = State::default();
    let task = turn(&mut state, Prompt::default(), DONE);
    append(&mut state, Author::SESSION, Record::Forked { from: String::new(), left_out: Vec::new() });
    end(&mut state, task);
    assert_eq!(state.wake_due(&options()), None);
}
