//! `candor acp`, with a test in the editor's place. `tests/frontends` has the official client and `acpx`.

mod asking;
mod calls;
mod endings;
mod sessions;

use std::cell::Cell;

use super::*;

/// The editor's end of `candor acp`.
struct Editor {
    agent: Running,
    last_id: Cell<u64>,
}

impl Editor {
    fn start(rig: &Rig, flags: &[&str]) -> Self {
        Self::able_to(json!({"session": {"notices": {}}}), candor(rig, &["acp"]).args(flags))
    }

    fn able_to(capabilities: Value, command: &mut Command) -> Self {
        let editor = Self { agent: Running::start(command), last_id: Cell::new(0) };
        editor.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": capabilities}));
        editor
    }

    fn write(&self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.agent.type_in(&format!("{message}\n"));
    }

    /// Gives the request's id.
    fn send(&self, method: &str, params: Value) -> u64 {
        self.last_id.set(self.last_id.get() + 1);
        self.write(json!({"id": self.last_id.get(), "method": method, "params": params}));
        self.last_id.get()
    }

    fn messages(&self) -> Vec<Value> {
        let text = Running::read(&self.agent.stdout);
        json_lines(&text[..text.rfind('\n').unwrap_or(0)])
    }

    #[track_caller]
    fn response(&self, id: u64) -> Value {
        eventually("the agent responds", || self.messages().into_iter().find(|message| message["id"] == id))
    }

    /// The agent's `nth` request or notification of this method, from 0.
    #[track_caller]
    fn asked(&self, method: &str, nth: usize) -> Value {
        eventually(method, || self.messages().into_iter().filter(|message| message["method"] == method).nth(nth))
    }

    #[track_caller]
    fn call(&self, method: &str, params: Value) -> Value {
        let response = self.response(self.send(method, params));
        assert!(response["error"].is_null(), "{response}");
        response["result"].clone()
    }

    #[track_caller]
    fn refusal(&self, method: &str, params: Value) -> Value {
        self.response(self.send(method, params))["error"].clone()
    }

    #[track_caller]
    fn new_session(&self, rig: &Rig) -> String {
        self.call("session/new", json!({"cwd": rig.repo, "mcpServers": []}))["sessionId"].str().to_owned()
    }

    #[track_caller]
    fn load(&self, rig: &Rig, session: &str) -> Value {
        self.call("session/load", json!({"sessionId": session, "cwd": rig.repo, "mcpServers": []}))
    }

