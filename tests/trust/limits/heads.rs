//! How large a head may be on its way through a sandbox's proxy or a preview.
//!
//! A head is refused once its bound is reached and it is not over, so the one past the bound is left unfinished.

use std::io::Write;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{KIB, MEMORY_CAP, capped, text};
use crate::{
    harness::*,
    ide::preview_app::{Link, read_until},
};

const BOUND: usize = 64 * KIB;
const REPLY: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n";

/// One that ends at the bound, and one that goes on.
fn heads(opening: &str) -> [String; 2] {
    let unfinished = format!("{opening}filler: {}", text(BOUND))[..BOUND].to_owned();
    [format!("{}\r\n\r\n", &unfinished[..BOUND - 4]), unfinished]
}

#[test]
fn a_request_to_the_proxy() {
    let site = Site::start();
    let rig = capped(MEMORY_CAP).toml(format!("sandbox = {{ always = true, allowed_hosts = ['{}'] }}", site.host));
    let rig = rig.start();
    let [at, past] = heads(&format!("CONNECT {} HTTP/1.1\r\n", site.host));
    let send = |name, head| {
        rig.write(name, head);
        bash(format!("to=${{http_proxy#http://}}; exec 3<>/dev/tcp/${{to/://}}; cat {name} >&3; head -n 1 <&3"))
    };
    let turn = rig.session(script![send("past", past), send("at", at)]).prompt("Go.").ok();
    assert_contains(turn.results()[0]["result"]["stdout"].str(), "431 Request Header Fields Too Large");
    assert_contains(turn.results()[1]["result"]["stdout"].str(), "200 OK");
}

#[test]
fn a_reply_to_the_proxy() {
    let [at, past] = heads(REPLY).map(|head| {
        let port = listen(move |socket| {
            let (mut socket, head) = (BufReader::new(socket), head.clone());
            async move {
                while socket.read_line(&mut String::new()).await? > "\r\n".len() {}
                socket.write_all(head.as_bytes()).await
            }
        });
        format!("127.0.0.1:{port}")
    });
    let rig = capped(MEMORY_CAP).toml(format!("sandbox = {{ always = true, allowed_hosts = {:?} }}", [&at, &past]));
    let rig = rig.start();
    let fetch = |host| bash(format!("curl -s --noproxy '' --write-out '%{{http_code}}' http://{host}/"));
    let turn = rig.session(script![fetch(past), fetch(at)]).prompt("Go.").ok();
    for words in ["head is too large", "502"] {
        assert_contains(turn.results()[0]["result"]["stdout"].str(), words);
    }
    assert_eq!(turn.results()[1]["result"]["stdout"], "200");
}

#[test]
fn a_reply_to_a_preview() {
    let rig = capped(MEMORY_CAP).toml("sandbox.always = true").start();
    let link = Link::to_app(&rig.session(script![]));
    let with_headers = |count: usize| format!("{REPLY}{}\r\n", "filler: x\r\n".repeat(count - 1));
    for [at, past] in [heads(REPLY), [100, 101].map(with_headers)] {
        assert_contains(link.send("POST", "/raw", past).refused(502), "head is too large");
        // With the headers that Candor adds, the reply is too much for the tests' own client.
        let mut socket = link.begin("POST", "/raw", &format!("content-length: {}\r\n", at.len()));
        socket.write_all(at.as_bytes()).unwrap();
        read_until(&mut socket, "HTTP/1.1 200");
    }
}
