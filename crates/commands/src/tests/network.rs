//! The proxy, and the proof of what a command reached. Needs bubblewrap and curl.

use std::os::unix::net::UnixListener;

use candor_protocol::{HostContact, Reach, hosts::AllowedHosts};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::*;

/// Opens file 3 on the proxy.
const DIAL: &str = "exec 3<> /dev/tcp/127.0.0.1/${http_proxy##*:}";

/// A host whose side of each connection the test plays.
struct Site {
    listener: TcpListener,
    host: String,
}

impl Site {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { host: listener.local_addr().unwrap().to_string(), listener }
    }

    async fn accept(&self) -> BufReader<TcpStream> {
        BufReader::new(timeout(PATIENCE, self.listener.accept()).await.unwrap().unwrap().0)
    }

    /// Takes a request that ends with `end`, and replies as a server that would keep the connection.
    async fn answer(&self, end: &str) -> String {
        let (mut stream, mut request) = (self.accept().await, String::new());
        while !request.ends_with(end) {
            assert!(stream.read_line(&mut request).await.unwrap() > 0, "{request}");
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n").await.unwrap();
        request
    }

    fn assert_untouched(self) {
        assert!(self.listener.into_std().unwrap().accept().is_err());
    }
}

fn list(hosts: &[&str]) -> AllowedHosts {
    serde_json::from_value(serde_json::json!(hosts)).unwrap()
}

fn listing(hosts: &[&str]) -> Session {
    Session::sandboxed(SandboxSettings { allowed_hosts: list(hosts), ..SandboxSettings::default() })
}

fn contact(host: &str, allowed: bool) -> Vec<HostContact> {
    vec![HostContact { host: host.into(), allowed }]
}

/// Sends these bytes to the proxy, and prints all that comes back.
fn raw(request: &str) -> String {
    format!("{DIAL}; echo -ne '{}' >&3; cat <&3", request.replace('\n', "\\r\\n"))
}

/// Leaves a daemon that holds a tunnel open, and passes on what is written to `/tmp/feed`.
async fn hold_tunnel(session: &Session, site: &Site) -> BufReader<TcpStream> {
    let open = format!("{DIAL}; echo -ne 'CONNECT {} HTTP/1.1\\r\\n\\r\\n' >&3; read <&3", site.host);
    assert!(session.run(&format!("{open}; mkfifo /tmp/feed; cat 0<> /tmp/feed >&3 2>&3 &")).await.succeeded());
    site.accept().await
}

#[tokio::test]
async fn a_host_that_sends_endless_interim_replies_is_cut_off() {
    let site = Site::new().await;
    let (session, script) = (listing(&[&site.host]), raw(&format!("GET http://{}/ HTTP/1.1\n\n", site.host)));
    let flood = async {
        let mut stream = site.accept().await;
        stream.read_line(&mut String::new()).await.unwrap();
        while stream.write_all(b"HTTP/1.1 103 Early Hints\r\n\r\n").await.is_ok() {}
    };
    let (task, ()) = tokio::join!(session.run(&script), flood);
    assert!(task.stdout.starts_with("HTTP/1.1 502"), "{task:?}");
}

#[tokio::test]
async fn commands_are_told_of_the_proxy_only_if_a_host_is_listed() {
    let script = "echo $http_proxy $HTTP_PROXY $https_proxy $HTTPS_PROXY $no_proxy $NO_PROXY";
    assert_eq!(listing(&[]).run(script).await.stdout, "\n");
    for (host, own) in [("a.test", "localhost,127.0.0.1,::1,0.0.0.0"), ("127.0.0.1:81", "localhost,::1,0.0.0.0")] {
        let expected = format!("{}{own} {own}\n", "http://127.0.0.1:61080 ".repeat(4));
        assert_eq!(listing(&[host]).run(script).await.stdout, expected);
    }
}

#[tokio::test]
async fn a_request_goes_where_its_line_says_and_a_second_one_goes_nowhere() {
    let (site, other) = (Site::new().await, Site::new().await);
    let (session, host, elsewhere) = (listing(&[&site.host]), &site.host, &other.host);
    let first = format!(
        "POST http://user@{host}?q HTTP/1.1\nHost: {elsewhere}\nProxy-Authorization: a\nConnection: X-Own\nX-Own: a\n\
         Content-Length: 6\n\nbody\n"
    );
    let script = raw(&format!("{first}GET http://{elsewhere}/ HTTP/1.1\nHost: {host}\n\n"));
    let (task, request) = tokio::join!(session.run(&script), site.answer("body\r\n"));
    assert_eq!(request, format!("POST /?q HTTP/1.1\r\nHost: {host}\r\nContent-Length: 6\r\n\r\nbody\r\n"));
    assert!(task.stdout.ends_with("ok\n") && task.stdout.matches("HTTP/1.1").count() == 1, "{task:?}");
    assert_eq!((task.reach, task.hosts), (Reach::Outside, contact(host, true)));
    other.assert_untouched();
}

