//! `web_fetch`, against servers on loopback that each test starts.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::harness::*;

fn fetch(url: impl AsRef<str>) -> Part {
    call("web_fetch", json!({"url": url.as_ref()}))
}

fn said(turn: &Turn) -> Vec<&str> {
    turn.all("ToolResultDelta").iter().map(|result| result["display_result"].str()).collect()
}

fn sandboxed(hosts: &[&str]) -> Setup {
    Setup::new().toml(format!("sandbox = {{ always = true, allowed_hosts = {hosts:?} }}"))
}

/// Gives the host of a server that answers every request with `start`, and then with `endless` for as long as it is read.
fn serve(start: impl Into<Vec<u8>>, endless: &str) -> String {
    let (start, endless) = (start.into(), endless.repeat(1000));
    let port = listen(move |socket| {
        let (start, endless) = (start.clone(), endless.clone());
        async move {
            let (mut socket, mut head) = (BufReader::new(socket), String::new());
            while socket.read_line(&mut head).await? > "\r\n".len() {}
            socket.write_all(&start).await?;
            while !endless.is_empty() {
                socket.write_all(endless.as_bytes()).await?;
            }
            Ok(())
        }
    });
    format!("127.0.0.1:{port}")
}

fn redirect(to: &str) -> String {
    serve(format!("HTTP/1.1 302 Found\r\nLocation: {to}\r\n\r\n"), "")
}

#[test]
fn a_page_is_read_in_pieces_with_no_secret_here_and_on_a_runner() {
    let site = Site::start();
    let page = format!("<h1>Guide</h1><script>HIDDEN</script><p>CANARY&#45;secret<p>{}<p>END", "é".repeat(20_000));
    std::fs::write(site.folder.path().join("a.html"), page).unwrap();
    let url = format!("http://{}", redirect(&format!("http://{}/a.html", site.host)));
    let rig = Setup::new().env("CANDOR_SECRET_KEY", "k".repeat(32)).runner("").start();
    for mut options in [json!({}), json!({"repo_path": null})] {
        (options["web_fetch"], options["secrets"]) = (json!(true), json!({"KEY": "CANARY-secret"}));
        let rest = call("web_fetch", json!({"url": url, "offset": 32768}));
        let session = rig.session_with(options, script![call("subagent", json!({"goal": "Read."})), fetch(&url), rest]);
        let turn = session.prompt("Go.").ok().with_effects("tool_completed", "unsafe");
        let said = said(&turn);
        assert_contains(said[0], "/a.html\n\n# Guide\n\n[masked secret]\n\né");
        assert_contains(said[0], "offset: 32768");
        assert!(said[1].ends_with("é\n\nEND"), "{}", said[1]);
        assert_eq!(turn.effects["calls"][1]["kind"], "external");
    }
}

#[test]
fn each_redirect_goes_by_the_sessions_network_rules() {
    let (listed, other) = (Site::start(), Site::start());
    let [inward, outward] = [&listed, &other].map(|site| redirect(&format!("http://{}/page", site.host)));
    let rig = sandboxed(&[&listed.host, &inward, &outward]).start();
    let fetches = [&inward, &outward, &other.host].map(|host| fetch(format!("http://{host}/")));
    let turn = rig.session_with(json!({"web_fetch": true}), script![Vec::from(fetches)]).prompt("Go.").ok();
    let said = said(&turn);
    assert_contains(said[0], "GET /page");
    said[1..].iter().for_each(|text| assert_contains(text, "not in the session's `allowed_hosts`"));
    assert_eq!((listed.asked().len(), other.asked().len()), (1, 0));
}

#[test]
fn what_is_no_page_is_named_and_nothing_is_endless() {
    let cases = [
        (serve("HTTP/1.1 200 OK\r\n\r\n", "more and more "), "larger than 3 MiB"),
        (serve("", "HTTP/1.1 102 Processing\r\n\r\n"), " gave no "),
        (redirect("/again"), "more than 10 times"),
        (redirect("file:///a"), "start with http://"),
        (serve("HTTP/1.1 200 OK\r\nContent-Type: application/pdf\r\n\r\n%PDF", ""), "not text (application/pdf"),
        (serve("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", ""), "before the page's end"),
        (serve(b"HTTP/1.1 404 No\r\nContent-Type: text/plain; charset=\"ISO-8859-1\"\r\n\r\nd\xe9j\xe0", ""), "déjà"),
    ];
    let hosts = Vec::from_iter(cases.iter().map(|(host, _)| host.as_str()));
    for setup in [Setup::new(), sandboxed(&hosts)] {
        let rig = setup.start();
        let mut fetches = Vec::from_iter(hosts.iter().map(|host| fetch(format!("http://{host}/"))));
        fetches.push(fetch(format!("http://user@{}/", hosts[0])));
        let turn = rig.session_with(json!({"web_fetch": true}), script![fetches]).prompt("Go.").ok();
        for (result, (_, cause)) in turn.results().iter().zip(&cases) {
            assert_contains(result.assert_fits(json!({"is_error": true}))["display_result"].str(), cause);
        }
        assert_eq!(turn.results()[cases.len()]["outcome"], "not_run");
    }
}

#[test]
fn a_fetch_needs_approval_and_a_cancel_stops_it() {
    let (site, rig) = (Site::start(), Rig::start());
    let options = json!({"web_fetch": true, "approval_policy": "auto"});
    let session = rig.session_with(options, script![fetch(format!("http://{}/hold", site.host))]);
    let mut stream = session.start("Go.");
    session.approve(&stream.until("ApprovalRequest"), true);
    wait_until("the request has arrived", || !site.asked().is_empty());
    session.cancel();
    stream.turn().failed("cancelled").with_effects("unknown", "unsafe");
}
