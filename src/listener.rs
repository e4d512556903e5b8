//! The only door to incoming HTTP.

mod gate;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use self::gate::Gate;
use crate::error::{Context, Error, Kind, Result};
use crate::{log, threads};

pub const BODY_LIMIT: usize = 32 << 20;
const MOST_AT_ONCE: usize = 128;
const WRITE_PATIENCE: Duration = Duration::from_secs(30);

pub struct Request(tiny_http::Request);

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

pub struct Listener(TcpListener);

/// Serves until dropped.
pub struct Serving {
    _gate: Gate,
    inner: SocketAddr,
    is_over: Arc<AtomicBool>,
}

type Answer = Arc<dyn Fn(&mut Request) -> Response + Send + Sync>;

impl Listener {
    pub fn bind(address: SocketAddr) -> Result<Listener> {
        let bind = || {
            // Accepted sockets inherit these options. Without the first, mid-sized replies take 40 ms more.
            let socket = TcpStream::from(OwnedFd::from(TcpListener::bind(address)?));
            socket.set_nodelay(true).and_then(|()| socket.set_write_timeout(Some(WRITE_PATIENCE)))?;
            std::io::Result::Ok(Listener(OwnedFd::from(socket).into()))
        };
        bind().context(|| format!("cannot listen on {address}"))
    }

    pub fn port(&self) -> Result<u16> {
        Ok(self.0.local_addr().context(|| "cannot tell the listening port".into())?.port())
    }

    /// Answers each request on a thread of its own, for as long as the process lives.
    pub fn serve(self, answer: impl Fn(&mut Request) -> Response + Send + Sync + 'static) {
        self.serve_until(Arc::new(answer), Arc::default());
    }

    /// The same for a listener that strangers may reach: few connections are let in, and silent ones are closed.
    pub fn serve_strangers(self, answer: impl Fn(&mut Request) -> Response + Send + Sync + 'static) -> Result<Serving> {
        let (behind, is_over) = (Listener::bind(([127, 0, 0, 1], 0).into())?, Arc::<AtomicBool>::default());
        let inner = ([127, 0, 0, 1], behind.port()?).into();
        let _gate = Gate::open(self.0, inner).context(|| "cannot accept connections".into())?;
        behind.serve_until(Arc::new(answer), is_over.clone());
        Ok(Serving { _gate, inner, is_over })
    }

    fn serve_until(self, answer: Answer, is_over: Arc<AtomicBool>) {
        threads::spawn(move || {
            // tiny_http stops for good when descriptors run out, so it is set up again.
            loop {
                let server = self.0.try_clone().ok().and_then(|it| tiny_http::Server::from_listener(it, None).ok());
                for request in server.iter().flat_map(tiny_http::Server::incoming_requests) {
                    if is_over.load(SeqCst) {
                        return;
                    }
                    let (answer, mut request) = (answer.clone(), Request(request));
                    // Each running thread holds one reference. A request that is dropped gets a 500.
                    let is_crowded = Arc::strong_count(&answer) > MOST_AT_ONCE;
                    let _ = threads::try_spawn(move || {
                        let response =
                            if is_crowded { Response::text(503, "too many requests") } else { answer(&mut request) };
                        request.respond(response);
                    });
                }
                log::error("a listener has failed, and is set up again");
                thread::sleep(Duration::from_secs(1));
            }
        });
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.is_over.store(true, SeqCst);
        // This only wakes the thread, which otherwise stays idle and answers nothing.
        let _ = TcpStream::connect(self.inner).and_then(|mut it| it.write_all(b"GET / HTTP/1.0\r\n\r\n"));
    }
}

impl Request {
    pub fn method(&self) -> &str {
        self.0.method().as_str()
    }

    pub fn path(&self) -> &str {
        self.0.url().split('?').next().unwrap_or_default()
    }

    pub fn header(&self, name: &'static str) -> Option<&str> {
        self.0.headers().iter().find(|it| it.field.equiv(name)).map(|it| it.value.as_str())
    }

    /// The error is the reply to give.
    pub fn body(&mut self, limit: usize) -> std::result::Result<Vec<u8>, Response> {
        let most = || if limit < 1 << 20 { format!("{} KiB", limit >> 10) } else { format!("{} MiB", limit >> 20) };
        let too_large = || Response::text(413, &format!("a request may have {} at most; send less", most()));
        if self.0.body_length().is_some_and(|it| it > limit) {
            return Err(too_large());
        }
        let mut body = Vec::new();
        let read = self.0.as_reader().take(limit as u64 + 1).read_to_end(&mut body);
        read.map_err(|_| Response::text(400, "the request broke off"))?;
        if body.len() > limit { Err(too_large()) } else { Ok(body) }
    }

    fn respond(self, Response { status, headers, body }: Response) {
        let headers = headers.iter().filter_map(|(name, value)| tiny_http::Header::from_bytes(*name, &**value).ok());
        let response = tiny_http::Response::new(status.into(), headers.collect(), &body[..], Some(body.len()), None);
        // A client that has left needs no reply.
        let _ = self.0.respond(response);
    }
}

impl Response {
    pub fn new(status: u16, content_type: &str, body: Vec<u8>) -> Response {
        Response { status, headers: vec![("Content-Type", content_type.into())], body }
    }

    pub fn json(reply: &serde_json::Value) -> Response {
        Response::new(200, "application/json", reply.to_string().into())
    }

    pub fn of_error(error: Error) -> Response {
        Response::text(if error.kind == Kind::NotFound { 404 } else { 400 }, &error.message)
    }

    pub fn text(status: u16, words: &str) -> Response {
        Response::new(status, "text/plain; charset=utf-8", words.into())
    }
}
