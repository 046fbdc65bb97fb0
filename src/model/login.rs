//! What workers share about a source's login: whose turn it is to sign in, the session, and the failures so far.
//!
//! The store holds one [`LoginState`] for each source, and changes it only through these methods.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::failure::{Failure, Reason};
use super::id::JobId;
use super::time::Timestamp;

/// How often a login is tried without success. More could lock the account.
const MAX_TRIES: u32 = 2;
/// How long failures count against a login.
const FAILURES_KEPT: Duration = Duration::from_hours(24);
/// How long a turn to sign in lasts, unless it is renewed.
pub const TURN: Duration = Duration::from_secs(5);
/// How long a session that nobody has used is trusted. A site may show a guest's pages once it has ended.
pub const SESSION_TRUSTED: Duration = Duration::from_mins(15);

/// The entries of cookie jars in their stored form, by site.
pub type JarEntries = BTreeMap<String, Vec<(String, String)>>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LoginState {
    /// The version of the login that the rest is about.
    version: u64,
    job: Option<JobId>,
    turn: Option<(u64, Timestamp)>,
    session: Option<SharedSession>,
    /// Whether a session has opened a page in this job.
    is_proven: bool,
    tries: u32,
    last_failure: Option<(LoginFailure, Timestamp)>,
}

/// A session that other workers can take up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedSession {
    /// When it was made. A later one replaces an earlier one.
    pub made_at: Timestamp,
    /// It is `None` if the session has headers, which are never stored.
    pub entries: Option<JarEntries>,
}

/// Why a try gave no session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoginFailure {
    pub kind: LoginFailureKind,
    pub reason: Reason,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoginFailureKind {
    /// The login page could not be fetched, so nothing was tried.
    Unreachable,
    /// The page has no form that can be used. This job tries no more.
    Unusable,
    /// The try had no clear answer. It counts for this job.
    Unanswered,
    /// The site has refused the credentials. It counts for later jobs too.
    Refused,
    /// Another try cannot do better, as with a second factor. No job tries again.
    Final,
}

/// A worker's request for a session.
#[derive(Clone, Copy)]
pub struct SessionRequest {
    /// A random number that tells it from other workers.
    pub id: u64,
    pub job: JobId,
    pub version: u64,
    /// When the session that it can no longer use was made.
    pub outdated: Option<Timestamp>,
}

/// What a worker that wants a session is to do.
#[derive(Debug, PartialEq)]
pub enum LoginStep {
    Adopt(Timestamp, JarEntries),
    SignIn,
    /// Another worker is signing in.
    Wait,
    GiveUp(Failure),
}

impl LoginState {
    /// Decides what a worker is to do. With [`LoginStep::SignIn`] it has the turn.
    pub fn next_step(&mut self, request: SessionRequest, now: Timestamp) -> LoginStep {
        if self.turn.is_some_and(|(owner, until)| owner != request.id && now < until) {
            return LoginStep::Wait;
        }
        self.expire(request, now);
        if let Some(SharedSession { made_at, entries: Some(entries) }) = &self.session
            && request.outdated < Some(*made_at)
            && now.since(*made_at) < SESSION_TRUSTED
        {
            return LoginStep::Adopt(*made_at, entries.clone());
        }
        if let Some(failure) = self.final_failure() {
            return LoginStep::GiveUp(failure);
        }
        self.turn = Some((request.id, now + TURN));
        LoginStep::SignIn
    }

    pub fn keep_turn(&mut self, request: SessionRequest, now: Timestamp) {
        if let Some((_, until)) = self.turn.as_mut().filter(|(owner, _)| *owner == request.id) {
            *until = now + TURN;
        }
    }

    fn expire(&mut self, request: SessionRequest, now: Timestamp) {
        let is_same_login = self.version == request.version;
        let is_same_job = self.job == Some(request.job);
        let still_counts = |(failure, at): &(LoginFailure, Timestamp)| {
            let is_about_the_account = matches!(failure.kind, LoginFailureKind::Refused | LoginFailureKind::Final);
            is_same_login && (is_same_job || is_about_the_account) && now.since(*at) < FAILURES_KEPT
        };
        if !self.last_failure.as_ref().is_some_and(still_counts) {
            self.forget_failures();
        }
        if !is_same_login || !is_same_job {
            self.session = None;
            self.is_proven = false;
        }
        self.version = request.version;
        self.job = Some(request.job);
    }

    /// Why no more tries are made, if that is so.
    fn final_failure(&self) -> Option<Failure> {
        let (LoginFailure { reason, detail, .. }, _) =
            self.last_failure.as_ref().filter(|_| self.tries >= MAX_TRIES)?;
        let reason = if *reason == Reason::Challenge { Reason::Challenge } else { Reason::LoginRequired };
        Some(Failure::new(reason, format!("the login has failed: {detail}; correct [login], or run `holdfast retry`")))
    }