    fn begin(&self, session: &str, text: &str) -> u64 {
        self.send("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]}))
    }

    #[track_caller]
    fn prompt(&self, session: &str, text: &str) -> Value {
        self.response(self.begin(session, text))
    }

    #[track_caller]
    fn completes(&self, session: &str, text: &str) {
        self.prompt(session, text).assert_fits(json!({"result": {"stopReason": "end_turn"}}));
    }

    fn cancel(&self, session: &str) {
        self.write(json!({"method": "session/cancel", "params": {"sessionId": session}}));
    }

    fn choose(&self, request: &Value, option: &str) {
        self.write(json!({"id": request["id"], "result": {"outcome": {"outcome": "selected", "optionId": option}}}));
    }

    fn updates(&self, kind: &str) -> Vec<Value> {
        let updates = self.messages().into_iter().map(|mut message| message["params"]["update"].take());
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }

    /// Each call as the editor ends up showing it.
    fn calls(&self) -> Vec<Value> {
        // More may arrive between the two reads. In this order, each update has its call.
        let (updates, mut calls) = (self.updates("tool_call_update"), self.updates("tool_call"));
        for update in updates {
            let call = calls.iter_mut().find(|call| call["toolCallId"] == update["toolCallId"]).unwrap();
            call.as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        }
        calls
    }

    fn notices(&self) -> String {
        json!(self.updates("notice")).to_string()
    }

    /// Closes stdin, as an editor does when it quits.
    #[track_caller]
    fn quit(mut self) -> Ran {
        drop(self.agent.child.stdin.take());
        self.agent.end().exits(0)
    }
}

#[test]
fn what_is_no_request_gets_an_error_and_the_next_one_works() {
    let rig = without_server(script![]);
    let editor = Editor::start(&rig, &[]);
    editor.agent.type_in("\r\n{oops\n[1]\n").type_in(&("x".repeat(49 << 20) + "\n"));
    editor.write(json!({"id": "stray/1", "result": {}}));
    editor.write(json!({"method": "_other/notification"}));
    let cases = [
        ("nonesuch", json!({}), -32601, "nonesuch"),
        ("session/new", json!({}), -32602, "cwd"),
        ("session/new", json!({"cwd": "here"}), -32602, "absolute"),
        ("session/new", json!({"cwd": rig.repo.join("nonesuch")}), -32011, "a folder that exists"),
        ("session/load", json!({"cwd": rig.repo, "sessionId": "nonesuch"}), -32002, "no such session"),
        ("session/delete", json!({"sessionId": ".."}), -32002, "no such session"),
        ("session/prompt", json!({"sessionId": "nonesuch", "prompt": []}), -32002, "not open"),
        ("session/prompt", json!({"sessionId": "a", "prompt": [{"type": "audio"}]}), -32602, "audio"),
    ];
    for (method, params, code, cause) in cases {
        assert_contains(editor.refusal(method, params).assert_fits(json!({"code": code}))["message"].str(), cause);
    }
    let unreadable = editor.messages().into_iter().filter(|message| message["id"].is_null());
    assert_eq!(
        unreadable.map(|message| message["error"]["code"].clone()).collect::<Vec<_>>(),
        [-32700, -32600, -32600]
    );
    editor.completes(&editor.new_session(&rig), "Go.");
    assert_eq!(editor.quit().stderr, "");
}

#[test]
fn a_server_that_cannot_start_is_an_error_that_the_editor_can_show() {
    let rig = without_server(script![]);
    let editor = Editor::able_to(json!({}), candor(&rig, &["acp"]).env_remove("CANDOR_CONFIG"));
    assert_contains(editor.refusal("session/new", json!({"cwd": rig.repo}))["message"].str(), "no model is named");
}

#[test]
fn a_prompt_carries_its_images_and_the_files_that_it_names() {
    let rig = without_server(script![reply![thinking("Hm."), "Seen."]]);
    let editor = Editor::start(&rig, &[]);
    let (session, uri) = (editor.new_session(&rig), |name: &str| format!("file://{}/{name}", rig.repo.display()));
    let picture = json!({"type": "image", "mimeType": "image/png", "data": image(&png(8, 8, 1))["data"]});
    let prompt = json!([
        {"type": "text", "text": "Compare "},
        {"type": "resource_link", "name": "a b.txt", "uri": uri("a%20b.txt")},
        {"type": "text", "text": "with"},
        {"type": "resource", "resource": {"uri": uri("c.txt#L1:2"), "text": "unsaved text"}},
        picture,
    ]);
    editor.call("session/prompt", json!({"sessionId": session, "prompt": prompt}));
    let request = rig.model.last();
    assert_contains(request.text(), "Compare a b.txt with c.txt#L1:2");
    assert_contains(request.text(), "unsaved text");
    assert_eq!(request.images().len(), 1);
    assert_eq!(
        [editor.text("agent_thought_chunk"), editor.text("agent_message_chunk"), editor.text("user_message_chunk")],
        ["Hm.", "Seen.", ""]
    );
    editor.load(&rig, &session);
    editor.updates("user_message_chunk")[1].assert_fits(json!({"content": {"type": "image", "mimeType": "image/png"}}));
    editor.call("session/prompt", json!({"sessionId": session, "prompt": [picture]}));
    assert_eq!(rig.model.last().images().len(), 2);
}

#[test]
fn a_request_that_cannot_be_read_is_answered_by_its_id() {
    let rig = without_server(script![bash("touch a")]);
    let editor = Editor::start(&rig, &[]);
    // JavaScript writes half of a surrogate pair like this, when a string was cut inside an emoji.
    editor.agent.type_in("{\"method\": \"session/prompt\", \"params\": {\"text\": \"\\ud83d\"}, \"id\": 901}\n");
    editor.agent.type_in("{\"id\": 902, \"method\": \"session/prompt\", \"params\": {\"te\n");
    assert_eq!([&editor.response(901)["error"]["code"], &editor.response(902)["error"]["code"]], [-32700, -32700]);

    let turn = editor.begin(&editor.new_session(&rig), "Go.");
    let id = &editor.asked("session/request_permission", 0)["id"];
    editor.agent.type_in(&format!("{{\"id\": {id}, \"result\": {{\"outcome\n"));
    editor.response(turn);
    assert!(!rig.exists("a"));
}

#[test]
fn a_message_may_have_48_mib() {
    let rig = without_server(script![]);
    let editor = Editor::start(&rig, &[]);
    for (id, bytes) in [(901, (48 << 20) + 1), (902, 48 << 20)] {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "initialize", "params": {"protocolVersion": 1}});
        let request = request.to_string();
        editor.agent.type_in(&request).type_in(&" ".repeat(bytes - request.len())).type_in("\n");
    }
    assert_contains(editor.response(901)["error"]["message"].str(), "50331648 bytes");
    assert_eq!(editor.response(902)["result"]["protocolVersion"], 1);
}
