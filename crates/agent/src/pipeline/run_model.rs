//! The stage `run_model`: one attempt at a reply, streamed into the journal, and what to do if it fails.

use std::time::Duration;

use candor_models::{Call, Fault, FaultKind, Piece, Reply, ReplyStream, Stop, Transient};
use candor_protocol::{CallId, EventId, TrimReason, Usage};
use candor_session::record::{AttemptOutcome, CheckedOutput, Record, StopReason, Trim};

use super::{build_context::Context, unusable};
use crate::{
    blocking, coalesce,
    context::{self, RequestRepair},
    halt::Halted,
    run::{RequestUsage, Run, provider_cause},
    tools,
};

/// What one attempt has brought so far.
#[derive(Default)]
struct Streamed {
    stream: Option<ReplyStream>,
    calls: Vec<CallId>,
    text_bytes: usize,
}

/// Journals a reply, or a fault and when to try again. Only the model request is ever repeated.
#[tracing::instrument(skip_all, fields(model = run.model().name()))]
pub async fn run_model(run: &Run, context: &Context<'_>) -> Result<(), Halted> {
    let began_after = run.session.journal.read(|state| state.head);
    let mut streamed = Streamed::default();
    let fault = match run.halt.unless_tripped(stream(run, context, &mut streamed)).await {
        Ok(Ok(reply)) => {
            let output = check_output(run, &reply).await;
            accept(run, context, reply, output, streamed);
            context::warn_of_mends(run, &context.limits.learnt);
            return Ok(());
        }
        Ok(Err(fault)) => Ok(fault),
        Err(halted) => Err(halted),
    };
    let used = |stream: ReplyStream| {
        RequestUsage::of_failed(stream.usage(), context.size.tokens, streamed.text_bytes + stream.argument_bytes())
    };
    let tokens = streamed.stream.take().map(used).unwrap_or_default();
    let fullness = fullness(context, tokens.usage);
    run.session.journal.write(|journal| run.charge(journal, tokens, fullness, AttemptOutcome::Faulted));
    let fault = fault?;
    let handled = unusable::retry_or_block(run, &fault, began_after).await;
    handled.unwrap_or_else(|| retry_or_fail(run, context, fault, began_after))
}

async fn stream(run: &Run, context: &Context<'_>, streamed: &mut Streamed) -> Result<Reply, Fault> {
    let mends = context.limits.learnt.all_mends();
    let stream = streamed.stream.insert(run.stream(&context.request(&run.session.id), mends).await?);
    loop {
        let record = match stream.next().await? {
            Piece::Text(text) => Record::Text(text),
            Piece::Thinking(text) => Record::Thinking(text),
            Piece::CallOpened { name } => {
                Record::CallOpened { kind: run.turn.toolbox.find(&name).map(|tool| tool.kind), name, idempotency: None }
            }
            Piece::Done(reply) => return unusable::unless_call_is_printed(run, reply),
        };
        coalesce::count_delta();
        run.session.journal.write(|journal| {
            let had_text = streamed.text_bytes > 0;
            match &record {
                Record::Text(text) | Record::Thinking(text) => streamed.text_bytes += text.len(),
                _ => streamed.calls.push(CallId(journal.next_id())),
            }
            journal.append(run.by, record);
            if !had_text && streamed.text_bytes > 0 {
                journal.hurry();
            }
        });
    }
}

/// `None` unless the reply could be the answer of a turn that has an `output_schema`.
async fn check_output(run: &Run, reply: &Reply) -> Option<CheckedOutput> {
    if run.turn.output_schema.is_none()
        || !run.by.agent.is_root()
        || reply.stop != Stop::Done
        || !reply.calls.is_empty()
    {
        return None;
    }
    let text = run.session.journal.read(|state| state.agent(run.by.agent).conversation.draft_text().to_owned());
    let turn = run.turn.clone();
    let extracted = blocking(move || turn.output_schema.as_ref().map(|schema| schema.extract(&text))).await?;
    Some(extracted.map_or_else(CheckedOutput::Invalid, CheckedOutput::Valid))
}

