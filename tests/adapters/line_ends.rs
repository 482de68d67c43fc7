//! No stream holds a raw character that some client takes for the end of a line.

use super::*;

const LINE_ENDS: [char; 9] = ['\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

/// Reads until a frame's data holds `text`, once it is decoded.
#[track_caller]
fn check(mut stream: Stream, text: &str) {
    let encoded = json!(text).to_string();
    loop {
        let frame = stream.next_frame().expect("the text comes before the end");
        assert!(!frame.contains(LINE_ENDS), "{frame:?}");
        let data = frame.lines().find_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data:")?).ok());
        if data.is_some_and(|data| data.to_string().contains(&encoded)) {
            return;
        }
    }
}

#[test]
fn line_ends_are_escaped_in_every_stream() {
    let (rig, text) = (Rig::start(), format!("é\\{}…", String::from_iter(LINE_ENDS)));
    rig.model.fallback(text.clone());
    let session = rig.session(script![]);
    check(session.start("Go."), &text);
    check(session.events("?after=0"), &text);
    for (id, (route, request)) in ["a", "b"].into_iter().zip(PROTOCOLS) {
        check(rig.server.post(route, request(id, "Hi.", json!({}))).stream(), &text);
    }

    let mut changes = session.get("/files/watch").stream();
    while !changes.next_frame().unwrap().contains("ready") {}
    rig.write("a\u{2028}b", "");
    check(changes, "a\u{2028}b");
}
