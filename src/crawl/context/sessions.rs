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
    JarEntries, LoginFailure, LoginFailureKind, LoginState, LoginStep, SESSION_TRUSTED, SessionRequest, TURN,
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
    obtained_at: Instant,
    /// Whether it replaces one that a page has refused, and has yet to get any such page.
    is_unproven: AtomicBool,
    has_got_a_page: AtomicBool,
}

impl Session {
    /// Whether signing in again could help a page that refuses it. If that has just failed to help, the page is not
    /// for this account, or the login does not work.
    pub fn is_worth_renewing(&self) -> bool {
        !self.is_unproven.load(Ordering::Relaxed)
            || self.has_got_a_page.load(Ordering::Relaxed) && self.obtained_at.elapsed() > RENEWAL_INTERVAL
    }
}

pub struct Sessions {
    /// The login as the user gave it, with any password that is not stored.
    pub login: Login,
    request: SessionRequest,
    state: SharedState,
    failure_kept: Duration,
    /// It is locked while a request signs in, so that the others wait for that.
    cached: Mutex<CachedSession>,
}

enum SharedState {
    /// Under a source's name in a store.
    Stored(Pool, String),
    /// For a page that belongs to no job.
    Local(parking_lot::Mutex<LoginState>),
}

#[derive(Default)]
struct CachedSession {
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
            request: SessionRequest { id: fastrand::u64(..), job, version: login.version()?, outdated: None },
            login,
            state,
            failure_kept: first_wait.min(FAILURE_KEPT),
            cached: Mutex::default(),
        })
    }

    /// Gives the session to use, which is never `refused`. If there is none, it calls `sign_in` or waits for a worker
    /// that does.
    pub async fn get<F: Future<Output = Result<Credentials, SignInError>>>(
        &self,
        refused: Option<&Session>,
        sign_in: impl Fn() -> F,
    ) -> Result<Arc<Session>, FetchError> {
        let mut cached = self.cached.lock().await;
        if let Some((failure, _)) = cached.failure.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Err(failure.clone().into());
        }
        if let Some((session, used_at)) = &mut cached.session
            && is_usable(session, *used_at, refused)
        {
            *used_at = Instant::now();
            return Ok(session.clone());
        }
        let outdated = cached.session.as_ref().map(|(session, _)| session.made_at);
        let obtained = Box::pin(self.obtain(SessionRequest { outdated, ..self.request }, sign_in)).await;
        if let Err(FetchError::Failed(failure)) = &obtained {
            let pause = failure.retry_after.unwrap_or(self.failure_kept);
            cached.failure = Some((failure.clone(), Instant::now() + pause));
        }
        let (made_at, credentials) = obtained?;
        let session = Arc::new(Session {
            made_at,
            credentials,
            obtained_at: Instant::now(),
            is_unproven: refused.is_some().into(),
            has_got_a_page: false.into(),
        });
        cached.session = Some((session.clone(), Instant::now()));
        Ok(session)
    }

    /// Notes that a session has got a page, which `was_refused` to an earlier session or not.
    pub async fn note_page(&self, session: &Session, was_refused: bool) -> Result<(), FetchError> {
        if was_refused {
            session.is_unproven.store(false, Ordering::Relaxed);
        }
        if session.has_got_a_page.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.update(|state, _| state.prove()).await
    }

    /// Whether this worker has a later session than this one.
    pub async fn has_replaced(&self, old: &Session) -> bool {
        self.cached.lock().await.session.as_ref().is_none_or(|(session, _)| session.made_at > old.made_at)
    }

    /// Ends the tries of a login that the site seems to accept, if it has opened no page of this job.
    pub async fn give_up_unless_proven(&self, why: String) -> Result<(), FetchError> {
        let mut cached = self.cached.lock().await;
        if self.update(move |state, now| state.fail_unless_proven(why.clone(), now)).await? {
            cached.session = None;
        }
        Ok(())
    }

    async fn obtain<F: Future<Output = Result<Credentials, SignInError>>>(
        &self,
        request: SessionRequest,
        sign_in: impl Fn() -> F,
    ) -> Result<(Timestamp, Credentials), FetchError> {
        loop {
            match self.update(move |state, now| state.next_step(request, now)).await? {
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
                    let _unrenewed = self.update(move |state, now| state.keep_turn(request, now)).await;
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

fn is_usable(session: &Session, used_at: Instant, refused: Option<&Session>) -> bool {
    refused.is_none_or(|refused| refused.made_at < session.made_at) && used_at.elapsed() < SESSION_TRUSTED
}
