//! How much a model's call may hold, and how much a page or a hook may answer.

use std::fs;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{KIB, MEMORY_CAP, MIB, capped, sized, text};
use crate::harness::*;

/// `attempt(bound + 1)` is an error that says `words`, and the same session then takes `attempt(bound)`.
#[track_caller]
fn check_call(rig: &Rig, bound: usize, words: &str, attempt: impl Fn(usize) -> Part) {
    let options = json!({"ask_user": true, "web_fetch": true});
    let session = rig.session_with(options, script![attempt(bound + 1), attempt(bound)]);
    let results = session.start("Go.").filter_map(|event| {
        if event["type"] == "QuestionAsked" {
            session.post("/answers", json!({"call_id": event["call_id"], "answer": "Yes."})).ok();
        }
        (event["type"] == "ToolResultDelta").then_some(event)
    });
    let [past, at] = <[Value; 2]>::try_from(results.collect::<Vec<_>>()).unwrap();
    assert_eq!(
        (&past["is_error"], &at["is_error"]),
        (&json!(true), &json!(false)),
        "{:.300}",
        at["display_result"].str()
    );
    assert_contains(past["display_result"].str(), words);
}

#[test]
fn questions_and_lists() {
    let rig = capped(MEMORY_CAP).start();
    let ask =
        |question: String, options: Vec<String>| call("ask_user", json!({"question": question, "options": options}));
    check_call(&rig, 8 * KIB, "8192", |bytes| ask(text(bytes), vec![]));
    check_call(&rig, 16, "16", |count| ask(text(1), (1..=count).map(text).collect()));
    check_call(&rig, 512, "512", |bytes| ask(text(1), vec![text(bytes)]));
    check_call(&rig, 16 * KIB, "16384", |bytes| {
        call("todo_write", json!({"tasks": [{"title": text(bytes - "[pending] ".len()), "status": "pending"}]}))
    });
}

#[test]
fn edits() {
    let rig = capped(MEMORY_CAP).provider("context_window = 4000000").start();
    let adding = |name: &str, line: &str| format!("--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{line}\n");
    let patch = |patch: String| call("file_patch", json!({"patch": patch}));
    check_call(&rig, MIB, "1 MiB", |bytes| patch(adding("big", &text(bytes - adding("big", "").len()))));
    check_call(&rig, 100, "100 files", |count| patch((0..count).map(|n| adding(&format!("file-{n}"), "a")).collect()));
    assert_eq!(fs::read_dir(&rig.repo).unwrap().count(), 1 + 100);
    check_call(&rig, 500_000, "500000", |lines| {
        rig.write(&lines.to_string(), format!("old{}", "\n".repeat(lines)));
        call("file_patch", json!({"path": lines.to_string(), "patch": "@@ -1,2 +1,2 @@\n-old\n+new\n \n"}))
    });
}

#[test]
fn what_a_patch_touches() {
    let rig = capped(MEMORY_CAP).start();
    let patch = |patch: String| call("file_patch", json!({"path": "lines", "patch": patch}));
    rig.write("lines", "old\n".repeat(11));
    check_call(&rig, 10, "10 hunks", |count| {
        patch((1..=count).map(|n| format!("@@ -{n},0 +{} @@\n+new\n", 2 * n)).collect())
    });
    // Ignored, so that no snapshot spends time on them.
    rig.sh("echo '*.bin' > .gitignore; truncate -s 16M 0.bin 1.bin; truncate -s 1 2.bin");
    check_call(&rig, 2, "32 MiB", |count| {
        let deletions = String::from_iter((0..count).map(|n| format!("*** Delete File: {n}.bin\n")));
        call("file_patch", json!({"patch": format!("*** Begin Patch\n{deletions}*** End Patch")}))
    });
}

#[test]
fn an_edits_preview() {
    let rig = capped(MEMORY_CAP).provider("context_window = 4000000").start();
    let preview = |diffs: &[String]| {
        let patch = call("file_patch", json!({"patch": diffs.concat()}));
        let session = rig.session_with(json!({"approval_policy": "auto"}), script![patch]);
        session.start("Go.").until("ApprovalRequest")["preview"].str().to_owned()
    };
    let adding = |name: usize, bytes| {
        let opening = format!("--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+");
        format!("{opening}{}\n", text(bytes - opening.len() - 1))
    };
    assert_contains(preview(&[adding(0, 64_001)]), "The preview ends here.");
    let mut diffs = Vec::from_iter((0..512_000 / 64_000).map(|name| adding(name, 64_000)));
    diffs.push(adding(8, 100));
    let shown = preview(&diffs);
    assert_eq!(diffs.iter().position(|diff| !shown.contains(diff)), Some(8));
    assert_contains(shown.rsplit_once("+++ b/8").unwrap().1, "The whole change is +1 -0 lines.");
}

#[test]
fn fetched_pages() {
    let (rig, site) = (capped(MEMORY_CAP).start(), Site::start());
    let url = |path: &str| format!("http://{}/{path}", site.host);
    let fetch = |url: String| call("web_fetch", json!({"url": url}));
    check_call(&rig, 8 * KIB, "8192", |bytes| fetch(url(&text(bytes - url("").len()))));
    check_call(&rig, 3 * MIB, "3 MiB", |bytes| {
        fs::write(site.folder.path().join(bytes.to_string()), text(bytes)).unwrap();
        fetch(url(&bytes.to_string()))
    });
    let port = listen(|socket| async move {
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while socket.read_line(&mut head).await? > "\r\n".len() {}
        let status = match head.split(['/', ' ']).nth(2).unwrap().parse::<u8>().unwrap() {
            0 => "200 OK".to_owned(),
            left => format!("302 Found\r\nLocation: /{}", left - 1),
        };
        socket.write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\nHere.").as_bytes()).await
    });
    check_call(&rig, 10, "10 times", |redirects| fetch(format!("http://127.0.0.1:{port}/{redirects}")));
}

#[test]
fn hooks() {
    let hooks = |count: usize, seconds: u64| {
        let hook = |on| format!("[[hooks]]\non = '{on}'\ntimeout_seconds = {seconds}\ncommand = ['cat', 'answer']\n");
        capped(MEMORY_CAP).toml(hook("prompt") + &hook("after_tool").repeat(count - 1))
    };
    assert_contains(hooks(33, 300).prepare().server.refuses_to_start(), "at most 32");
    assert_contains(hooks(32, 301).prepare().server.refuses_to_start(), "1 to 300");
    let rig = hooks(32, 300).start();
    let prompt = |bytes| {
        let answer = sized(bytes, |text| json!({"context": text}));
        fs::write(rig.folder().join("answer"), answer.to_string()).unwrap();
        rig.session(script![]).post("/prompt", json!({"prompt": "Go.", "stream": false}))
    };
    assert_eq!(prompt(16 * KIB + 1).expect(403)["code"], "hook_failed");
    prompt(16 * KIB).ok();
    assert_contains(rig.model.last().text(), &text(15 * KIB));
}
