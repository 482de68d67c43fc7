//! A model and an MCP server behind TLS, with and without a proxy.

use super::*;

/// A model and an MCP server, each behind a certificate of the test's own authority.
struct Secured {
    authority: Authority,
    model: Model,
    /// The model's and the MCP server's.
    ports: [u16; 2],
}

impl Secured {
    fn start(protocol: &'static str) -> Self {
        let (authority, model) = (Authority::new(), Model::start());
        let plain = [model.url().split('/').nth(2).unwrap().parse().unwrap(), Desk::start("2025-11-25").address];
        Self { ports: plain.map(|address| authority.front(address, protocol)), authority, model }
    }

    fn setup(&self, host: &str) -> Setup {
        Setup::new()
            .provider(&format!("base_url = 'https://{host}:{}/v1'", self.ports[0]))
            .toml(format!("mcp.desk.url = 'https://{host}:{}/mcp'", self.ports[1]))
            .env("SSL_CERT_FILE", self.authority.file().display())
    }

    #[track_caller]
    fn reaches_both(&self, setup: Setup) {
        let rig = setup.start();
        self.model.script(script![say("Over TLS."), "It came."]);
        let turn = session(&rig, script![]).prompt("Go.").ok();
        assert_eq!((shown(&turn), turn.text().as_str()), (vec!["Over TLS."], "It came."));
        assert!(self.model.last().headers["user-agent"].starts_with("candor/"));
    }
}

#[test]
fn both_are_reached_directly_and_through_a_proxy() {
    for protocol in ["http/1.1", "h2"] {
        let (secured, proxy) = (Secured::start(protocol), Proxy::start());
        let url = format!("http://ann:secret@127.0.0.1:{}", proxy.port);
        secured.reaches_both(secured.setup("localhost").env("HTTPS_PROXY", &url));
        assert_eq!(proxy.heads(), "");

        secured.reaches_both(secured.setup("secure.test").env("HTTPS_PROXY", &url));
        for port in secured.ports {
            assert_contains(proxy.heads(), &format!("CONNECT secure.test:{port} "));
        }
        assert_contains(proxy.heads(), "Basic YW5uOnNlY3JldA==");
        assert_lacks(proxy.heads(), PROVIDER_KEY);
    }
}

/// `0.0.0.0` leads to the test's listeners on loopback, yet is no loopback address, which would never go to a proxy.
#[test]
fn no_proxy_names_the_hosts_that_are_reached_directly() {
    let (secured, proxy) = (Secured::start("http/1.1"), Proxy::start());
    let setup = secured.setup("0.0.0.0").env("https_proxy", format!("http://127.0.0.1:{}", proxy.port));
    secured.reaches_both(setup.clone().env("NO_PROXY", "other.test, 0.0.0.0"));
    assert_eq!(proxy.heads(), "");
    secured.reaches_both(setup.env("NO_PROXY", "other.test"));
    assert_contains(proxy.heads(), "CONNECT 0.0.0.0:");
}

#[test]
fn a_proxy_that_has_tls_itself_leads_to_a_plain_server() {
    let (authority, proxy, desk) = (Authority::new(), Proxy::start(), Desk::start(STATELESS));
    let front = authority.front(([127, 0, 0, 1], proxy.port).into(), "http/1.1");
    let setup = Setup::new().toml(format!("mcp.desk.url = 'http://plain.test:{}/mcp'", desk.address.port()));
    let setup = setup.env("HTTP_PROXY", format!("https://localhost:{front}"));
    let rig = setup.env("SSL_CERT_FILE", authority.file().display()).start();
    assert_eq!(shown(&session(&rig, script![say("Hello.")]).prompt("Go.").ok()), ["Hello."]);
    assert_contains(proxy.heads(), "POST http://plain.test:");
}

#[test]
fn a_certificate_that_is_not_trusted_is_named_as_the_cause() {
    let (secured, stranger, proxy) = (Secured::start("http/1.1"), Authority::new(), Proxy::start());
    let proxied = |host| secured.setup(host).env("HTTPS_PROXY", format!("http://127.0.0.1:{}", proxy.port));
    for setup in [
        secured.setup("localhost").env("SSL_CERT_FILE", stranger.file().display()),
        secured.setup("localhost").env("SSL_CERT_FILE", "/absent"),
        proxied("secure.test").env("SSL_CERT_FILE", stranger.file().display()),
        proxied("misnamed.test"),
    ] {
        let rig = setup.start();
        let turn = session(&rig, script![]).prompt("Go.");
        assert_contains(turn.end.to_string(), "TLS certificate is not trusted");
        assert!(turn.all("ProviderRetry").is_empty());
        assert_eq!(turn.one("Notice")["code"], "mcp_unreachable");
        assert_contains(rig.server.log(), "unreachable: its TLS certificate is not trusted");
    }
    assert_eq!(secured.model.count(), 0);
}
