//! How much an MCP server may list and answer.

use super::{KIB, MEMORY_CAP, capped, sized, text};
use crate::harness::*;

/// Each result is in a file that is named after its method, and after its cursor if it has one.
const SERVER: &str = r#"
field() { [[ $line =~ \"$1\":\"?([a-z0-9/]+) ]]; value=${BASH_REMATCH[1]}; }
while read -r line; do
    field id; id=$value; field method; file=${value#*/}; field cursor
    [[ $id ]] || continue
    printf '{"jsonrpc":"2.0","id":%-4s,"result":' "$id"; cat "$file$value"; echo }
done"#;

struct Desk(Rig);

impl Desk {
    fn start() -> Self {
        let desk = Self(capped(MEMORY_CAP).provider("context_window = 4000000").start());
        desk.introduces_itself("");
        desk.answers("list", json!({"tools": [tool("ask")]}));
        desk
    }

    fn answers(&self, file: &str, result: Value) {
        self.0.write(file, result.to_string());
    }

    fn introduces_itself(&self, instructions: &str) {
        let mut result = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}});
        result["serverInfo"] = json!({"name": "desk", "version": "1"});
        result["instructions"] = json!(instructions);
        self.answers("initialize", result);
    }

    fn turn(&self, replies: Vec<Reply>) -> Turn {
        let server = json!({"name": "desk", "command": "bash", "args": ["-c", SERVER]});
        self.0.session_with(json!({"mcp_servers": [server]}), replies).prompt("Go.").ok()
    }

    /// The event of a call that gets this result.
    fn call(&self, result: Value) -> Value {
        self.answers("call", result);
        self.turn(script![call("mcp__desk__ask", json!({}))]).results()[0].clone()
    }

    /// After `list(bound + 1)` a notice says `words`, and after `list(bound)` there is none.
    #[track_caller]
    fn check_listing(&self, bound: usize, words: &str, list: impl Fn(usize)) {
        list(bound + 1);
        let turn = self.turn(script![]);
        assert_contains(turn.one("Notice").assert_fits(json!({"code": "tool_left_out"}))["message"].str(), words);
        list(bound);
        assert_eq!(json!(self.turn(script![]).all("Notice")), json!([]));
    }
}

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

#[test]
fn a_tool() {
    let desk = Desk::start();
    let only = |tool: Value| desk.answers("list", json!({"tools": [tool]}));
    desk.check_listing(512, "512 bytes", |bytes| only(tool(&text(bytes))));
    desk.check_listing(64 * KIB, "65536 bytes", |bytes| {
        let schema = sized(bytes, |text| json!({"type": "object", "properties": {}, "description": text}));
        only(json!({"name": "ask", "inputSchema": schema}));
    });
    for (bytes, cuts) in [(8 * KIB + 1, 2), (8 * KIB, 0)] {
        desk.introduces_itself(&text(bytes));
        only(json!({"name": "ask", "description": text(bytes), "inputSchema": {"type": "object"}}));
        desk.turn(script![]);
        let request = desk.0.model.last().json.to_string();
        assert_eq!((request.matches(&text(8 * KIB)).count(), request.matches("xx…").count()), (2, cuts));
    }
}

#[test]
fn tools() {
    let desk = Desk::start();
    desk.check_listing(1000, "1000 tools", |count| {
        desk.answers("list", json!({"tools": Vec::from_iter((0..count).map(|n| tool(&format!("t{n}"))))}));
    });
}

#[test]
fn pages_of_tools() {
    let desk = Desk::start();
    desk.check_listing(100, "100 pages", |count| {
        for page in 1..=count {
            let file = if page == 1 { "list".to_owned() } else { format!("list{page}") };
            let next = (page < count).then(|| (page + 1).to_string());
            desk.answers(&file, json!({"tools": [tool(&file)], "nextCursor": next}));
        }
    });
}

#[test]
fn a_result() {
    let desk = Desk::start();
    for past in [1, 0] {
        let told = |words| desk.0.model.last().news().contains(words);
        desk.call(json!({"content": [{"type": "text", "text": text(64 * KIB + past)}]}));
        assert_eq!(told("[1 bytes left out]"), past == 1);

        let structured = sized(64 * KIB + past, |text| json!({"a": text}));
        let event = desk.call(json!({"content": [], "structuredContent": structured}));
        assert_eq!(event["result"].to_string().contains(&structured.to_string()), past == 0);

        let picture = |n| json!({"type": "image", "mimeType": "image/png", "data": image(&png(2, 2, n as u8))["data"]});
        desk.call(json!({"content": Vec::from_iter((0..8 + past).map(picture))}));
        assert_eq!((desk.0.model.last().images().len(), told("a result may have 8")), (8, past == 1));
    }
}
