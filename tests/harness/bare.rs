//! Requests on a bare socket, for a test that decides when the body is sent and when the reply is read.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::{PATIENCE, Server};

/// Sends only the head of a request. `header` is one more line of it, such as the key's.
pub fn send_head(server: &Server, header: &str, method: &str, path: &str, body_length: usize) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let headers = format!("host: localhost\r\n{header}\r\ncontent-length: {body_length}\r\nconnection: close");
    write!(socket, "{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    socket
}

/// The same, but it returns only once the server asks for the body.
pub fn stall_before_body(server: &Server, header: &str, method: &str, path: &str, body_length: usize) -> TcpStream {
    let mut socket = send_head(server, &format!("{header}\r\nexpect: 100-continue"), method, path, body_length);
    assert_eq!(status(&mut socket), 100, "{method} {path}");
    socket.read_exact(&mut [0; " Continue\r\n\r\n".len()]).unwrap();
    socket
}

/// Sends a body that is larger than the sockets' buffers before it reads anything, as Python's clients do.
pub fn status_after_large_body(server: &Server, header: &str, method: &str, path: &str) -> u16 {
    let body = vec![b' '; 8 << 20];
    let mut socket = send_head(server, header, method, path, body.len());
    socket.write_all(&body).unwrap();
    status(&mut socket)
}

/// Reads a reply's status, and no further.
pub fn status(socket: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    socket.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start["HTTP/1.1 ".len()..]).parse().unwrap()
}
