//! TLS in front of a test's plain server, and a proxy on the way there.

use std::{
    net::SocketAddr,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex},
};

use hyper::{Request, Response, body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tempfile::TempDir;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::CryptoProvider,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use super::{Ran, block_on};

/// A certificate authority, and one certificate from it: for `localhost`, `secure.test` and `0.0.0.0`.
pub struct Authority(TempDir);

impl Authority {
    pub fn new() -> Self {
        let script = "
            new='openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
            $new -subj /CN=authority -keyout ca.key -out ca.pem
            $new -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,DNS:secure.test,IP:0.0.0.0";
        let folder = TempDir::new().unwrap();
        Ran::of(Command::new("sh").args(["-ec", script]).current_dir(&folder)).ok();
        Self(folder)
    }

    /// For `SSL_CERT_FILE`.
    pub fn file(&self) -> PathBuf {
        self.0.path().join("ca.pem")
    }

    /// Serves TLS on a new loopback port, and passes each request on to `plain`. `protocol` is `h2` or `http/1.1`.
    pub fn front(&self, plain: SocketAddr, protocol: &'static str) -> u16 {
        candor_models::install_tls();
        let chain = vec![CertificateDer::from_pem_file(self.0.path().join("server.pem")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(self.0.path().join("server.key")).unwrap();
        let config = ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone());
        let mut config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        config.alpn_protocols = vec![protocol.into()];
        let acceptor = TlsAcceptor::from(Arc::new(config));
        listen(move |socket| {
            let accepted = acceptor.accept(socket);
            async move {
                let mut secure = accepted.await?;
                if protocol != "h2" {
                    return io::copy_bidirectional(&mut secure, &mut TcpStream::connect(plain).await?).await.map(drop);
                }
                let service = service_fn(move |request| forward(request, plain));
                let served = http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(secure), service);
                served.await.map_err(io::Error::other)
            }
        })
    }
}

async fn forward(request: Request<Incoming>, plain: SocketAddr) -> reqwest::Result<Response<reqwest::Body>> {
    let (head, body) = request.into_parts();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let request = client.request(head.method, format!("http://{plain}{}", head.uri.path())).headers(head.headers);
    Ok(request.body(reqwest::Body::wrap(body)).send().await?.into())
}

/// An HTTP proxy. Whatever host it is asked for, it connects to that port on loopback.
pub struct Proxy {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let heads = Arc::<Mutex<Vec<String>>>::default();
        let seen = heads.clone();
        let port = listen(move |socket| {
            let seen = seen.clone();
            async move {
                let (mut client, mut head) = (BufReader::new(socket), String::new());
                while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
                seen.lock().unwrap().push(head.clone());
                let target = head.split(' ').nth(1).unwrap();
                let port: u16 = target.rsplit(':').next().unwrap().split('/').next().unwrap().parse().unwrap();
                let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                match head.starts_with("CONNECT") {
                    true => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
                    false => server.write_all(head.as_bytes()).await?,
                }
                io::copy_bidirectional(&mut client, &mut server).await.map(drop)
            }
        });
        Self { port, heads }
    }

    /// The first request's head on each connection so far.
    pub fn heads(&self) -> String {
        self.heads.lock().unwrap().concat()
    }
}

/// Hands each connection to a new loopback port to `serve`. Its error is a client that hung up, which is ordinary.
pub fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> u16
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket));
            }
        });
        port
    })
}
