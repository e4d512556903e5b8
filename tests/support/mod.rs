//! What the tests, the demo and the bench share. `tests/README.md` is the guide.
#![allow(dead_code, unused_imports, unused_macros, reason = "each program that includes this uses a part of it")]

mod acp;
mod api;
mod bridge;
mod browser;
pub mod http;
pub mod model;
mod processes;
mod project;
pub mod proxy;
mod run;
mod sandbox;
pub mod telegram;
mod terminal;

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use acp::AcpClient;
pub use api::Api;
pub use bridge::{Bridge, Chat};
pub use browser::Browser;
pub use processes::Process;
pub use project::Project;
pub use run::{Output, Run, Running};
pub use sandbox::{Generation, Sandbox, binary, tool_folder};
pub use terminal::Terminal;

/// How long any one condition may take. It only bounds a failure, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Makes the tests `name::v1` and `name::v2` of each `fn name(generation: Generation)`.
macro_rules! on_both {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn v1() {
                super::$name($crate::support::Generation::One);
            }

            #[test]
            fn v2() {
                super::$name($crate::support::Generation::Two);
            }
        }
    )*};
}
pub(crate) use on_both;

/// Asks until there is an answer, for at most `PATIENCE`.
pub fn poll<T>(mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let answer = ask();
        if answer.is_some() || began.elapsed() > PATIENCE {
            return answer;
        }
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, ask: impl FnMut() -> Option<T>) -> T {
    let Some(answer) = poll(ask) else { panic!("waited in vain for {what}") };
    answer
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// A number that this process gives out once.
pub fn serial() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A port that nothing listens on. It is below the kernel's own range, so no connection takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next = || (10_000 + (std::process::id() % 10_000 * 619 + NEXT.fetch_add(1, Ordering::Relaxed)) % 10_000) as u16;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
