//! The one loop of a run: ask the journal's state for the next step, and have a stage take it.

use std::{convert::Infallible, future::pending, time::Duration};

use candor_protocol::{EventId, Timestamp};
use candor_session::state::{Situation, Step, notices};
use tokio::{sync::watch::Receiver, time::sleep};

use super::{
    build_context::{RequestCache, build_context},
    run_child,
    run_model::run_model,
    run_tools::CallsInFlight,
    surroundings,
};
use crate::{halt::Halted, journal::JournalWriter, run::Run, tools::ResultHooks};

/// A turn with `on_restart: continue` that has only waited for this long gives up its task. An answer that comes sooner
/// is spared the cost of waking it.
const PARK_AFTER: Duration = Duration::from_secs(2);

/// Goes on until the run's stop signal trips, which is also how it ends well.
pub async fn take_steps(run: &Run) -> Result<Infallible, Halted> {
    let mut calls = CallsInFlight::new(run);
    let halted = repeat(run, &mut calls).await;
    calls.finish().await;
    halted
}

async fn repeat(run: &Run, calls: &mut CallsInFlight<'_>) -> Result<Infallible, Halted> {
    let (mut cache, mut newest_child) = (RequestCache::default(), 0);
    let mut hooks = ResultHooks::default();
    loop {
        let commits = run.session.journal.commits();
        let (results, step) = run.session.journal.write(|journal| {
            run.halt.check()?;
            spawn_children(run, journal, &mut newest_child);
            // Hooks hear of each result before the next step. Calls in flight would stand still meanwhile.
            let results = if calls.ids().is_empty() { hooks.due(run, journal) } else { Vec::new() };
            let step = results.is_empty().then(|| decide(run, journal, calls));
            Ok::<_, Halted>((results, step))
        })?;
        let Some(step) = step else {
            ResultHooks::tell(run, results).await?;
            continue;
        };
        match step {
            // A first request holds no result, so it need not wait for a commit. It says once which tools are missing.
            Step::AskModel { nudge, is_first: true } => {
                let read_only = run.turn.options.read_only.then(|| notices::READ_ONLY.to_owned());
                let news = [surroundings::news(run), read_only, nudge.or_else(|| run.turn.toolbox.warning())];
                let news = news.into_iter().flatten().reduce(|first, second| format!("{first}\n{second}"));
                ask_model(run, news, &mut cache).await?;
            }
            Step::AskModel { nudge, .. } => {
                // The model must not act on a result that the journal might yet refuse.
                run.commit(|_| ()).await?;
                ask_model(run, nudge, &mut cache).await?;
            }
            Step::RunCalls(ids) => calls.start(ids),
            Step::Wait(until) => wait(run, calls, commits, until).await,
            // `decide` has taken these.
            Step::Append(_) | Step::End(_) => {}
        }
    }
}

async fn ask_model(run: &Run, nudge: Option<String>, cache: &mut RequestCache) -> Result<(), Halted> {
    let Some(context) = build_context(run, nudge, cache).await? else { return Ok(()) };
    run_model(run, &context).await
}

/// The next step. One that only writes is taken here, under the same lock, so that no answer or prompt comes between.
fn decide(run: &Run, journal: &mut JournalWriter, calls: &CallsInFlight<'_>) -> Step {
    let situation = Situation { options: &run.turn.options, now: Timestamp::now(), in_flight: calls.ids() };
    let step = journal.next_step(run.by.agent, situation);
    match &step {
        Step::Append(record) => journal.append(run.by, (**record).clone()),
        Step::End(ending) => _ = journal.stop_run(run.by.agent, &run.halt, ending.clone()),
        _ if run.session.services.draining.is_cancelled() && journal.hand_over() => return Step::Wait(None),
        _ => {}
    }
    step
}

/// Gives a task to each of the run's running children that began after the record `newest`.
fn spawn_children(run: &Run, journal: &JournalWriter, newest: &mut EventId) {
    let spawned_through = *newest;
    for (id, child) in journal.running_children().filter(|(_, child)| child.parent == run.by.agent) {
        if let Some((began, _)) = child.run.as_ref().map(|run| run.began).filter(|began| began.0 > spawned_through) {
            *newest = began.max(*newest);
            run.children.spawn(run_child(run.child(id)));
        }
    }
}

/// Returns when the next step may be another. `commits` must be from before that step was decided.
async fn wait(
    run: &Run,
    calls: &mut CallsInFlight<'_>,
    mut commits: Receiver<Option<EventId>>,
    until: Option<Timestamp>,
) {
    let may_park = run.by.agent.is_root() && run.session.services.takes_up_turns();
    tokio::select! {
        () = run.halt.tripped() => {}
        () = calls.next_done() => {}
        _ = commits.changed() => {}
        () = sleep_until(until) => {}
        () = sleep(PARK_AFTER), if may_park => park(run).await,
    }
}

/// A daemon keeps the session on this node, and so the turn its task, for as long as it would keep an idle session.
async fn park(run: &Run) {
    let (workspace, journal, now) = (&run.session.workspace, &run.session.journal, Timestamp::now());
    if !workspace.has_local_processes() {
        return journal.read(|journal| journal.park(PARK_AFTER));
    }
    let waited =
        journal.read(|journal| journal.waits_until(journal.options(), now).map(|_| now.since(journal.head_at)));
    if waited > Some(Duration::from_secs(run.session.services.settings.commands.idle_seconds)) {
        workspace.close_shell().await;
    }
}

async fn sleep_until(time: Option<Timestamp>) {
    match time {
        Some(time) => sleep(time.since(Timestamp::now())).await,
        None => pending().await,
    }
}