#[tokio::test]
async fn a_command_that_is_still_sending_gets_its_reply() {
    let site = Site::new().await;
    let (session, host) = (listing(&[&site.host]), &site.host);
    // More than the sockets' buffers hold, so the proxy has answered long before the end.
    let overrun = |head: &str| raw(head).replace("cat <&3", "head -c 8M /dev/zero >&3 && cat <&3");
    for (head, status) in [("PUT http://b.test/ HTTP/1.1\nContent-Length: 8388608\n\n", 403), ("\\x16\\x03\n", 400)] {
        let task = session.run(&overrun(head)).await;
        assert!(task.stdout.starts_with(&format!("HTTP/1.1 {status}")) && task.reach == Reach::Workspace, "{task:?}");
    }
    let script = overrun(&format!("GET http://{host}/ HTTP/1.1\n\n"));
    let (task, _) = tokio::join!(session.run(&script), site.answer("\r\n\r\n"));
    assert!(task.stdout.ends_with("ok\n"), "{task:?}");
}

#[tokio::test]
async fn an_answered_connection_counts_for_no_later_command() {
    let site = Site::new().await;
    let session = listing(&[&site.host]);
    let held = format!("{}; sleep 600 &", raw(&format!("GET http://{}/ HTTP/1.1\n\n", site.host)));
    let (task, _) = tokio::join!(session.run(&held), site.answer("\r\n\r\n"));
    assert_eq!((task.reach, session.run("true").await.reach), (Reach::Outside, Reach::Workspace));
}

#[tokio::test]
async fn no_spelling_leads_to_an_address_that_is_not_listed() {
    let site = Site::new().await;
    let port = site.listener.local_addr().unwrap().port();
    let session = listing(&[&format!("localhost:{port}")]);
    for (asked, shown, reason) in [
        ("LocalHost.", "localhost", "not public"),
        ("127.0.0.1", "127.0.0.1", "not in allowed_hosts"),
        ("[::ffff:7f00:1]", "127.0.0.1", "not in allowed_hosts"),
        ("2130706433", "2130706433", "four decimal"),
        ("localhost@127.0.0.1", "127.0.0.1", "not in allowed_hosts"),
    ] {
        for line in [format!("CONNECT {asked}:{port}"), format!("GET http://{asked}:{port}/")] {
            let task = session.run(&raw(&format!("{line} HTTP/1.1\nHost: localhost:{port}\n\n"))).await;
            assert!(task.stdout.starts_with("HTTP/1.1 403") && task.stdout.contains(reason), "{task:?}");
            assert_eq!((task.reach, task.hosts), (Reach::Workspace, contact(&format!("{shown}:{port}"), false)));
        }
    }
    site.assert_untouched();
}

#[tokio::test]
async fn what_is_no_proxy_request_is_refused() {
    let site = Site::new().await;
    let (session, host) = (listing(&[&site.host]), &site.host);
    for request in [
        format!("GET / HTTP/1.1\nHost: {host}\n\n"),
        format!("GET https://{host}/ HTTP/1.1\n\n"),
        "\\x16\\x03\n".into(),
    ] {
        let task = session.run(&raw(&request)).await;
        assert!(task.stdout.starts_with("HTTP/1.1 400") && task.hosts.is_empty(), "{task:?}");
    }
    let long = format!("printf 'X: %0200000d' 0 > header; curl -sf -H @header http://{host}/");
    assert!(!session.run(&long).await.succeeded());
    site.assert_untouched();
}

#[tokio::test]
async fn the_record_is_on_disk_when_the_connection_arrives() {
    let site = Site::new().await;
    let session = listing(&[&site.host]);
    let (bystander, _running) = session.start("sleep 600").await;
    let logs = &session.options.log_dir;
    assert_eq!(session.shell.inspect(bystander).await.unwrap().reach, Reach::Unknown);
    assert_eq!(recover(logs, bystander).await.reach, Reach::Unknown);

    let (caller, _running) = session.start(&format!("curl http://{}/", site.host)).await;
    let _held = site.accept().await;
    for id in [caller, bystander] {
        for task in [recover(logs, id).await, session.shell.inspect(id).await.unwrap()] {
            assert_eq!((task.reach, task.hosts), (Reach::Outside, contact(&site.host, true)));
        }
    }
}

#[tokio::test]
async fn nothing_leaves_unless_it_is_recorded() {
    let site = Site::new().await;
    let session = listing(&[&site.host]);
    let command = command(&format!("curl -s http://{}/", site.host));
    fs::create_dir_all(session.options.log_dir.join(format!("{}.network", command.task_id))).unwrap();
    assert!(session.run_command(command).await.stdout.contains("could not be recorded"));
    site.assert_untouched();
}

