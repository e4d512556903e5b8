//! The only door to outgoing HTTP.

use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::{CryptoProvider, KeyProvider};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::SigningKey;
use ureq::config::ConfigBuilder;
use ureq::tls::{TlsConfig, TlsConfigBuilder};
use ureq::typestate::AgentScope;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectionDetails, Connector, DefaultConnector, TcpConnector, Transport};
use ureq::{Agent, Body};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// A pool of connections. Clones share it.
#[derive(Clone)]
pub struct Http(Agent);

pub struct Request<'a> {
    pub method: &'a str,
    pub url: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: Option<&'a [u8]>,
    /// The longest silence to sit through. It is no total, so it suits streams too.
    pub patience: Option<Duration>,
}

pub struct Response(ureq::http::Response<Body>);

/// Says nothing of the URL, which may hold a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HttpError {
    /// The request never left.
    Unreachable(String),
    /// The request may have been acted on.
    Broken(String),
}

impl Http {
    /// Ignores the proxy variables, which would otherwise capture loopback requests too.
    pub fn direct() -> Http {
        Http(Agent::with_parts(base_config().proxy(None).build(), Direct::default(), DefaultResolver::default()))
    }

    /// Goes through the proxy that the environment names, if any.
    pub fn proxied() -> Http {
        Http(base_config().build().new_agent())
    }

    pub fn send(&self, request: &Request) -> Result<Response, HttpError> {
        let mut head = ureq::http::Request::builder().method(request.method).uri(request.url);
        for (name, value) in request.headers {
            head = head.header(*name, *value);
        }
        let built = head.body(request.body.unwrap_or_default()).map_err(ureq::Error::from)?;
        let configured = self.0.configure_request(built).timeout_per_read(request.patience);
        Ok(Response(self.0.run(configured.timeout_per_write(request.patience).build())?))
    }

    /// Wakes every blocked read of this pool and ends it for good.
    pub fn close(&self) {
        self.0.clone().shutdown();
    }
}

fn base_config() -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .tls_config(tls().build())
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_PATIENCE))
        // Each running turn of the runner's may hold a connection. A reply's headers must fit the first.
        .input_buffer_size(8 * 1024)
        .output_buffer_size(4 * 1024)
        .user_agent(concat!("agentp/", env!("CARGO_PKG_VERSION")))
}

#[expect(deprecated, reason = "for its lack of post-quantum key exchange; Cargo.toml says why it is used")]
fn tls() -> TlsConfigBuilder {
    // We never sign, and this keeps the code for it out of the binary.
    let provider = CryptoProvider { key_provider: &NoKeys, ..rustls::crypto::ring::default_provider() };
    TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(provider))
}

/// Keeps plain connections off the path of TLS, which touches 16 kB of stack in every job's thread.
#[derive(Debug, Default)]
struct Direct(DefaultConnector);

impl Connector for Direct {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Self::Out>, ureq::Error> {
        match details.needs_tls() {
            true => self.0.connect(details, None),
            false => Ok(TcpConnector::default().connect(details, None::<()>)?.map(Transport::boxed)),
        }
    }
}

#[derive(Debug)]
struct NoKeys;

impl KeyProvider for NoKeys {
    fn load_private_key(&self, _: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Err(rustls::Error::General("client certificates are not supported".into()))
    }
}

impl Response {
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.headers().get(name)?.to_str().ok()
    }

    pub fn into_reader(self) -> impl Read + Send + 'static {
        self.0.into_body().into_reader()
    }

    pub fn into_bytes(self) -> Result<Vec<u8>, HttpError> {
        let mut bytes = Vec::new();
        self.into_reader().read_to_end(&mut bytes).map_err(ureq::Error::from)?;
        Ok(bytes)
    }
}

