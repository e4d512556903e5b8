//! std's channel with its messages boxed, because std repeats all its code for each type of message.

use std::any::Any;
use std::marker::PhantomData;
pub use std::sync::mpsc::RecvTimeoutError;
use std::sync::mpsc::{self, RecvError, SendError, TryRecvError};
use std::time::Duration;

type Message = Box<dyn Any + Send>;

pub struct Sender<T>(mpsc::Sender<Message>, PhantomData<fn(T)>);
pub struct Receiver<T>(mpsc::Receiver<Message>, PhantomData<fn() -> T>);

pub fn new<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = mpsc::channel();
    (Sender(sender, PhantomData), Receiver(receiver, PhantomData))
}

impl<T: Send + 'static> Sender<T> {
    pub fn send(&self, message: T) -> Result<(), SendError<Message>> {
        self.0.send(Box::new(message))
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Sender<T> {
        Sender(self.0.clone(), PhantomData)
    }
}

impl<T: 'static> Receiver<T> {
    pub fn recv(&self) -> Result<T, RecvError> {
        self.0.recv().map(unbox)
    }

    pub fn recv_timeout(&self, patience: Duration) -> Result<T, RecvTimeoutError> {
        self.0.recv_timeout(patience).map(unbox)
    }

    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.try_recv().map(unbox)
    }

    /// What has come so far.
    pub fn try_iter(&self) -> impl Iterator<Item = T> {
        self.0.try_iter().map(unbox)
    }
}

/// It ends when every sender has gone.
impl<T: 'static> Iterator for Receiver<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.recv().ok()
    }
}

fn unbox<T: 'static>(message: Message) -> T {
    *message.downcast().expect("both ends of a channel have one type")
}