#[tokio::test]
async fn a_daemons_open_tunnel_counts_until_its_host_is_taken_off_the_list() {
    let site = Site::new().await;
    let session = listing(&[&site.host]);
    let (mut tunnel, mut line) = (hold_tunnel(&session, &site).await, String::new());
    let task = session.run("echo first > /tmp/feed").await;
    assert_eq!((task.reach, task.hosts), (Reach::Outside, contact(&site.host, true)));
    tunnel.read_line(&mut line).await.unwrap();

    session.shell.set_sandbox(Some(SandboxSettings { allowed_hosts: list(&["a.test"]), ..SandboxSettings::default() }));
    assert_eq!(session.run("echo second > /tmp/feed").await.reach, Reach::Workspace);
    timeout(PATIENCE, tunnel.read_to_string(&mut line)).await.unwrap().unwrap();
    assert_eq!(line, "first\n");
}

#[tokio::test]
async fn a_command_learns_that_its_tunnel_broke_or_was_cut() {
    let site = Site::new().await;
    let session = listing(&[&site.host]);
    let open = format!("{DIAL}; echo -ne 'CONNECT {} HTTP/1.1\\r\\n\\r\\n' >&3; read <&3", site.host);
    let upload = format!("{open}; head -c 48M /dev/zero >&3");
    let begun = async || {
        let mut tunnel = site.accept().await;
        tunnel.read_u8().await.unwrap();
        tunnel
    };
    let (broken, ()) = tokio::join!(session.run(&upload), async { drop(begun().await) });
    assert!(!broken.succeeded(), "{broken:?}");

    let ((_, running), _unread) = tokio::join!(session.start(&upload), begun());
    // Time to fill the buffers: a sender that is blocked is the hardest to tell.
    session.run("sleep 0.2").await;
    session.shell.set_sandbox(Some(SandboxSettings { allowed_hosts: list(&["a.test"]), ..SandboxSettings::default() }));
    session.run("true").await;
    assert!(!finish(running).await.succeeded());
}

#[tokio::test]
async fn a_tunnel_that_only_the_host_keeps_open_does_not_count() {
    let site = Site::new().await;
    let session = listing(&[&site.host]);
    let script = format!("{DIAL}; echo -ne 'CONNECT {} HTTP/1.1\\r\\n\\r\\n' >&3; head -1 <&3", site.host);
    let (task, _held) = tokio::join!(session.run(&script), site.accept());
    assert_eq!((task.reach, session.run("true").await.reach), (Reach::Outside, Reach::Workspace));
}

#[tokio::test]
async fn a_request_that_is_still_undecided_leaves_no_proof() {
    let session = listing(&["a.test"]);
    let task = session.run(&format!("{DIAL}; echo -n CONNECT >&3; sleep 600 &")).await;
    assert_eq!((task.reach, recover(&session.options.log_dir, task.task_id).await.reach), Default::default());
}

#[tokio::test]
async fn connections_past_the_bound_wait_for_room() {
    let site = Site::new().await;
    let session = Session::with(|options| {
        options.tenant = "many connections".into();
        options.sandbox = Some(SandboxSettings { allowed_hosts: list(&[&site.host]), ..Default::default() });
    });
    let dial = DIAL.replace('3', "{fd}");
    let script = format!(
        "for n in {{1..128}}; do {dial}; echo -ne 'CONNECT {0} HTTP/1.1\\r\\n\\r\\n' >&$fd; read <&$fd; done
         curl -s -m 0.3 http://a.test/; echo $?; exec {{fd}}>&-; echo > closed; curl -s http://b.test/",
        site.host
    );
    let (_, running) = session.start(&script).await;
    let mut held = Vec::new();
    while held.len() < 128 {
        held.push(site.accept().await);
    }
    session.written("closed").await;
    held.clear();
    let task = finish(running).await;
    assert!(task.stdout.starts_with("28\n") && task.stdout.contains("b.test is refused"), "{task:?}");
}

#[tokio::test]
async fn a_socket_in_a_shown_folder_leaves_no_proof_even_once_it_is_gone() {
    let shown = TempDir::new().unwrap();
    let socket = shown.path().join("deep/socket");
    fs::create_dir(shown.path().join("deep")).unwrap();
    let showing = |path: &Path| {
        Session::sandboxed(SandboxSettings { read_only_paths: vec![path.into()], ..SandboxSettings::default() })
    };
    let session = showing(shown.path());
    // The clock that stamps files has to move on from the folder's making.
    session.run("sleep 0.02").await;
    assert_eq!(session.run("true").await.reach, Reach::Workspace);

    let (_, running) = session.start("until [ -e go ]; do sleep 0.01; done").await;
    drop(UnixListener::bind(&socket).unwrap());
    fs::remove_file(&socket).unwrap();
    fs::write(session.path("go"), "").unwrap();
    assert_eq!(finish(running).await.reach, Reach::Unknown);

    let _listener = UnixListener::bind(&socket).unwrap();
    for session in [session, showing(&socket)] {
        session.run("sleep 0.02").await;
        assert_eq!(session.run("true").await.reach, Reach::Unknown);
    }
}
