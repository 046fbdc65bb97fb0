//! Crash points, at which tests kill the process: both sides of every commit, sync, rename and send.
//!
//! They compile to nothing without the `crash-points` feature. With it, and with a log file named in
//! `HOLDFAST_CRASH_LOG`, the process adds any point that is not yet in the log and kills itself there. So running a
//! command until it survives crashes it once at each point on its way.

#[cfg(not(feature = "crash-points"))]
pub fn around(_action: &'static str) -> impl Sized {}

/// Marks one crash point now, and another when the result is dropped.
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

    use parking_lot::Mutex;

    /// How many visits to a place, in one process, count as separate points. The first often has little at stake.
    const VISITS: u32 = 3;

    pub struct Span(String);

    impl Span {
        pub fn enter(place: String) -> Self {
            crash_if_new(&format!("{place} before"));
            Self(place)
        }
    }

    impl Drop for Span {
        fn drop(&mut self) {
            crash_if_new(&format!("{} after", self.0));
        }
    }

    fn crash_if_new(point: &str) {
        static VISITED: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());
        let Some(path) = std::env::var_os("HOLDFAST_CRASH_LOG") else { return };
        let mut visited = VISITED.lock();
        let visit = *visited.entry(point.into()).and_modify(|visits| *visits += 1).or_insert(1);
        if visit > VISITS {
            return;
        }
        let line = format!("{point} {visit}\n");
        let mut logged = String::new();
        let mut log = File::options().create(true).read(true).append(true).open(path).expect("the crash log opens");
        log.read_to_string(&mut logged).expect("the crash log can be read");
        if !logged.contains(&line) {
            log.write_all(line.as_bytes()).expect("it can crash");
            crate::os::kill(std::process::id()).expect("it can crash");
        }
    }
}
