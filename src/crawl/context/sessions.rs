//! A job's login session on this worker: getting one, once for all its requests, and sharing it with other workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::HeaderMap;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::fetch::{FetchError, SetupError};
use crate::model::JobId;
use crate::model::failure::{Failure, RetryClass};
use crate::model::login::{
    Applicant, JarEntries, LoginFailure, LoginFailureKind, LoginState, LoginStep, SESSION_TRUSTED, TURN,
};
use crate::model::time::Timestamp;
use crate::source::{Login, Source};
use crate::store::{Location, OpenMode, Pool, StoreError};

/// How often a worker asks whether another has signed in.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(1);
/// The longest that a failure answers for every request, before the login is looked at again.
const FAILURE_KEPT: Duration = Duration::from_secs(4);
/// How old a session that has not helped must be, before a new one is tried.
const RENEWAL_INTERVAL: Duration = Duration::from_mins(1);

/// What signing in gives.
#[derive(Default)]
pub struct Credentials {
    pub entries: JarEntries,
    pub headers: HeaderMap,
}

pub struct SignInError {
    pub kind: LoginFailureKind,
    pub failure: Failure,
}

pub struct Session {
    pub made_at: Timestamp,
    pub credentials: Credentials,
    held_since: Instant,
    /// Whether it replaces one that a page has refused, and has yet to get any such page.
    is_on_trial: AtomicBool,
    has_got_a_page: AtomicBool,
}

impl Session {
    /// Notes that it has got a page, which `was_refused` to an earlier session or not.
    pub fn note_page(&self, was_refused: bool) {
        self.has_got_a_page.store(true, Ordering::Relaxed);
        if was_refused {
            self.is_on_trial.store(false, Ordering::Relaxed);
        }
    }

    pub fn has_got_a_page(&self) -> bool {
        self.has_got_a_page.load(Ordering::Relaxed)
    }

    /// Whether signing in again could help a page that refuses it. If that has just failed to help, the page is not
    /// for this account, or the login does not work.
    pub fn is_worth_renewing(&self) -> bool {
        !self.is_on_trial.load(Ordering::Relaxed)
            || self.has_got_a_page() && self.held_since.elapsed() > RENEWAL_INTERVAL
    }
}

pub struct Sessions {
    /// The login as the user gave it, with any password that is not stored.
    pub login: Login,
    applicant: Applicant,
    state: SharedState,
    failure_kept: Duration,
    /// It is locked while a request signs in, so that the others wait for that.
    held: Mutex<Held>,
}

enum SharedState {
    /// Under a source's name in a store.
    Stored(Pool, String),
    /// For a page that belongs to no job.
    Local(parking_lot::Mutex<LoginState>),
}

#[derive(Default)]
struct Held {
    /// The session, and when it was last used.
    session: Option<(Arc<Session>, Instant)>,
    failure: Option<(Failure, Instant)>,
}

impl Sessions {
    /// The sessions of a job, or else of a page that is only checked.
    pub fn new(login: Login, source: &Source, job: Option<(&Location, &str, JobId)>) -> Result<Self, SetupError> {
        let state = match job {
            Some((store, name, _)) => SharedState::Stored(Pool::new(store, OpenMode::Write, 1)?, name.into()),
            None => SharedState::Local(parking_lot::Mutex::default()),
        };
        let job = job.map_or(JobId(0), |(.., job)| job);
        // A request's retry must find the login ready for another try.
        let first_wait = source.retry.backoff.steps().first().map_or(FAILURE_KEPT, |wait| *wait / 2);
        Ok(Self {
            applicant: Applicant { id: fastrand::u64(..), job, version: login.version()?, outdated: None },
            login,
            state,
            failure_kept: first_wait.min(FAILURE_KEPT),
            held: Mutex::default(),
        })
    }