    /// Ends a turn with a session, and gives the time that identifies it.
    pub fn succeed(&mut self, entries: Option<JarEntries>, now: Timestamp) -> Timestamp {
        let made_at = self.session.as_ref().map_or(now, |old| now.max(Timestamp(old.made_at.0 + 1)));
        self.session = Some(SharedSession { made_at, entries });
        self.turn = None;
        self.forget_failures();
        made_at
    }

    /// Ends a turn without a session.
    pub fn fail(&mut self, failure: LoginFailure, now: Timestamp) {
        self.turn = None;
        self.tries = match failure.kind {
            LoginFailureKind::Unreachable => return,
            LoginFailureKind::Unanswered | LoginFailureKind::Refused => self.tries + 1,
            LoginFailureKind::Unusable | LoginFailureKind::Final => MAX_TRIES,
        };
        self.session = None;
        self.last_failure = Some((failure, now));
    }

    pub fn prove(&mut self) {
        self.is_proven = true;
    }

    /// Ends the tries of a login that the site seems to accept, unless it has opened some page. Gives whether it has
    /// ended them.
    pub fn fail_unless_proven(&mut self, detail: String, now: Timestamp) -> bool {
        if !self.is_proven {
            self.fail(LoginFailure { kind: LoginFailureKind::Final, reason: Reason::LoginRequired, detail }, now);
        }
        !self.is_proven
    }

    pub fn forget_failures(&mut self) {
        self.tries = 0;
        self.last_failure = None;
    }

    /// Whether it has failed, and this is another version of it.
    pub fn is_corrected_by(&self, version: u64) -> bool {
        self.last_failure.is_some() && self.version != version
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: SessionRequest = SessionRequest { id: 1, job: JobId(1), version: 7, outdated: None };
    const SECOND: SessionRequest = SessionRequest { id: 2, ..FIRST };
    const NOW: Timestamp = Timestamp(1000);

    fn after_failures(kind: LoginFailureKind, count: usize) -> LoginState {
        let mut state = LoginState::default();
        for _ in 0..count {
            assert_eq!(state.next_step(FIRST, NOW), LoginStep::SignIn);
            state.fail(LoginFailure { kind, reason: Reason::LoginRequired, detail: String::new() }, NOW);
        }
        state
    }

    #[test]
    fn one_worker_signs_in_for_all_and_a_dead_one_loses_its_turn() {
        let mut state = LoginState::default();
        assert_eq!(state.next_step(FIRST, NOW), LoginStep::SignIn);
        assert_eq!(state.next_step(SECOND, NOW), LoginStep::Wait);
        assert_eq!(state.next_step(SECOND, NOW + TURN), LoginStep::SignIn);
        let made_at = state.succeed(Some(JarEntries::new()), NOW);
        assert_eq!(state.next_step(FIRST, NOW), LoginStep::Adopt(made_at, JarEntries::new()));

        assert_eq!(
            state.clone().next_step(SessionRequest { outdated: Some(made_at), ..FIRST }, NOW),
            LoginStep::SignIn
        );
        assert_eq!(state.clone().next_step(SessionRequest { job: JobId(2), ..FIRST }, NOW), LoginStep::SignIn);
        assert_eq!(state.next_step(FIRST, NOW + SESSION_TRUSTED), LoginStep::SignIn);
    }

    #[test]
    fn a_closed_page_ends_a_login_only_if_no_page_of_the_job_has_opened() {
        let mut state = after_failures(LoginFailureKind::Unreachable, 1);
        state.prove();
        assert!(!state.fail_unless_proven(String::new(), NOW));
        assert_eq!(state.next_step(SessionRequest { job: JobId(2), ..FIRST }, NOW), LoginStep::SignIn);
        assert!(state.fail_unless_proven(String::new(), NOW));
    }

    #[test]
    fn each_kind_of_failure_stops_the_tries_that_it_should() {
        use LoginFailureKind::*;
        let next_job = SessionRequest { job: JobId(2), ..FIRST };
        let corrected = SessionRequest { version: 8, ..FIRST };
        for (kind, count, stops) in [
            (Unreachable, 9, [false, false]),
            (Unusable, 1, [true, false]),
            (Unanswered, 1, [false, false]),
            (Unanswered, 2, [true, false]),
            (Refused, 2, [true, true]),
            (Final, 1, [true, true]),
        ] {
            let state = after_failures(kind, count);
            let gives_up = |request, now| matches!(state.clone().next_step(request, now), LoginStep::GiveUp(_));
            assert_eq!([gives_up(SECOND, NOW), gives_up(next_job, NOW)], stops, "{kind:?}");
            assert!(!gives_up(corrected, NOW), "{kind:?}");
            assert!(!gives_up(FIRST, NOW + FAILURES_KEPT), "{kind:?}");
        }
    }
}
