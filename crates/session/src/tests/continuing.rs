//! Cuts each generated turn at every record, continues it on a new server, and compares it with the turn that was not cut.

use std::collections::{BTreeMap, BTreeSet};

use candor_protocol::{CallId, ContinueReason, Outcome, TurnId, wire_name};

use super::{
    checks::audit,
    script::Script,
    server::{Server, World},
};
use crate::record::{Entry, RESTART, Record, Verdict};

const SEEDS: u64 = 150;

#[test]
fn a_turn_cut_at_any_record_makes_the_same_calls_and_gets_the_same_ending() {
    let mut seen = BTreeSet::new();
    for script in (0..SEEDS).map(Script::new) {
        let whole = Server::new(script).run();
        seen.extend(endings(&whole.journal).into_values());
        for length in 1..whole.journal.len() {
            // The call that the next record tells of may have taken effect by now, or not.
            let (before, after) = (&whole.worlds[length - 1], &whole.worlds[length]);
            for world in [Some(before), (before.effects != after.effects).then_some(after)].into_iter().flatten() {
                seen.insert(check(script, &whole, &whole.journal[..length], world).to_owned());
            }
        }
    }
    let kinds = "completed, cancelled, tool_fatal, timed_out, context_overflow, budget, max_steps, max_output, \
        repeated_calls, invalid_output, it goes on, an effect is unknown, an edit was not applied";
    let missed: Vec<_> = kinds.split(", ").filter(|kind| !seen.iter().any(|seen| seen.starts_with(kind))).collect();
    assert_eq!(missed, [""; 0], "no script reached these");
}

#[test]
fn on_a_runner_a_cut_in_the_middle_of_a_command_changes_nothing() {
    let mut cut_commands = 0;
    for script in (0..SEEDS / 3).map(|seed| Script { has_runner: true, ..Script::new(seed) }) {
        let whole = Server::new(script).run();
        for length in 1..whole.journal.len() {
            let cut = &whole.journal[..length];
            if unfinished_calls(cut).1.values().any(|(name, _)| *name == "bash_run") {
                cut_commands += usize::from(check(script, &whole, cut, &whole.worlds[length - 1]) == "it goes on");
            }
        }
    }
    assert!(cut_commands > 50, "{cut_commands}");
}

#[test]
fn a_cut_repeats_no_check_and_no_question_and_never_makes_an_unchecked_turn_completed() {
    let mut seen = BTreeSet::new();
    for script in (0..SEEDS / 2).map(|seed| Script { has_checks: true, has_runner: seed % 2 == 0, ..Script::new(seed) })
    {
        let whole = Server::new(script).run();
        seen.extend(endings(&whole.journal).into_values());
        for length in 1..whole.journal.len() {
            let (cut, world) = (&whole.journal[..length], &whole.worlds[length - 1]);
            audit(&Server::restart(script, cut, world.clone(), ContinueReason::Crash).run());
            // An edit that is lost needs no check, and the order of agents decides when a task ends.
            if !script.is_interleaved && unfinished_calls(cut).1.values().all(|(name, _)| *name != "file_write") {
                seen.insert(check(script, &whole, cut, world).to_owned());
            }
        }
    }
    let kinds = ["checks_failed", "completed with None", "it goes on", "an effect is unknown"];
    assert!(kinds.iter().all(|kind| seen.contains(*kind)), "{seen:?}");
}

/// Says which case the cut was.
fn check(script: Script, whole: &Server, cut: &[Entry], world: &World) -> &'static str {
    let continued = Server::restart(script, cut, world.clone(), ContinueReason::Crash).run();
    let (added, place) = (&continued.journal[cut.len()..], format!("{script:?}, cut after {:?}", cut.last()));
    let (turn, unfinished) = unfinished_calls(cut);
    let is_stopping = cut.iter().any(|entry| entry.by.turn == turn && matches!(entry.record, Record::Stopping { .. }));

    let ends_with_server = |name: &str| name == "mcp__a__b" || (name == "bash_run" && !script.has_runner);
    if !is_stopping && unfinished.values().any(|(name, _)| ends_with_server(name)) {
        assert_eq!(endings(added)[&format!("{turn:?}")], "interrupted", "{place}");
        assert!(started(added).is_empty() && continued.world.effects == world.effects, "{place}");
        assert!(!added.iter().any(|entry| matches!(entry.record, Record::Asked { .. })), "{place}");
        return "an effect is unknown";
    }
    let outline =
        |server: &Server| (endings(&server.journal).into_values().collect::<Vec<_>>(), started(&server.journal));
    assert_eq!(outline(&continued), outline(whole), "{place}");
    let count = added.iter().filter(|entry| matches!(entry.record, Record::Continued { .. })).count();
    assert_eq!(count, usize::from(turn.is_some() && !is_stopping), "{place}");

    let mut expected = sorted(&whole.world.effects);
    let mut case = "it goes on";
    for (&id, &(_, label)) in unfinished.iter().filter(|(_, (name, _))| *name == "file_write") {
        let was_applied = world.files.contains_key(label);
        assert_eq!(result_of(added, id), (Outcome::Completed, !was_applied), "{place}");
        if !was_applied {
            expected.retain(|effect| effect != label);
            case = "an edit was not applied";
        }
    }
    assert_eq!(sorted(&continued.world.effects), expected, "{place}");
    case
}

