//! The lists and tables that a session's options and a tenant's policy may hold.

use super::{DAY, KIB, MEMORY_CAP, capped, check, text};
use crate::harness::*;

fn with_key() -> Setup {
    capped(MEMORY_CAP).env("CANDOR_SECRET_KEY", "5e".repeat(32))
}

/// `count` variables.
fn names(count: usize) -> Value {
    (0..count).map(|n| (format!("NAME_{n}"), json!("a-value"))).collect()
}

/// Exactly this long. Nothing connects to it.
fn url(bytes: usize) -> String {
    format!("http://127.0.0.1:1/{}", text(bytes))[..bytes].to_owned()
}

#[test]
fn what_a_session_is_made_with_and_patched_to() {
    let rig = with_key().start();
    let option = |field: &str, bound, status, value: &dyn Fn(usize) -> Value| {
        check(field, bound, status, |size| rig.server.post("/sessions", json!({field: value(size)})));
        let session = rig.server.create(json!({}));
        check(field, bound, status, |size| session.patch(json!({field: value(size)})));
    };
    option("fallback_models", 8, 413, &|count| (0..count).map(|n| format!("chat/m{n}")).collect());

    let rule = |glob: String| json!({"tool": "bash_run", "command": glob, "action": "deny"});
    option("rules", 128, 413, &|count| (0..count).map(|n| rule(format!("a{n} *"))).collect());
    option("rules", 512, 422, &|bytes| json!([rule(text(bytes))]));
    option("rules", 8, 422, &|braces| json!([rule("{a,b}".repeat(braces))]));

    option("checks", 16, 413, &|count| json!(vec![json!({"when": "before_end", "command": "true"}); count]));
    option("checks", 8 * KIB, 413, &|bytes| json!([{"when": "before_end", "command": text(bytes)}]));
    option("checks", DAY, 422, &|seconds| json!([{"when": "before_end", "command": "true", "timeout": seconds}]));

    option("env", 256, 413, &names);
    // A variable also counts its `=` and its closing NUL.
    option("env", 64 * KIB, 422, &|bytes| json!({"A": text(bytes - "A=\0".len())}));
    option("secrets", 64, 413, &names);
    option("secrets", 32 * KIB, 413, &|bytes| json!({"A": text(bytes - "A".len())}));

    option("mcp_servers", 8, 413, &|count| {
        (0..count).map(|n| json!({"name": format!("s{n}"), "command": "x"})).collect()
    });
    // Repeats count as entries, and are then dropped.
    option("mcp_servers", 1024, 413, &|count| json!(vec![json!({"name": "s", "command": "x"}); count]));
    let server = |field: &str, value: Value| json!([{"name": "s", "command": "x", field: value}]);
    option("mcp_servers", 64, 413, &|count| server("env", names(count)));
    option("mcp_servers", 32 * KIB, 413, &|bytes| server("env", json!({"A": text(bytes - "A".len())})));
    option("mcp_servers", 256, 422, &|count| server("args", json!(vec!["a"; count])));
    option("mcp_servers", 32 * KIB, 422, &|bytes| server("args", json!([text(bytes - "x".len())])));
    option("mcp_servers", 600, 422, &|seconds| server("timeout_seconds", json!(seconds)));
    option("mcp_servers", 600, 422, &|seconds| server("connect_timeout_seconds", json!(seconds)));
    option("mcp_servers", 2048, 422, &|bytes| json!([{"name": "s", "url": url(bytes)}]));

    for field in ["approval_timeout_seconds", "client_tool_timeout_seconds"] {
        check(field, 30 * DAY, 422, |seconds| {
            rig.server.post("/sessions", json!({"on_restart": "continue", field: seconds}))
        });
    }
}

#[test]
fn a_repository_to_clone() {
    let rig = with_key().on_server().start();
    rig.sh("git init -q; git -c user.name=t -c user.email=t@example.invalid commit -q --allow-empty -m one");
    let url = format!("file://{}", rig.repo.display());
    let clone = |field: &str, value: Value| rig.server.post("/sessions", json!({"git": {"url": url, field: value}}));
    check("git.url", 2048, 413, |bytes| clone("url", json!(format!("{url:bytes$}"))));
    check("git.depth", 1_000_000, 422, |depth| clone("depth", json!(depth)));
    check("git.ref", 255, 413, |bytes| {
        // The name of one file could not be as long.
        let branch = format!("a/{}/{}", text(100), text(bytes - 103));
        rig.sh(&format!("git branch {branch}"));
        clone("ref", json!(branch))
    });
    // A token is for a host. This one has no repository, so the token at the bound gets as far as that host.
    let host = Site::start();
    let with_token = |bytes| {
        let git = json!({"url": format!("http://{}/app.git", host.host), "token": text(bytes)});
        rig.server.post("/sessions", json!({"git": git}))
    };
    assert_contains(with_token(4 * KIB + 1).refused(413), "git.token: the limit is 4096");
    assert_eq!(host.asked(), [""; 0]);
    with_token(4 * KIB);
    assert_ne!(host.asked(), [""; 0]);
}

#[test]
fn a_tenants_policy() {
    let rig = with_key().toml("auth.required = true").start();
    let admin = rig.server.with_key(&rig.server.cli(&["keys", "create", "--admin"]).ok());
    let policy = |field: &str, bound, value: &dyn Fn(usize) -> Value| {
        check(field, bound, 422, |size| admin.put("/admin/tenants/acme", json!({field: value(size)})));
    };
    policy("allowed_hosts", 256, &|count| (0..count).map(|n| format!("host-{n}.invalid")).collect());
    let host = |name: String| admin.put("/admin/tenants/acme", json!({"allowed_hosts": [format!("{name}.invalid")]}));
    let long_name = |bytes: usize| format!("{0}.{0}.{0}.{1}", text(63), text(bytes - 3 * 64 - ".invalid".len()));
    for (at, past) in [(text(63), text(64)), (long_name(253), long_name(254))] {
        assert_contains(host(past).refused(422), "allowed_hosts");
        host(at).ok();
    }
    let webhook = |bytes| json!({"url": url(bytes), "secret": format!("whsec_{}", "A".repeat(32))});
    policy("webhooks", 8, &|count| (0..count).map(|n| webhook(30 + n)).collect());
    policy("webhooks", 2048, &|bytes| json!([webhook(bytes)]));
}
