//! Sessions, turns and messages, read back in pages.

use crate::harness::*;

/// Every item of a list, fetched two at a time.
fn all_pages(client: &Client, path: &str, field: &str) -> Vec<Value> {
    let (mut items, mut cursor) = (Vec::new(), String::new());
    for _ in 0..20 {
        let page = client.get(&format!("{path}?limit=2&cursor={cursor}")).ok();
        assert!(page[field].list().len() <= 2, "{page}");
        items.extend_from_slice(page[field].list());
        let Some(next) = page["next_cursor"].as_str() else { return items };
        next.clone_into(&mut cursor);
    }
    panic!("the pages of {path} never end");
}

fn column(items: &[Value], field: &str) -> Value {
    items.iter().map(|item| item[field].clone()).collect()
}

#[test]
fn sessions_are_listed_newest_first() {
    let rig = Rig::start();
    for title in ["a", "b", "c", "d", "e"] {
        rig.server.create(json!({"title": title}));
    }
    assert_eq!(column(&all_pages(&rig.server, "/sessions", "sessions"), "title"), json!(["e", "d", "c", "b", "a"]));
}

#[test]
fn turns_and_messages_are_listed_oldest_first() {
    let rig = Rig::start();
    let session = rig.session(script!["A", Http::error(401), "C", "D"]);
    for prompt in ["a", "b", "c", "d"] {
        session.prompt(prompt);
    }
    let turns = all_pages(&rig.server, &session.path("/turns"), "turns");
    assert_eq!(column(&turns, "status"), json!(["completed", "failed", "completed", "completed"]));
    assert_eq!(column(&turns, "text"), json!(["A", "", "C", "D"]));
    let messages = session.get("/messages").ok();
    assert_eq!(column(messages["messages"].list(), "content"), json!(["a", "A", "b", "c", "C", "d", "D"]));

    let first = session.get("/messages?limit=3").ok();
    let rest = session.get(&format!("/messages?cursor={}", first["next_cursor"].str())).ok();
    assert_eq!([first["messages"].list(), rest["messages"].list()].concat(), messages["messages"].list());
}

#[test]
fn bad_paging_is_refused_by_name() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    for path in ["/sessions".to_owned(), session.path("/turns"), session.path("/messages")] {
        for query in ["limit=0", "limit=1001", "limit=-1", "limit=many", "cursor=%27", "page=2"] {
            assert_contains(rig.server.get(&format!("{path}?{query}")).refused(422), query.split('=').next().unwrap());
        }
    }
    session.get("/turns/7").refused(404);
    session.get("/turns/nonesuch").refused(404);
}

#[test]
fn a_page_that_reloads_in_mid_turn_follows_on_with_no_gap() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![
        reply![thinking("Hm."), "Running.", bash("echo plum")],
        reply!["Voided.", CUT],
        reply!["It is ", &gate, "a plum."],
    ]);
    session.start("Go.").until_fits(json!({"content": "It is "}));
    let page = session.get("/messages").ok();
    page["messages"].assert_fits(json!([
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": "Running.", "thinking": "Hm.", "tool_calls": [
            {"tool_name": "bash_run", "arguments": {"command": "echo plum"}, "result": {"outcome": "completed"}}
        ]},
        {"role": "assistant", "content": "It is "},
    ]));
    gate.open();
    let mut rest = session.events(&format!("?after={}", page["last_event_id"]));
    assert_eq!(rest.until("StreamDelta")["content"], "a plum.");
    let turn_id = rest.until("TurnEnd")["turn_id"].clone();
    assert_eq!(session.get(&format!("/turns/{}", turn_id.str())).ok()["text"], "Running.It is a plum.");
}
