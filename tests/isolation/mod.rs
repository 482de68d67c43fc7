//! One tenant's trouble stays its own. Each test holds a stall, and shows that a bystander finishes meanwhile.

mod connections;
mod database;
mod disk;
mod health;
mod idle;
mod images;
mod late_requests;
mod log;
mod pages;
mod readers;
mod snapshots;
mod uploads;

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::harness::*;

const MIB: usize = 1 << 20;

/// A server that wants a key.
fn hosted() -> Setup {
    Setup::new().toml("auth.required = true")
}

/// A session in a managed workspace, which asks for no approval.
#[track_caller]
fn managed(client: &Client) -> Session {
    client.create(json!({"approval_policy": "yolo"}))
}

/// Sends the head of a request, and leaves its body and its reply to the test.
fn begin(server: &Server, key: &str, method: &str, path: &str, body_length: usize) -> TcpStream {
    send_head(server, &format!("x-api-key: {key}"), method, path, body_length)
}

/// A whole-number metric of a [`hosted`] server, by its name and labels.
fn metric(server: &Server, name: &str) -> Option<u64> {
    let metrics = server.with_key(&server.cli(&["keys", "create", "--admin"]).ok()).get("/metrics").text();
    metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

fn resident_bytes(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    status.split_whitespace().skip_while(|word| *word != "VmRSS:").nth(1).unwrap().parse::<usize>().unwrap() * 1024
}
