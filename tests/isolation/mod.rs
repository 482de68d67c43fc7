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
    begin_with(server, &format!("x-api-key: {key}"), method, path, body_length)
}

/// The same with header lines of the test's own.
fn begin_with(server: &Server, headers: &str, method: &str, path: &str, body_length: usize) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let headers = format!("host: localhost\r\n{headers}\r\ncontent-length: {body_length}\r\nconnection: close");
    write!(socket, "{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    socket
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

/// Reads a reply's status, and no further.
fn status(socket: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    socket.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start["HTTP/1.1 ".len()..]).parse().unwrap()
}
