//! Just enough of an HTTP server for stand-ins that must be able to break a connection at any byte.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

/// Serves each loopback connection on a thread of its own, until dropped.
pub struct Listener {
    pub port: u16,
    is_stopped: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Listener {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Listener { port: socket.local_addr().unwrap().port(), is_stopped: Arc::default() };
        let (serve, is_stopped) = (Arc::new(serve), listener.is_stopped.clone());
        thread::spawn(move || {
            for client in socket.incoming().flatten().take_while(|_| !is_stopped.load(Ordering::SeqCst)) {
                let serve = serve.clone();
                // An error here is a client that has gone, which tests bring about on purpose.
                thread::spawn(move || client.set_nodelay(true).and_then(|()| serve(client)));
            }
        });
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        let _only_wakes_the_thread = TcpStream::connect(("127.0.0.1", self.port));
    }
}

pub struct Request {
    /// The request line and the headers, with the empty line that ends them.
    pub head: String,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(client: &mut BufReader<TcpStream>) -> io::Result<Request> {
        let mut request = Request { head: String::new(), body: Vec::new() };
        while !request.head.ends_with("\r\n\r\n") {
            if client.read_line(&mut request.head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        request.body = vec![0; request.header("content-length").map_or(0, |it| it.parse().unwrap())];
        client.read_exact(&mut request.body)?;
        Ok(request)
    }

    /// Such as `GET /event HTTP/1.1`.
    pub fn line(&self) -> &str {
        self.head.lines().next().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }
}

/// A whole JSON reply. It asks for any retry to come at once, so that tests need not wait.
pub fn respond(mut client: &TcpStream, status: u16, body: &str) -> io::Result<()> {
    let headers = "content-type: application/json\r\nretry-after-ms: 50\r\nconnection: close";
    client.write_all(
        format!("HTTP/1.1 {status} -\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes(),
    )
}
