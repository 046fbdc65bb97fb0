//! Signing in to the user's own account.
//!
//! Each request of a job with a login first takes up the job's session, with [`use_session`]. If the site then asks it
//! to sign in, [`SessionUse::after_reply`] renews the session and has the request sent again. `Sessions` decides who
//! signs in and how often. The files here do it: by a `form`, in the `browser`, or by the user's `command`. None of
//! that is archived.

mod attempt;
mod browser;
mod command;
mod form;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::crawl::context::{Credentials, JobContext, Session, Sessions, SignInError};
use crate::crawl::scheduler::Reply;
use crate::fetch::{FetchError, OriginClient, site_of};
use crate::model::failure::{Failure, Reason};
use crate::model::url::CanonicalUrl;
use crate::source::LoginMethod;
use attempt::LoginAttempt;

/// How often one request is sent again for want of a session.
const MAX_RESENDS: u8 = 5;
/// How often that is done with a session that is not worth renewing. Other requests may show meanwhile that it is.
const RESENDS_WITHOUT_RENEWAL: u8 = 2;
const UNAUTHORIZED: u16 = 401;
const FORBIDDEN: u16 = 403;

/// One request's use of its job's session.
pub struct SessionUse<'a> {
    context: &'a JobContext,
    sessions: &'a Sessions,
    session: Arc<Session>,
}

/// Gives the client's jar the job's session, after signing in if need be. Returns `None` if there is none for `url`.
///
/// `is_long_running` is set meanwhile, so that the wait is not taken for a stall.
pub async fn use_session<'a>(
    context: &'a JobContext,
    client: &OriginClient,
    url: &CanonicalUrl,
    is_long_running: &AtomicBool,
) -> Result<Option<SessionUse<'a>>, FetchError> {
    let Some(sessions) = context.sessions.as_deref() else { return Ok(None) };
    is_long_running.store(true, Ordering::Relaxed);
    let session = sessions.get(None, || sign_in(context, sessions)).await?;
    is_long_running.store(false, Ordering::Relaxed);
    let Credentials { entries, headers } = &session.credentials;
    let entries = entries.get(site_of(url.as_url()));
    if entries.is_none() && !client.is_named() {
        return Ok(None);
    }
    client.jar().adopt_session(session.made_at, entries.map_or(&[], Vec::as_slice), headers);
    Ok(Some(SessionUse { context, sessions, session }))
}

impl SessionUse<'_> {
    /// Passes a request's result on, unless the site has asked it to sign in and a later session may help.
    pub async fn after_reply(
        self,
        reply: Result<Reply, FetchError>,
        resends: u8,
        is_long_running: &AtomicBool,
    ) -> Result<Reply, FetchError> {
        let Self { context, sessions, session } = self;
        let refusal = match reply {
            Err(FetchError::Failed(failure)) if asks_to_sign_in(&failure) || may_want_a_login(&failure) => failure,
            reply => {
                if matches!(reply, Ok(Reply::Page(_))) {
                    sessions.note_page(&session, resends > 0).await?;
                }
                return reply;
            }
        };
        is_long_running.store(true, Ordering::Relaxed);
        let is_certain = !may_want_a_login(&refusal);
        if resends < MAX_RESENDS {
            if session.is_worth_renewing() {
                sessions.get(Some(&session), || sign_in(context, sessions)).await?;
                return Ok(Reply::Resend);
            }
            if sessions.has_replaced(&session).await || is_certain && resends < RESENDS_WITHOUT_RENEWAL {
                return Ok(Reply::Resend);
            }
        }
        let detail = format!("{}, even after signing in again", refusal.detail);
        if !is_certain {
            let reason = if refusal.fault.is_some() { Reason::CheckFailed } else { refusal.reason };
            return Err(Failure { reason, detail, ..refusal }.into());
        }
        sessions.give_up_unless_proven(format!("the site seemed to accept it, but opens no page ({detail})")).await?;
        Err(Failure { reason: Reason::LoginRequired, detail, ..refusal }.into())
    }
}

fn asks_to_sign_in(failure: &Failure) -> bool {
    failure.reason == Reason::LoginRequired
        || failure.reason == Reason::Forbidden && failure.http_status == Some(UNAUTHORIZED)
}

/// Whether an ended session is only one of the possible causes: of a 403, or of a check that fails on a guest's page.
fn may_want_a_login(failure: &Failure) -> bool {
    failure.reason == Reason::LoginRequired && failure.fault.is_some()
        || failure.reason == Reason::Forbidden && failure.http_status == Some(FORBIDDEN)
}

async fn sign_in(context: &JobContext, sessions: &Sessions) -> Result<Credentials, SignInError> {
    let attempt = LoginAttempt::new(context, &sessions.login)?;
    let result = match &sessions.login.method {
        LoginMethod::Command(words) => command::sign_in(&attempt, words).await,
        LoginMethod::Form { browser: false, .. } => Box::pin(form::sign_in(&attempt)).await,
        LoginMethod::Form { browser: true, .. } => Box::pin(browser::sign_in(&attempt)).await,
    };
    result.map_err(|error| attempt.without_password(error))
}
