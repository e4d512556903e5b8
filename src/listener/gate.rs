//! Stands before tiny_http, which takes any number of connections, keeps them for ever and cannot close them.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::process::lock;
use crate::threads;

const MOST_CONNECTIONS: usize = 48;
/// Longer than any reply takes.
const SILENCE: Duration = Duration::from_secs(180);
const CROWDED: &[u8] = b"HTTP/1.1 503 Too many connections\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// Absent once the gate has closed.
type Clients = Mutex<Option<HashMap<usize, Arc<TcpStream>>>>;

/// Dropping it frees the port and ends every connection.
pub struct Gate {
    address: SocketAddr,
    clients: Arc<Clients>,
    accepting: Option<JoinHandle<()>>,
}

impl Gate {
    pub(super) fn open(socket: TcpListener, inner: SocketAddr) -> io::Result<Gate> {
        let (address, clients) = (socket.local_addr()?, Arc::new(Mutex::new(Some(HashMap::new()))));
        let shared = clients.clone();
        let accepting = Some(threads::try_spawn(move || accept(&socket, inner, &shared))?);
        Ok(Gate { address, clients, accepting })
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        for (_, client) in lock(&self.clients).take().iter().flatten() {
            end(client);
        }
        // The thread notices at its next connection. If none can be made, the port is free after somebody else's.
        if TcpStream::connect_timeout(&self.address, Duration::from_secs(1)).is_ok() {
            self.accepting.take().map(JoinHandle::join);
        }
    }
}

fn accept(socket: &TcpListener, inner: SocketAddr, clients: &Arc<Clients>) {
    for (number, client) in socket.incoming().enumerate() {
        let mut guard = lock(clients);
        let Some(open) = guard.as_mut() else { return };
        match client.map(Arc::new) {
            // Descriptors have run out, and some will be freed.
            Err(_) => {
                drop(guard);
                thread::sleep(Duration::from_millis(100));
            }
            // It is closed either way.
            Ok(client) if open.len() >= MOST_CONNECTIONS => drop((&*client).write_all(CROWDED)),
            Ok(client) => {
                let (clients, relayed) = (clients.clone(), client.clone());
                let run = move || {
                    // A client sees its connection break, and tries again.
                    let _ = relay(&relayed, inner);
                    lock(&clients).as_mut().map(|open| open.remove(&number));
                };
                open.extend(threads::try_spawn(run).ok().map(|_| (number, client)));
            }
        }
    }
}

fn relay(mut client: &TcpStream, inner: SocketAddr) -> io::Result<()> {
    let server = TcpStream::connect(inner)?;
    server.set_nodelay(true).and_then(|()| client.set_read_timeout(Some(SILENCE)))?;
    thread::scope(|scope| {
        let mut replies = client;
        let server = &server;
        thread::Builder::new().spawn_scoped(scope, move || (io::copy(&mut &*server, &mut replies), end(replies)))?;
        let copied = io::copy(&mut client, &mut &*server);
        end(server);
        copied.map(drop)
    })
}

fn end(stream: &TcpStream) {
    // It fails only if the connection has ended already.
    let _ = stream.shutdown(Shutdown::Both);
}
