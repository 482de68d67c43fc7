//! Bad requests are refused with their cause, and change nothing. Good ones are read however they were saved.

use super::as_people_save_it;
use crate::harness::*;

#[test]
fn a_wrong_option_is_refused_by_name() {
    let rig = Rig::start();
    rig.write("file", "");
    for (field, value, status) in [
        ("repo_pth", json!("."), 422),
        ("repo_path", json!(rig.repo.join("absent")), 422),
        ("repo_path", json!(rig.repo.join("file")), 422),
        ("repo_path", json!("a\0b"), 422),
        ("approval_policy", json!("maybe"), 422),
        ("approval_timeout_seconds", json!(0), 422),
        ("max_steps", json!(-1), 422),
        ("max_steps", json!(10_001), 422),
        ("model", json!("no-slash"), 422),
        ("blocked_tools", json!(["bash_rum"]), 422),
        ("fatal_tools", json!("bash_run"), 422),
        ("metadata", json!([]), 422),
        ("title", json!("t".repeat(1025)), 413),
        ("instructions", json!("i".repeat(65 << 10)), 413),
    ] {
        assert_contains(rig.server.post("/sessions", json!({field: value})).refused(status), field);
    }
    assert_eq!(rig.server.get("/sessions").ok()["sessions"], json!([]));
}

#[test]
fn a_wrong_prompt_is_refused_by_name() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    for (body, field, status) in [
        (json!({}), "prompt", 422),
        (json!({"prompt": " \n"}), "prompt", 422),
        (json!({"prompt": 7}), "prompt", 422),
        (json!({"prompt": "p".repeat((4 << 20) + 1)}), "prompt", 413),
        (json!({"prompt": "Go.", "strem": false}), "strem", 422),
        (json!({"prompt": "Go.", "if_busy": "wait"}), "if_busy", 422),
        (json!({"prompt": "Go.", "images": [{"data": "%%"}]}), "images[0].data", 422),
    ] {
        assert_contains(session.post("/prompt", body).refused(status), field);
    }
    assert_eq!((session.journal().len(), rig.model.count()), (0, 0));
}

#[test]
fn a_body_that_is_broken_too_deep_or_too_large_changes_nothing() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    let padded = |bytes: usize| [br#"{"prompt": "Go."}"#.to_vec(), vec![b' '; bytes - 17]].concat();
    for (body, status, cause) in [
        (br#"{"prompt": "Go."#.to_vec(), 400, "not JSON"),
        (br#"{"prompt": "Go."} {}"#.to_vec(), 400, "not JSON"),
        (br#"{"prompt": "\ud800"}"#.to_vec(), 400, "not JSON"),
        (b"{\"prompt\": \"caf\xe9\"}".to_vec(), 400, "UTF-8"),
        (b"[]".to_vec(), 422, "object"),
        (vec![b'['; 1 << 20], 400, "deep"),
        (format!("{{\"images\": [{}0]}}", "0,".repeat(300_000)).into(), 413, "values"),
        (padded((32 << 20) + 1), 413, "33554432"),
    ] {
        assert_contains(session.send("POST", "/prompt", body.clone()).refused(status), cause);
        assert_contains(rig.server.send("POST", "/sessions", body).refused(status), cause);
    }
    let unannounced = futures_util::stream::iter((0..33).map(|_| Ok::<_, std::io::Error>(vec![b' '; 1 << 20])));
    session.send("POST", "/prompt", reqwest::Body::wrap_stream(unannounced)).refused(413);

    assert_eq!((session.journal().len(), rig.model.count()), (0, 0));
    assert_eq!(rig.server.get("/sessions").ok()["sessions"].list().len(), 1);
    session.send("POST", "/prompt", padded(32 << 20)).stream().turn().ok();
}

#[test]
fn json_is_read_as_people_save_and_send_it() {
    let rig = Rig::start();
    let text = "{\n\t\"title\": \"Café 🦀\",\n\t\"approval_policy\": \"YOLO\",\n\t\"blocked_tools\": [\"Bash_Run\"],\n\
        \t\"max_steps\": null\n}\n";
    let wanted =
        json!({"title": "Café 🦀", "approval_policy": "yolo", "blocked_tools": ["bash_run"], "max_steps": 200});
    let curl = rig.server.with("content-type", "application/x-www-form-urlencoded");
    for body in as_people_save_it(text) {
        curl.send("POST", "/sessions", body).ok().assert_fits(wanted.clone());
    }
}

#[test]
fn a_nul_in_a_label_is_kept_on_either_database() {
    let rig = Rig::start();
    let labels = json!({"title": "a\0b", "metadata": {"\0": "\0"}});
    rig.server.create(labels.clone()).get("").ok().assert_fits(labels);
}

#[test]
fn what_does_not_exist_is_a_problem_too() {
    let rig = Rig::start();
    for path in ["/sessions/nonesuch", "/sessions/%00", "/sessions/%ff/turns", "/failures/%00", "/nonesuch/route"] {
        rig.server.get(path).refused(404);
    }
    let wrong_method = rig.server.delete("/sessions");
    wrong_method.refused(405);
    assert_contains(wrong_method.header("allow"), "POST");
}