fn accept(run: &Run, context: &Context<'_>, reply: Reply, output: Option<CheckedOutput>, streamed: Streamed) {
    let Reply { calls, stop, native, usage } = reply;
    let written = streamed.text_bytes + calls.iter().map(|call| call.arguments.len()).sum::<usize>();
    let stop = match stop {
        Stop::Done => StopReason::Done,
        Stop::MaxOutput => StopReason::MaxOutput,
        Stop::Refusal => StopReason::Refusal,
        Stop::Paused => StopReason::Paused,
    };
    let calls: Vec<_> = streamed.calls.into_iter().zip(calls).collect();
    let outcome = AttemptOutcome::Replied { native, guess: context.size.guess, stop, calls: calls.len(), output };
    run.session.journal.write(|journal| {
        run.charge(journal, RequestUsage::of(usage, context.size.tokens, written), fullness(context, usage), outcome);
        for (call, Call { native_id, name, arguments, cut }) in calls {
            let in_order = tools::runs_in_order(&name);
            journal.append(run.by, Record::CallMade { call, name, arguments, native_id, cut, in_order });
        }
    });
}

fn fullness(context: &Context<'_>, usage: Usage) -> u64 {
    context.limits.permille(if usage.input_tokens > 0 { usage.total() } else { context.size.tokens })
}

/// Voids the attempt and says how long to wait or which model takes over, or fails the run if neither can help.
fn retry_or_fail(run: &Run, context: &Context<'_>, fault: Fault, discard_after: EventId) -> Result<(), Halted> {
    let retry = &run.session.services.settings.retry;
    let earlier = run.session.journal.read(|state| state.agent(run.by.agent).progress.faults);
    let (attempt, transient) = (earlier.attempt(), earlier.transient + 1);
    let is_overdue = earlier.transient >= retry.max_attempts / 2 && earlier.repaired == 0;
    let fault = context::unless_above_rate(fault, is_overdue, &context.conversation, &context.limits, &context.size);
    let remedy = match fault.kind {
        FaultKind::Transient(_) => {
            let delay = run.retry_delay(transient, &fault, context.size.tokens);
            (transient < retry.max_attempts).then_some((delay, None))
        }
        _ => context::repair(&fault, &context.conversation, &context.limits, earlier.repaired, tools::is_builtin_tool)
            .map(|repair| (Duration::ZERO, Some(repair))),
    };
    let voiding = Record::retrying(attempt, 0, fault.code(), discard_after);
    if run.fall_back(&fault, remedy.as_ref().map(|(delay, _)| *delay), Some(voiding)) {
        return Ok(());
    }
    let Some((delay, repair)) = remedy else { return Err(run.fail(provider_cause(&fault, attempt))) };
    if matches!(fault.kind, FaultKind::ShortOfCredit { .. }) {
        run.warn(
            "low_credit",
            "The account with the provider is low on credit, so this turn's replies are kept shorter.",
        );
    }

    // Some models fall silent after a tool's result, and would again for the very same request.
    let nudge = (transient == 2 && matches!(fault.kind, FaultKind::Transient(Transient::Empty)))
        .then(|| "Your reply was empty. Carry on, or say that you are done.".to_owned());
    let nudge = nudge.or_else(|| context::note_on_tools(&fault));
    let repaired = repair.is_some();
    let (learnt, recount, trim) = match repair {
        Some(RequestRepair::Learn(learnt)) => (Some(Box::new(learnt)), None, None),
        Some(RequestRepair::Recount(learnt, recount)) => (Some(Box::new(learnt)), Some(recount), None),
        Some(RequestRepair::Trim(trim)) => (None, None, Some(trim)),
        None => (None, None, None),
    };
    let (delay_ms, code) = (delay.as_millis() as u64, fault.code().to_owned());
    run.append(Record::Retrying { attempt, delay_ms, code, discard_after, learnt, recount, repaired, nudge });
    if let Some(trim) = trim {
        let reason = if trim == Trim::Reasoning { TrimReason::Tokens } else { TrimReason::Images };
        run.append(context::trimmed(&context.conversation, reason, trim));
    }
    Ok(())
}
