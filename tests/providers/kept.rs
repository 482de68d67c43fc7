//! What a compaction keeps, whatever the summary says and however it ends.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{is_for_a_summary, most, on, strict};
use crate::harness::*;

fn read_skill(rig: &Rig, name: &str, padding: usize) -> Part {
    let path = format!(".agents/skills/{name}/SKILL.md");
    rig.write(&path, format!("# A skill\n\n{}The last step of {name}.\n", "Take care.\n".repeat(padding)));
    call("file_read", json!({"path": path}))
}

#[test]
fn a_summary_that_is_not_whole_is_never_used() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        for broken in [reply!["Half a summ", Part::OutputLimit], reply!["Half a summ", bash("ls")]] {
            strict(&rig, vec![], move |request| is_for_a_summary(request).then(|| broken.clone()));
            let session = rig.session_with(on(provider), script![]);
            session.prompt("An old request.").ok();
            session.prompt("Go on.").ok();
            assert_eq!(session.post("/compact", json!({})).ok()["left_out"]["by_digest"], true);
            session.prompt("Next.").ok();
            assert_contains(rig.model.last().text(), "An old request.");
            assert_lacks(rig.model.last().text(), "Half a summ");
        }
    }
}

#[test]
fn a_summary_that_was_cut_is_asked_for_again_with_more_room() {
    let rig = Rig::start();
    let session = rig.session(script!["Done.", reply![thinking("Hm."), "Half", Part::OutputLimit], "All of it."]);
    session.prompt("Go.").ok();
    session.post("/compact", json!({})).ok();
    let cap = |index| rig.model.request(index).json["max_tokens"].as_u64().unwrap();
    assert!(cap(2) > cap(1));
    session.prompt("Next.").ok();
    assert_contains(rig.model.last().text(), "All of it.");
}

#[test]
fn the_retry_of_a_summary_takes_nothing_from_the_turns_text() {
    let rig = Setup::new().provider("context_window = 8192").start();
    let (steps, summaries) = (AtomicUsize::new(0), AtomicUsize::new(0));
    strict(&rig, vec![], move |request| match is_for_a_summary(request) {
        true => (summaries.fetch_add(1, Relaxed) == 0).then(|| Http::error(503).into()),
        false => {
            let step = steps.fetch_add(1, Relaxed);
            (step < 6).then(|| reply!["plum ".repeat(1000), bash(format!("echo {step}"))])
        }
    });
    let session = rig.session(script![]);
    let turn = session.prompt("Go.").ok();
    assert_eq!(turn.all("ProviderRetry").len(), 1);
    let view = session.get(&format!("/turns/{}", turn.id)).ok();
    assert_eq!((view["text"].str().matches("plum").count(), view["final_text"].str()), (6000, "Done."));
}

#[test]
fn a_skill_is_kept_whatever_the_letter_case_of_its_file() {
    let rig = Rig::start();
    let path = ".agents/skills/deploy/skill.md";
    rig.write(path, "Deploys.\nThe last step.\n");
    strict(&rig, vec![call("file_read", json!({"path": path}))], |_| None);
    let session = rig.session(script![]);
    session.prompt("Go.").ok();
    session.prompt("Go on.").ok();
    session.post("/compact", json!({})).ok();
    session.prompt("Go on.").ok();
    assert_contains(rig.model.last().text(), "The last step.");
}

#[test]
fn running_tasks_and_the_skill_in_use_outlast_two_compactions() {
    let rig = Rig::start();
    let task = call("bash_run", json!({"command": "sleep 600 # serve", "run_in_background": true}));
    strict(&rig, vec![read_skill(&rig, "old", 1), "Done.".into(), read_skill(&rig, "deploy", 100), task], |_| None);
    let session = rig.session(script![]);
    session.prompt("One thing.").ok();
    session.prompt("Another.").ok();
    let task = session.get("/tasks").ok()["tasks"][0]["task_id"].str().to_owned();
    for _ in 0..2 {
        session.post("/compact", json!({})).ok();
        rig.model.script(script!["Done."]);
        session.prompt("Go on.").ok();
        let text = rig.model.last().text();
        for kept in [&task, "sleep 600 # serve", "The last step of deploy."] {
            assert_eq!(text.matches(kept).count(), 1, "{kept} in {text}");
        }
        assert_lacks(text, "The last step of old.");
    }
}

#[test]
fn a_skill_is_not_pruned_with_old_output_unless_it_would_fill_the_window() {
    for (padding, kept) in [(100, "The last step of deploy."), (1000, "deploy/SKILL.md")] {
        let rig = Setup::new().provider("context_window = 8192").start();
        let mut steps = vec![read_skill(&rig, "deploy", padding)];
        steps.extend((1..=20).map(|step| bash(format!("seq {step}000 {step}400"))));
        strict(&rig, steps, |_| None);
        assert!(!rig.session(script![]).prompt("Go.").ok().all("ContextTrimmed").is_empty());
        for request in rig.model.requests().iter().skip(1).filter(|request| !is_for_a_summary(request)) {
            assert_contains(request.text(), kept);
        }
        assert!(most(&rig, Request::tokens) <= 8192);
    }
}
