//! Pins the rarer shapes of format version 1. The end-to-end fixture has one record of each kind.

use candor_session::record::Entry;

#[test]
fn rare_records_are_read_and_written_as_they_were() {
    for line in include_str!("format_v1.jsonl").lines() {
        assert_eq!(Entry::decode(1, line).expect(line).encode().unwrap(), line);
    }
}

#[test]
fn variables_that_an_older_server_journalled_are_kept_from_the_model() {
    let lines = [
        r#"[1,0,0,{"CallOpened":{"name":"bash_run","kind":"exec"}}]"#,
        r#"[1,0,0,{"CallMade":{"call":"call_1","name":"bash_run","arguments":"{\"command\":\"make\",\"timeout\":null,\"cwd\":null,\"env\":{\"TOKEN\":\"CANARY\"}}","native_id":null}}]"#,
    ];
    let mut state = candor_session::State::default();
    (1..).zip(lines).for_each(|(id, line)| state.apply(&Entry::decode(id, line).unwrap()));
    let told = &state.calls.get(candor_protocol::CallId(1)).unwrap().brief;
    assert!(told.contains("TOKEN") && !told.contains("CANARY"), "{told}");
}

#[test]
fn a_command_that_an_older_server_listed_has_an_unknown_reach() {
    let call =
        r#""call_id":"call_1","turn_id":null,"agent_id":"","tool_name":"bash_run","kind":"exec","state":"completed""#;
    let line = |more| format!(r#"[1,1,0,{{"Reverted":{{"files":null,"not_undone":[{{{call}{more}}}]}}}}]"#);
    assert_eq!(Entry::decode(1, &line("")).unwrap().encode().unwrap(), line(r#","reach":"unknown""#));
}

#[test]
fn a_quiet_command_needs_format_2_and_no_other_does() {
    let format = |turn: u64, arguments: &str| {
        let made = serde_json::json!({"call": "call_1", "name": "bash_run", "arguments": arguments, "native_id": null});
        Entry::decode(2, &format!(r#"[1,{turn},0,{{"CallMade":{made}}}]"#)).unwrap().format()
    };
    assert_eq!(format(0, r#"{"command": "bash", "quiet": true}"#), 2);
    assert_eq!(format(0, r#"{"command": "bash", "tty": true}"#), 1);
    // A model's own arguments make nothing quiet.
    assert_eq!(format(1, r#"{"command": "bash", "quiet": true}"#), 1);
}

#[test]
fn a_failure_that_an_older_server_stored_says_whether_waiting_may_help() {
    use candor_protocol::{Effects, Failure};
    use candor_session::{State, ending::Cause};

    for (cause, transient) in [(Cause::StorageUnavailable, true), (Cause::MissingKey, false)] {
        let origin = State::default().origin(Default::default());
        let mut stored = serde_json::json!(cause.failure(origin, Effects::unvouched()));
        assert_eq!(stored.as_object_mut().unwrap().remove("transient"), Some(transient.into()));
        assert_eq!(serde_json::from_value::<Failure>(stored).unwrap().transient, transient);
    }
}
