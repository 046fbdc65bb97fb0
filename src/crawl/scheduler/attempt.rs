//! What the scheduler sends out, and what comes back.

use std::time::Duration;

use url::Url;

use crate::fetch::RefetchCheck;
use crate::model::failure::Failure;
use crate::model::host::Lease;
use crate::model::request::{Page, RedirectChain, Request};
use crate::model::request_data::RequestData;
use crate::model::scope::Root;
use crate::model::time::{Timestamp, millis};
use crate::model::url::CanonicalUrl;
use crate::model::{JobId, QueueId};
use crate::parse::robots::Robots;

/// A claimed request, and how far along its redirects it has come.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub request: Request,
    pub chain: RedirectChain,
    /// Where the redirects followed since it was claimed have led.
    pub led_to: Option<CanonicalUrl>,
    /// How much of its timeout those redirects used.
    pub spent: Duration,
    /// A redirect has turned its POST into a GET.
    has_lost_payload: bool,
    /// Whether any redirect followed since it was claimed was temporary.
    pub has_temporary_redirect: bool,
    pub failed_over_http2: bool,
    /// The fetches so far of a body that may have been cut.
    pub comparison: RefetchCheck,
    /// How often it has been sent again because this process was frozen.
    pub freezes: u8,
    /// How often it has been sent again because the site asked it to sign in.
    pub resends_for_login: u8,
}

impl Attempt {
    pub fn new(request: Request) -> Self {
        Self {
            chain: request.chain.clone(),
            request,
            led_to: None,
            spent: Duration::ZERO,
            has_lost_payload: false,
            has_temporary_redirect: false,
            failed_over_http2: false,
            comparison: RefetchCheck::default(),
            freezes: 0,
            resends_for_login: 0,
        }
    }

    /// Moves the attempt on to a redirect's target. Fails if the chain loops or is too long.
    pub fn follow(&mut self, hop: Hop) -> Result<(), Failure> {
        let from = self.target().clone();
        self.chain.push(&from, hop.exact).map_err(|failure| failure.with_status(hop.http_status))?;
        self.has_lost_payload |= !matches!(hop.http_status, 307 | 308);
        self.has_temporary_redirect |= !matches!(hop.http_status, 301 | 308);
        self.led_to = Some(hop.to);
        self.spent = hop.spent;
        self.comparison = RefetchCheck::default();
        Ok(())
    }

    /// The request's POST body and user data. The body is gone if a redirect has turned the POST into a GET.
    pub fn data(&self) -> RequestData {
        let data = &self.request.data;
        if self.has_lost_payload && data.payload.is_some() { data.with_payload(None) } else { data.clone() }
    }

    /// The canonical form of the URL to fetch next.
    pub fn url(&self) -> &CanonicalUrl {
        self.led_to.as_ref().unwrap_or(&self.request.url)
    }

    /// The URL to fetch next, as the server spelt it. It may hold a session id that the server insists on.
    pub fn target(&self) -> &Url {
        self.chain.0.last().unwrap_or(self.request.url.as_url())
    }

    /// The URL that the chain began with, perhaps on another origin.
    pub fn first(&self, strip_params: &[String]) -> CanonicalUrl {
        let first = self.chain.0.first().and_then(|first| CanonicalUrl::new(first.clone(), strip_params).ok());
        first.unwrap_or_else(|| self.request.url.clone())
    }
}

/// What an [`InFlightRequest`] fetches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The origin's robots.txt, which must be read before the page.
    Robots,
    Page,
}

/// A request that the scheduler has released. It holds a slot until it is given back to the scheduler.
#[derive(Debug)]
pub struct InFlightRequest {
    pub lease: Lease,
    pub job: JobId,
    pub queue: QueueId,
    pub target: Target,
    pub attempt: Attempt,
    /// Whether the user named this origin.
    pub named: bool,
    pub http1_only: bool,
    /// Rises when the host needs fresh connections. One that was opened in an earlier epoch must not be used.
    pub connection_epoch: u32,
    pub(super) sent_at: Timestamp,
    /// The throttle's generation when it was sent.
    pub(super) generation: u32,
    pub(super) is_probe: bool,
}

impl InFlightRequest {
    /// When the request was first sent. Being aborted and sent again does not reset that.
    pub fn first_sent_at(&self) -> Timestamp {
        Timestamp(self.sent_at.0 - millis(self.attempt.request.cost.time))
    }
}

/// The result of a request that has not failed.
#[derive(Debug)]
pub enum Reply {
    Robots(Robots),
    Page(Page),
    Redirect(Hop),
    /// The body may have been cut, so it is to be fetched again and compared.
    Refetch(RefetchCheck),
    /// The site has asked it to sign in, and it is to start over with the job's latest session.
    Resend,
}

/// A redirect that is within the job's scope.
#[derive(Debug)]
pub struct Hop {
    pub to: CanonicalUrl,
    /// The target as the server spelt it.
    pub exact: Url,
    pub http_status: u16,
    pub spent: Duration,
    /// The directory that the scope gains by it.
    pub root: Option<Root>,
    /// Whether the job already has a request for the target, so that it need not be fetched for this one.
    pub is_known: bool,
    /// The URL before the target that names a file to save, if there is one.
    pub file: Option<CanonicalUrl>,
}
