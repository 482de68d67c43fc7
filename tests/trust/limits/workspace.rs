//! How much of a workspace's instructions the model is given, and how much one event of a watch holds.

use std::{fs, iter};

use super::{KIB, MEMORY_CAP, capped, text};
use crate::harness::*;

#[test]
fn agents_md() {
    let rig = capped(MEMORY_CAP).start();
    for (bytes, is_cut) in [(16_001, true), (16_000, false)] {
        rig.write("AGENTS.md", text(bytes));
        rig.session(script![]).prompt("Go.").ok();
        let system = rig.model.last().system();
        assert_eq!((system.contains(&text(16_000)), system.contains("The file goes on.")), (true, is_cut));
    }
}

#[test]
fn agents_md_below_and_above_the_workspace() {
    let rig = capped(MEMORY_CAP).start();
    rig.sh("git init -q; for n in {1..9}; do mkdir d; cd d; echo Rule $n. > AGENTS.md; done; mkdir d; touch d/file");
    let rules =
        || Vec::from_iter((1..=9).filter(|n| rig.model.last().json.to_string().contains(&format!("Rule {n}."))));
    let deepest = "d/".repeat(10);
    rig.session(script![call("file_read", json!({"path": format!("{deepest}file")}))]).prompt("Go.").ok();
    assert_eq!(rules(), Vec::from_iter(2..=9));
    rig.session_with(json!({"repo_path": rig.repo.join(deepest)}), script![]).prompt("Go.").ok();
    assert_eq!(rules(), Vec::from_iter(2..=9));
}

#[test]
fn skills() {
    let rig = capped(MEMORY_CAP).start();
    let skill =
        |n: usize, header: String| rig.write(&format!(".agents/skills/{n:02}/SKILL.md"), format!("---\n{header}---\n"));
    let header = |bytes| format!("{}\n", &format!("description: Heron.\nnote: {}", text(bytes))[..bytes - 1]);
    for past in [0, 1] {
        (2..50 + past).for_each(|n| skill(n, "description: Plain.\n".to_owned()));
        skill(0, format!("description: {}\n", "é".repeat(1024 + past)));
        skill(1, header(32 * KIB + past));
        let notices = json!(rig.session(script![]).prompt("Go.").ok().all("Notice")).to_string();
        let system = rig.model.last().system();
        assert_eq!(system.matches("/SKILL.md): ").count(), 50);
        assert_eq!((system.matches('é').count(), system.contains("é…")), (1024 - past, past == 1));
        assert_eq!(system.contains("Heron."), past == 0);
        for words in ["the first 50 skills", "over 32 KiB"] {
            assert_eq!(notices.contains(words), past == 1, "{notices}");
        }
    }
}

#[test]
fn one_event_of_a_watch() {
    let rig = capped(MEMORY_CAP).start();
    let session = rig.session(script![]);
    // The folder arrives in one rename, so it and all of its files are one event.
    let arrival = |folder: &str, lengths: &[usize]| {
        let outside = rig.folder().join(folder);
        fs::create_dir(&outside).unwrap();
        for (n, length) in lengths.iter().enumerate() {
            fs::write(outside.join(format!("{n:0width$}", width = length - "a/".len())), "").unwrap();
        }
        let mut watch = session.get("/files/watch").stream();
        let mut events = iter::from_fn(|| watch.next_frame()).filter(|frame| frame.starts_with("event: "));
        assert_contains(events.next().unwrap(), "ready");
        fs::rename(outside, rig.repo.join(folder)).unwrap();
        let event: Value = serde_json::from_str(events.next().unwrap().split_once("data: ").unwrap().1).unwrap();
        (event["paths"].list().len(), event["overflow"] == true)
    };
    assert_eq!(arrival("a", &[5; 1000]), (0, true));
    assert_eq!(arrival("b", &[5; 999]), (1000, false));
    let mut lengths = [256; 128 * KIB / 256];
    assert_eq!(arrival("c", &lengths), (0, true));
    lengths[0] -= "d".len();
    assert_eq!(arrival("d", &lengths), (1 + lengths.len(), false));
}
