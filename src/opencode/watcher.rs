//! Follows a server's event stream on a thread of its own, and reconnects.

use std::io::{BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use super::{Event, Server};
use crate::channel::{self, RecvTimeoutError, Sender};
use crate::http::Http;
use crate::threads;

/// Both generations send a heartbeat at least twice in this time.
const STALLED: Duration = Duration::from_secs(35);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Watches until dropped.
pub struct Watcher {
    connections: Http,
    _alive: Sender<()>,
}

impl Watcher {
    /// Watches every directory of the server.
    pub fn everywhere(server: &Server, deliver: impl FnMut(Event) + Send + 'static) -> Watcher {
        Watcher::start(&server.at(""), deliver)
    }

    pub fn start(server: &Server, mut deliver: impl FnMut(Event) + Send + 'static) -> Watcher {
        let (wire, connections) = server.wire.separate();
        let (alive, dropped) = channel::new();
        let server = server.clone();
        threads::spawn(move || {
            let mut pause = FIRST_PAUSE;
            loop {
                let (began, (path, mut decode)) = (Instant::now(), server.stream());
                if let Some(response) = wire.send("GET", path, None, STALLED).ok().filter(|it| it.status() == 200) {
                    each_datum(response.into_reader(), |datum| decode(datum).into_iter().for_each(&mut deliver));
                }
                deliver(Event::Disconnected);
                pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
                if dropped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        });
        Watcher { connections, _alive: alive }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.connections.close();
    }
}

/// Hands over each complete `data:` line until the stream ends or breaks. OpenCode puts an event on one line.
fn each_datum(stream: impl Read, mut take: impl FnMut(&[u8])) {
    let mut lines = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        if lines.read_until(b'\n', &mut line).is_err() || !line.ends_with(b"\n") {
            return;
        }
        if let Some(datum) = line.strip_prefix(b"data:") {
            // A panic costs this one event, and not all that follow.
            threads::survives(|| take(datum.trim_ascii()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use proptest::prelude::*;

    use super::*;
    use crate::opencode::Endpoint;
    use crate::opencode::wire::Wire;

    #[test]
    fn a_streams_patience_is_for_one_silence_and_no_total() {
        const PATIENCE: Duration = Duration::from_secs(2);
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Endpoint { url: format!("http://{}", socket.local_addr().unwrap()), ..Endpoint::default() };
        let server = std::thread::spawn(move || {
            let mut client = socket.accept().unwrap().0;
            assert!(BufReader::new(&client).lines().any(|it| it.unwrap().is_empty()));
            client.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n").unwrap();
            client
        });
        let response = Wire::new(endpoint, "").send("GET", "/event", None, PATIENCE).unwrap();
        // The reader is the one that takes its time, so none of its reads has to wait.
        std::thread::sleep(PATIENCE + PATIENCE / 10);
        server.join().unwrap().write_all(b"data: late\n").unwrap();
        let mut seen = Vec::new();
        each_datum(response.into_reader(), |datum| seen.extend_from_slice(datum));
        assert_eq!(seen, b"late");
    }

    #[test]
    fn a_panic_costs_one_event() {
        let mut seen = Vec::new();
        each_datum(&b"data: a\ndata:\ndata: b\n"[..], |datum| seen.push(datum[0]));
        assert_eq!(seen, b"ab");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn data_arrive_whole_wherever_the_stream_is_cut(data in prop::collection::vec("[a-zé😀:]{1,9}", 0..6), cut: prop::sample::Index) {
            let mut stream: String = data.iter().map(|it| format!(": heartbeat\r\n\r\ndata: {it}\r\n\r\n")).collect();
            stream.push_str("data: unfinished");
            let (head, tail) = stream.as_bytes().split_at(cut.index(stream.len()));
            let mut seen = Vec::new();
            each_datum(head.chain(tail), |datum| seen.push(String::from_utf8(datum.to_vec()).unwrap()));
            prop_assert_eq!(seen, data);
        }
    }
}
