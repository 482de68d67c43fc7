//! How large one request may be.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use super::{DAY, KIB, MEMORY_CAP, MIB, capped, check, sized, text};
use crate::harness::*;

#[test]
fn bodies() {
    let rig = capped(MEMORY_CAP).start();
    check("body", 32 * MIB, 413, |bytes| {
        rig.server.send("POST", "/sessions", format!("{{}}{}", " ".repeat(bytes - 2)))
    });
    check("nested", 64, 400, |depth| {
        let nest = (2..depth).fold(json!(0), |inner, _| json!([inner]));
        rig.server.post("/sessions", json!({"metadata": {"nest": nest}}))
    });
    // No field takes this many values, so the body at the bound gets as far as the refusal of its field.
    let values = |count: usize| rig.server.post("/sessions", json!({"unheard_of": vec![0; count - 1]}));
    assert_contains(values(200_000).refused(422), "unheard_of");
    assert_contains(values(200_001).refused(413), "200000");
    assert_eq!(rig.server.get("/healthz").ok()["sessions"], 2, "a refusal made a session");
}

#[test]
fn headers_and_queries() {
    let rig = capped(MEMORY_CAP).start();
    let session = rig.session(script![]);
    let turn = session.prompt("Go.").ok();
    check("Idempotency-Key", 255, 422, |bytes| {
        rig.server.with("idempotency-key", text(bytes)).post("/sessions", json!({}))
    });
    check("limit", 1000, 422, |limit| rig.server.get(&format!("/sessions?limit={limit}")));
    check("q", 256, 413, |bytes| rig.server.get(&format!("/sessions?q={}", text(bytes))));
    check("metadata", 8, 413, |count| {
        rig.server
            .get(&format!("/sessions?{}", Vec::from_iter((0..count).map(|n| format!("metadata.{n}=a"))).join("&")))
    });
    check("wait_seconds", 3600, 422, |seconds| session.get(&format!("/turns/{}?wait_seconds={seconds}", turn.id)));

    let task = session.post("/tasks", json!({"command": "true"})).json();
    check("limit", MIB, 422, |limit| session.get(&format!("/tasks/{}/log?limit={limit}", task["task_id"].str())));

    let ids: Vec<_> = (0..65).map(|_| rig.server.create(json!({})).id).collect();
    check("sessions", 64, 413, |count| rig.server.get(&format!("/events?sessions={}", ids[..count].join(","))));
}

#[test]
fn a_requests_head() {
    let rig = capped(MEMORY_CAP).start();
    let status_line = |head: String| {
        let mut socket = TcpStream::connect(("127.0.0.1", rig.server.port)).unwrap();
        socket.write_all(head.as_bytes()).unwrap();
        BufReader::new(socket).lines().next().unwrap().unwrap()
    };
    let opening = "GET /healthz HTTP/1.1\r\nhost: localhost\r\nfiller: ";
    let room = 128 * KIB - opening.len();
    assert_contains(status_line(format!("{opening}{}\r\n\r\n", text(room - 4))), "200");
    // As many bytes, and the head is not over yet.
    assert_contains(status_line(format!("{opening}{}", text(room))), "431");
}

#[test]
fn session_options() {
    let rig = capped(MEMORY_CAP).start();
    let option = |field: &str, bound, status, value: &dyn Fn(usize) -> Value| {
        let before = rig.server.get("/healthz").ok()["sessions"].int();
        check(field, bound, status, |size| rig.server.post("/sessions", json!({field: value(size)})));
        assert_eq!(rig.server.get("/healthz").ok()["sessions"], before + 1, "the refusal of {field} made a session");
    };
    option("title", KIB, 413, &|bytes| json!(text(bytes)));
    option("instructions", 64 * KIB, 413, &|bytes| json!(text(bytes)));
    option("metadata", 16 * KIB, 413, &|bytes| sized(bytes, |text| json!({"note": text})));
    option("model", 256, 413, &|bytes| json!(format!("chat/{}", text(bytes - "chat/".len()))));
    option("client_tools", 128, 413, &|count| (0..count).map(|n| json!({"name": format!("tool_{n}")})).collect());
    for field in ["blocked_tools", "fatal_tools"] {
        option(field, 256, 413, &|count| json!(vec!["bash_run"; count]));
        option(field, KIB, 413, &|bytes| json!([format!("mcp__{}", text(bytes - "mcp__".len()))]));
    }
    option("approval_timeout_seconds", DAY, 422, &|seconds| json!(seconds));
    option("client_tool_timeout_seconds", DAY, 422, &|seconds| json!(seconds));
    option("max_steps", 10_000, 422, &|steps| json!(steps));
    option("budget", 365 * DAY, 422, &|seconds| json!({"seconds": seconds}));
    option("budget", i64::MAX as usize, 422, &|tokens| json!({"tokens": tokens}));
}

#[test]
fn prompts() {
    let rig = capped(MEMORY_CAP).provider("context_window = 4000000\nmax_images = 100").start();
    let prompt = |body: Value| {
        let session = rig.session(script![]);
        let reply = session.post("/prompt", body);
        assert_eq!(session.journal().is_empty(), reply.status != 200, "only a prompt that is taken leaves events");
        reply
    };
    check("prompt", 4 * MIB, 413, |bytes| prompt(json!({"prompt": text(bytes), "stream": false})));
    check("images", 100, 413, |count| {
        let images: Vec<_> = (0..count).map(|shade| image(&png(2, 2, shade as u8))).collect();
        prompt(json!({"prompt": "Look.", "images": images, "stream": false}))
    });
}