#[test]
fn an_edit_whose_file_is_neither_as_before_nor_as_after_ends_the_turn() {
    let mut tried = 0;
    for script in (0..20).map(Script::new) {
        let whole = Server::new(script).run();
        for (place, entry) in whole.journal.iter().enumerate() {
            let Record::Started { call, edit: Some(edit), .. } = &entry.record else { continue };
            let mut world = whole.worlds[place].clone();
            world.files.insert(edit[0].path.clone(), "changed by hand".into());
            let continued = Server::restart(script, &whole.journal[..=place], world, ContinueReason::Crash).run();
            assert_eq!(result_of(&continued.journal, *call).0, Outcome::Unknown);
            assert_eq!(endings(&continued.journal)[&format!("{:?}", entry.by.turn)], "interrupted");
            tried += 1;
        }
    }
    assert!(tried > 10);
}

#[test]
fn only_crashes_with_no_progress_between_them_are_counted() {
    let script =
        (0..).map(Script::new).find(|script| script.reply("root", 0).faults == 0 && script.is_interleaved).unwrap();
    let ask_and_restart = |mut server: Server, reason| {
        server.make_a_move();
        Server::restart(script, &server.journal, server.world, reason)
    };
    let after = |server, times, reason| (0..times).fold(server, |server, _| ask_and_restart(server, reason));

    let server = after(after(Server::new(script), 10, ContinueReason::Handover), 3, ContinueReason::Crash);
    let voided = |entry: &&Entry| matches!(&entry.record, Record::Retrying { attempt: 1, code, .. } if code == RESTART);
    assert_eq!((server.state.goes_on(), server.journal.iter().filter(voided).count()), (true, 13));

    let mut replied = Server::restart(script, &server.journal, World::default(), ContinueReason::Handover);
    assert!(replied.make_a_move() && replied.make_a_move());
    assert!(Server::restart(script, &replied.journal, World::default(), ContinueReason::Crash).state.goes_on());

    let given_up = after(server, 1, ContinueReason::Crash);
    assert_eq!(Vec::from_iter(endings(&given_up.journal).into_values()), ["interrupted"]);
}

/// The turn that is running at the end of a journal, and the tool and label of each of its calls that is still running.
fn unfinished_calls(journal: &[Entry]) -> (Option<TurnId>, BTreeMap<CallId, (&str, &str)>) {
    let (mut turn, mut made, mut running) = (None, BTreeMap::new(), BTreeMap::new());
    for entry in journal {
        match &entry.record {
            Record::Began(_) => turn = entry.by.turn,
            Record::Ended(_) if entry.by.agent.is_root() && entry.by.turn == turn => {
                (turn, running) = Default::default()
            }
            Record::CallMade { call, name, arguments, .. } => {
                _ = made.insert(*call, (name.as_str(), arguments.as_str()))
            }
            Record::Started { call, .. } => _ = running.insert(*call, made[call]),
            Record::Settled { call, result, .. } if result.outcome != Outcome::Running => _ = running.remove(call),
            Record::TaskEnded(task) => _ = running.remove(&CallId(task.task_id.0)),
            _ => {}
        }
    }
    (turn, running)
}

/// How each run ended: a turn by its id, and a child by its goal.
fn endings(journal: &[Entry]) -> BTreeMap<String, String> {
    let (mut goals, mut endings) = (BTreeMap::new(), BTreeMap::new());
    for entry in journal {
        if let Record::ChildBegan { goal, .. } = &entry.record {
            goals.insert(entry.by.agent, goal.clone());
        }
        let Record::Ended(ended) = &entry.record else { continue };
        let run = if entry.by.agent.is_root() {
            Some(format!("{:?}", entry.by.turn))
        } else {
            goals.get(&entry.by.agent).cloned()
        };
        let ending = match &ended.verdict {
            Verdict::Completed { output, .. } => format!("completed with {output:?}"),
            Verdict::Blocked { reason, .. } => wire_name(reason),
            Verdict::Failed(failure) => wire_name(failure.code),
        };
        assert!(run.is_none_or(|run| endings.insert(run, ending).is_none()), "a second ending: {entry:?}");
    }
    endings
}

/// The label of each call that started, once for each time.
fn started(journal: &[Entry]) -> Vec<String> {
    let (mut made, mut started) = (BTreeMap::new(), Vec::new());
    for entry in journal {
        match &entry.record {
            Record::CallMade { call, arguments, .. } => _ = made.insert(*call, arguments.clone()),
            Record::Started { call, .. } => started.push(made.remove(call).unwrap_or_default()),
            _ => {}
        }
    }
    sorted(&started)
}

fn result_of(journal: &[Entry], id: CallId) -> (Outcome, bool) {
    let result = |entry: &Entry| match &entry.record {
        Record::Settled { call, result, .. } if *call == id => Some((result.outcome, result.is_error)),
        _ => None,
    };
    journal.iter().find_map(result).unwrap()
}

fn sorted(labels: &[String]) -> Vec<String> {
    let mut labels = labels.to_vec();
    labels.sort_unstable();
    labels
}