    /// Gives the session to use, which is never `refused`. If there is none, it calls `sign_in` or waits for a worker
    /// that does.
    pub async fn get<F: Future<Output = Result<Credentials, SignInError>>>(
        &self,
        refused: Option<&Session>,
        sign_in: impl Fn() -> F,
    ) -> Result<Arc<Session>, FetchError> {
        let mut held = self.held.lock().await;
        if let Some((failure, _)) = held.failure.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Err(failure.clone().into());
        }
        if let Some((session, used_at)) = &mut held.session
            && held_is_usable(session, *used_at, refused)
        {
            *used_at = Instant::now();
            return Ok(session.clone());
        }
        let outdated = held.session.as_ref().map(|(session, _)| session.made_at);
        let obtained = Box::pin(self.obtain(Applicant { outdated, ..self.applicant }, sign_in)).await;
        if let Err(FetchError::Failed(failure)) = &obtained {
            let pause = failure.retry_after.unwrap_or(self.failure_kept);
            held.failure = Some((failure.clone(), Instant::now() + pause));
        }
        let (made_at, credentials) = obtained?;
        let session = Arc::new(Session {
            made_at,
            credentials,
            held_since: Instant::now(),
            is_on_trial: refused.is_some().into(),
            has_got_a_page: false.into(),
        });
        held.session = Some((session.clone(), Instant::now()));
        Ok(session)
    }

    /// Whether this worker has a later session than this one.
    pub async fn has_replaced(&self, old: &Session) -> bool {
        self.held.lock().await.session.as_ref().is_none_or(|(session, _)| session.made_at > old.made_at)
    }

    /// Ends the tries of a login that the site seems to accept, and that opens no page.
    pub async fn give_up(&self, failure: &Failure) -> Result<(), FetchError> {
        let mut held = self.held.lock().await;
        self.note_failure(LoginFailureKind::Final, failure).await?;
        held.session = None;
        Ok(())
    }

    async fn obtain<F: Future<Output = Result<Credentials, SignInError>>>(
        &self,
        applicant: Applicant,
        sign_in: impl Fn() -> F,
    ) -> Result<(Timestamp, Credentials), FetchError> {
        let apply = || self.update(move |state, now| state.apply(applicant, now));
        loop {
            match apply().await? {
                LoginStep::Adopt(made_at, entries) => {
                    return Ok((made_at, Credentials { entries, ..Credentials::default() }));
                }
                LoginStep::GiveUp(failure) => return Err(failure.into()),
                LoginStep::Wait => {
                    sleep(POLL_INTERVAL).await;
                    continue;
                }
                LoginStep::SignIn => {}
            }
            let keep_turn = async {
                loop {
                    sleep(TURN / 4).await;
                    // At worst another worker signs in too. Stopping halfway could hide a refusal.
                    let _unrenewed = self.update(move |state, now| state.keep_turn(applicant, now)).await;
                }
            };
            let result = tokio::select! {
                result = sign_in() => result,
                never = keep_turn => never,
            };
            let SignInError { kind, failure } = match result {
                Ok(credentials) => {
                    let shared = credentials.headers.is_empty().then(|| credentials.entries.clone());
                    let made_at = self.update(move |state, now| state.succeed(shared.clone(), now)).await?;
                    tracing::info!(topic = "login", "signed in at {}", self.login.url.origin());
                    return Ok((made_at, credentials));
                }
                Err(error) => error,
            };
            self.note_failure(kind, &failure).await?;
            if failure.reason.retry_class() == RetryClass::Scheduled {
                return Err(Failure { detail: format!("cannot sign in: {}", failure.detail), ..failure }.into());
            }
            if matches!(kind, LoginFailureKind::Refused | LoginFailureKind::Unanswered) {
                sleep(PAUSE_BETWEEN_TRIES).await;
            }
        }
    }

    async fn note_failure(&self, kind: LoginFailureKind, failure: &Failure) -> Result<(), FetchError> {
        let failure = LoginFailure { kind, reason: failure.reason, detail: failure.detail.clone() };
        self.update(move |state, now| state.fail(failure.clone(), now)).await
    }

    async fn update<T: Send + 'static>(
        &self,
        change: impl Fn(&mut LoginState, Timestamp) -> T + Send + 'static,
    ) -> Result<T, FetchError> {
        match &self.state {
            SharedState::Local(state) => Ok(change(&mut state.lock(), std::time::SystemTime::now().into())),
            SharedState::Stored(pool, name) => {
                let name = name.clone();
                let updated = pool.run(move |store| store.update_login(&name, change)).await;
                updated.map_err(|error: StoreError| FetchError::Local(error.to_string()))
            }
        }
    }
}

fn held_is_usable(session: &Session, used_at: Instant, refused: Option<&Session>) -> bool {
    refused.is_none_or(|refused| refused.made_at < session.made_at) && used_at.elapsed() < SESSION_TRUSTED
}
