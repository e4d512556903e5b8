//! A faulty network in front of a real server.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::http::{self, Listener, Request};

pub struct Proxy {
    state: Arc<Mutex<State>>,
    listener: Listener,
}

#[derive(Clone)]
pub enum Fault {
    /// Closes the connection before the server hears of the request.
    Drop,
    /// Lets the server act, then closes the connection in place of the reply.
    LoseReply,
    /// Passes the reply up to this text, and closes the connection.
    CloseAfter(&'static str),
    /// Passes the reply up to this text, and keeps the connection open and silent.
    StallAfter(&'static str),
    /// Answers with this status and JSON in the server's place.
    Answer(u16, String),
}

#[derive(Default)]
struct State {
    /// A part of a request line, the fault, and how many more requests get it.
    faults: Vec<(String, Fault, usize)>,
    heads: Vec<String>,
    clients: Vec<TcpStream>,
}

impl Proxy {
    /// `url` is the server's, on loopback.
    pub fn to(url: &str) -> Proxy {
        let state = Arc::<Mutex<State>>::default();
        let (shared, server) = (state.clone(), url.strip_prefix("http://").unwrap().to_string());
        let listener = Listener::start(move |client| {
            let relayed = relay(&shared, &client, &server);
            client.shutdown(Shutdown::Both).and(relayed)
        });
        Proxy { state, listener }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.listener.port)
    }

    /// For every request whose line holds this text, such as `/event`.
    pub fn always(&self, text: &str, fault: Fault) {
        self.state.lock().unwrap().faults.push((text.into(), fault, usize::MAX));
    }

    pub fn once(&self, text: &str, fault: Fault) {
        self.state.lock().unwrap().faults.push((text.into(), fault, 1));
    }

    pub fn heal(&self) {
        self.state.lock().unwrap().faults.clear();
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        for client in self.state.lock().unwrap().clients.drain(..) {
            let _it_may_be_closed_already = client.shutdown(Shutdown::Both);
        }
    }

    /// The request line and headers of each request so far that holds this text.
    pub fn requests(&self, text: &str) -> Vec<String> {
        self.state.lock().unwrap().heads.iter().filter(|it| it.contains(text)).cloned().collect()
    }
}

/// Each request gets a connection of its own to the server, so that its reply can be told from the others.
fn relay(state: &Mutex<State>, client: &TcpStream, address: &str) -> io::Result<()> {
    state.lock().unwrap().clients.push(client.try_clone()?);
    let mut requests = BufReader::new(client.try_clone()?);
    let mut _previous = None;
    loop {
        let request = Request::read(&mut requests)?;
        let fault = state.lock().unwrap().admit(&request);
        match fault {
            Some(Fault::Drop) => return Ok(()),
            Some(Fault::Answer(status, body)) => return http::respond(client, status, &body),
            _ => {}
        }
        let mut server = TcpStream::connect(address)?;
        server.write_all(&[request.head.as_bytes(), &request.body].concat())?;
        _previous = Some(Upstream(server.try_clone()?));
        let client = client.try_clone()?;
        thread::spawn(move || pass_reply(server, &client, fault));
    }
}

struct Upstream(TcpStream);

impl Drop for Upstream {
    fn drop(&mut self) {
        let _it_may_be_closed_already = self.0.shutdown(Shutdown::Both);
    }
}

fn pass_reply(mut server: TcpStream, mut client: &TcpStream, fault: Option<Fault>) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = server.read(&mut buffer)? {
        let holds = |text: &str| String::from_utf8_lossy(&buffer[..count]).contains(text);
        if matches!(fault, Some(Fault::LoseReply)) {
            return client.shutdown(Shutdown::Both);
        }
        client.write_all(&buffer[..count])?;
        match fault {
            Some(Fault::CloseAfter(text)) if holds(text) => return client.shutdown(Shutdown::Both),
            Some(Fault::StallAfter(text)) if holds(text) => return Ok(()),
            _ => {}
        }
    }
    Ok(())
}

impl State {
    fn admit(&mut self, request: &Request) -> Option<Fault> {
        self.heads.push(request.head.clone());
        let (_, fault, left) =
            self.faults.iter_mut().find(|(text, _, left)| *left > 0 && request.line().contains(text))?;
        *left -= 1;
        Some(fault.clone())
    }
}