impl From<ureq::Error> for HttpError {
    fn from(error: ureq::Error) -> HttpError {
        use io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
        use ureq::{Error, Timeout};
        match error {
            Error::BadUri(_) | Error::Http(_) => HttpError::Unreachable("the address is not valid".into()),
            Error::Io(cause) if matches!(cause.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable) => {
                HttpError::Unreachable(cause.kind().to_string())
            }
            Error::HostNotFound | Error::ConnectionFailed | Error::Timeout(Timeout::Connect | Timeout::Resolve) => {
                HttpError::Unreachable(error.to_string())
            }
            Error::Timeout(_) => HttpError::Broken("no answer in time".into()),
            Error::Io(cause) => HttpError::Broken(cause.to_string()),
            other => HttpError::Broken(other.to_string()),
        }
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (HttpError::Unreachable(why) | HttpError::Broken(why)) = self;
        f.write_str(why)
    }
}

/// Percent-encodes text for a path segment, a query value or a header.
pub fn encode(text: &str) -> String {
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            encoded.push_str(&format!("%{byte:02X}"));
        }
    }
    encoded
}

/// The value of an `Authorization` header.
pub fn basic_auth(user: &str, password: &str) -> String {
    use base64::Engine;
    format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}")))
}

/// Undoes percent-encoding. A `%` that starts no escape stays.
pub fn decode(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let [first, tail @ ..] = rest {
        let digits = tail.get(..2).filter(|it| *first == b'%' && it.iter().all(u8::is_ascii_hexdigit));
        let escaped = digits.and_then(|it| u8::from_str_radix(str::from_utf8(it).ok()?, 16).ok());
        bytes.push(escaped.unwrap_or(*first));
        rest = &tail[if escaped.is_some() { 2 } else { 0 }..];
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::process::Command;

    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};
    use rustls::version::{TLS12, TLS13};
    use rustls::{ServerConfig, ServerConnection, StreamOwned};
    use ureq::tls::Certificate;

    use super::*;

    /// A key and its self-signed certificate for 127.0.0.1, as PEM.
    fn identity(key_kind: &str) -> Vec<u8> {
        let config = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&config, "[req]\ndistinguished_name=name\n[name]\n[own]\nsubjectAltName=IP:127.0.0.1").unwrap();
        let words = format!("req -x509 -nodes -subj /CN=test -extensions own -keyout /dev/stdout -newkey {key_kind}");
        let made = Command::new("openssl").args(words.split(' ')).arg("-config").arg(config.path()).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        made.stdout
    }

    fn serve(config: ServerConfig) -> String {
        let (socket, config) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(config));
        let url = format!("https://{}", socket.local_addr().unwrap());
        std::thread::spawn(move || {
            for client in socket.incoming() {
                let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), client.unwrap());
                if BufReader::new(&mut stream).lines().map_while(Result::ok).any(|it| it.is_empty()) {
                    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi").unwrap();
                }
            }
        });
        url
    }

    #[test]
    fn no_deadline_covers_a_whole_request() {
        for Http(agent) in [Http::direct(), Http::proxied()] {
            let it = agent.config().timeouts();
            assert_eq!([it.global, it.per_call, it.send_body, it.recv_response, it.recv_body], [None; 5]);
        }
    }

    #[test]
    fn both_tls_versions_work_with_rsa_and_ecdsa_and_refuse_a_stranger() {
        for pem in ["rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-256 -pkeyopt ec_param_enc:named_curve"].map(identity) {
            for version in [&TLS12, &TLS13] {
                let (chain, key) = (CertificateDer::from_pem_slice(&pem), PrivateKeyDer::from_pem_slice(&pem));
                #[expect(deprecated, reason = "as in `tls`, whose provider cannot sign")]
                let provider = Arc::new(rustls::crypto::ring::default_provider());
                let server = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[version]);
                let server = server.unwrap().with_no_client_auth();
                let url = serve(server.with_single_cert(vec![chain.unwrap()], key.unwrap()).unwrap());
                let request = Request { method: "GET", url: &url, headers: &[], body: None, patience: None };
                let trust = tls().root_certs([Certificate::from_pem(&pem).unwrap()].into()).build();
                let trusting = Http(base_config().proxy(None).tls_config(trust).build().new_agent());
                assert_eq!(trusting.send(&request).unwrap().into_bytes().unwrap(), b"hi");
                let refusal = Http::direct().send(&request).err().unwrap().to_string();
                assert!(refusal.contains("UnknownIssuer"), "{refusal}");
            }
        }
    }
}
