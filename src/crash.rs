//! Crash points: both sides of every commit, sync, rename and send. Without the `crash-points` feature they are nothing.
//!
//! With it, and a file named in `HOLDFAST_CRASH_LOG`, the process kills itself at any point that is not yet in that file,
//! having added it. So running a command until it survives crashes it once at each point on its way.

#[cfg(not(feature = "crash-points"))]
pub fn around(_action: &'static str) -> impl Sized {}

/// One point now, and one when the result is dropped.
#[cfg(feature = "crash-points")]
#[track_caller]
pub fn around(action: &'static str) -> impl Sized {
    armed::Span::enter(format!("{} {action}", std::panic::Location::caller()))
}

#[cfg(feature = "crash-points")]
mod armed {
    use std::collections::BTreeMap;
    use std::fs::File;
    use std::io::{Read, Write};
    use std::sync::{Mutex, PoisonError};

    /// A first visit often has little at stake, so each of the first few in a process is a point of its own.
    const VISITS: u32 = 3;

    pub struct Span(String);

    impl Span {
        pub fn enter(place: String) -> Self {
            pass(&format!("{place} before"));
            Self(place)
        }
    }

    impl Drop for Span {
        fn drop(&mut self) {
            pass(&format!("{} after", self.0));
        }
    }

    fn pass(point: &str) {
        static VISITED: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());
        let Some(path) = std::env::var_os("HOLDFAST_CRASH_LOG") else { return };
        let mut visited = VISITED.lock().unwrap_or_else(PoisonError::into_inner);
        let visit = *visited.entry(point.into()).and_modify(|visits| *visits += 1).or_insert(1);
        if visit > VISITS {
            return;
        }
        let (line, mut passed) = (format!("{point} {visit}\n"), String::new());
        let mut log = File::options().create(true).read(true).append(true).open(path).expect("the crash log opens");
        log.read_to_string(&mut passed).expect("the crash log can be read");
        if !passed.contains(&line) {
            log.write_all(line.as_bytes()).and_then(|()| crate::os::kill(std::process::id())).expect("it can crash");
        }
    }
}