#[test]
fn answers() {
    let rig = capped(MEMORY_CAP).start();
    let options = json!({"approval_policy": "auto", "client_tools": [{"name": "ask"}], "ask_user": true});
    let session =
        rig.session_with(options, script![call("ask", json!({})), call("ask_user", json!({"question": "Which?"}))]);
    let mut stream = session.start("Go.");

    let request = stream.until("ApprovalRequest");
    let named = |bytes| session.post("/approve", json!({"request_id": text(bytes), "approved": true}));
    named(KIB).refused(400);
    assert_contains(named(KIB + 1).refused(413), "request_id");
    check("feedback", 16 * KIB, 413, |bytes| {
        session
            .post("/approve", json!({"request_id": request["request_id"], "approved": true, "feedback": text(bytes)}))
    });

    let started = stream.until("ToolStarted");
    check("content", MIB, 413, |bytes| {
        session.post("/tool-results", json!({"call_id": started["call_id"], "content": text(bytes)}))
    });

    let asked = stream.until("QuestionAsked");
    check("answer", 64 * KIB, 413, |bytes| {
        session.post("/answers", json!({"call_id": asked["call_id"], "answer": text(bytes)}))
    });
    stream.turn().ok();
}

#[test]
fn terminals_and_previews() {
    let rig = capped(MEMORY_CAP).start();
    let session = rig.session(script![]);
    let task = session.post("/tasks", json!({"command": "stty raw -echo; echo ready; cat >typed", "tty": true})).ok();
    let terminal = format!("/tasks/{}", task["task_id"].str());
    for (field, other) in [("cols", "rows"), ("rows", "cols")] {
        check(field, 2000, 422, |size| session.post("/tasks", json!({"command": "true", "tty": true, field: size})));
        check(field, 2000, 422, |size| session.post(&format!("{terminal}/resize"), json!({field: size, other: 2000})));
    }
    let mut socket = Socket::open(&session, &format!("{terminal}/attach")).unwrap();
    socket.until("ready");
    let has_read =
        |bytes| wait_until("the program has read it all", || rig.exists("typed") && rig.read("typed").len() == bytes);
    check("text", 256 * KIB, 413, |bytes| session.post(&format!("{terminal}/input"), json!({"text": text(bytes)})));
    has_read(256 * KIB);
    socket.type_keys(text(256 * KIB));
    has_read(512 * KIB);
    socket.type_keys(text(256 * KIB + 1));
    assert_eq!(socket.cut_off(), ("broken_frame".into(), 1008));

    check("expires_in_seconds", 7 * DAY, 422, |seconds| {
        session.post("/previews", json!({"port": 3000, "expires_in_seconds": seconds}))
    });
    assert_contains(session.post("/previews", json!({"port": 65_536})).refused(422), "port");
    session.post("/previews", json!({"port": 65_535})).ok();
}

#[test]
fn labels_and_commands() {
    let rig = capped(MEMORY_CAP).start();
    let session = rig.session(script![]);
    check("title", KIB, 413, |bytes| session.patch(json!({"title": text(bytes)})));
    check("label", KIB, 413, |bytes| session.post("/checkpoints", json!({"label": text(bytes)})));
    let command = |bytes: usize| format!("echo ran > ran # {}", text(bytes))[..bytes].to_owned();
    check("command", 100_000, 413, |bytes| session.post("/tasks", json!({"command": command(bytes)})));
    assert_eq!(rig.written("ran"), "ran");
    assert_eq!(session.get("/tasks").ok()["tasks"].list().len(), 1);
}

#[test]
fn accounts() {
    let rig = capped(MEMORY_CAP).toml("auth.required = true").env("CANDOR_SECRET_KEY", "5e".repeat(32)).start();
    let admin = rig.server.with_key(&rig.server.cli(&["keys", "create", "--admin"]).ok());
    check("label", 256, 413, |bytes| admin.post("/admin/keys", json!({"tenant": "acme", "label": text(bytes)})));
    check("expires_in_seconds", 100 * 365 * DAY, 422, |seconds| {
        admin.post("/admin/keys", json!({"tenant": "acme", "expires_in_seconds": seconds}))
    });
    let usual = admin.get("/admin/tenants/acme").ok()["policy"].clone();
    let policy = |text| {
        let mut policy = usual.clone();
        policy["folders"] = json!([format!("/{text}")]);
        policy
    };
    check("policy", 64 * KIB, 413, |bytes| admin.put("/admin/tenants/other", sized(bytes, policy)));

    let tenant = rig.server.tenant("acme");
    let session = tenant.create(json!({}));
    check("expires_in_seconds", DAY, 422, |seconds| session.post("/tokens", json!({"expires_in_seconds": seconds})));
    check("api_key", 4 * KIB, 422, |bytes| tenant.put("/provider-keys/chat", json!({"api_key": text(bytes)})));
}
