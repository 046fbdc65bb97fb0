//! One try at a login: its cookies and clients, and judging what the site answers.

use url::Url;

use crate::crawl::context::{Credentials, JobContext, SignInError};
use crate::crawl::download::login_traffic::LoginTraffic;
use crate::fetch::{FetchError, OriginAccess, OriginClient};
use crate::model::failure::{Failure, Reason, RetryClass};
use crate::model::login::LoginFailureKind::{self, Final, Refused, Unanswered, Unreachable, Unusable};
use crate::model::redact::Redactor;
use crate::model::text::clip;
use crate::model::url::CanonicalUrl;
use crate::parse::form::{self, Form};
use crate::parse::tree::Tree;
use crate::parse::{account, block_page, dom};
use crate::source::Login;

/// A shorter password could be part of a cookie by chance.
const SHORTEST_TELLING_PASSWORD: usize = 6;

pub struct LoginAttempt<'a> {
    pub context: &'a JobContext,
    pub login: &'a Login,
    /// The names and the values to fill in.
    pub values: Vec<(&'a str, String)>,
    /// It starts without cookies, so that the site shows its form.
    pub traffic: LoginTraffic,
    redactor: Redactor,
}

pub fn failed(kind: LoginFailureKind, why: impl AsRef<str>) -> SignInError {
    SignInError { kind, failure: Failure::new(Reason::LoginRequired, why) }
}

/// The error for a request that has failed before anything was submitted.
pub fn before_submitting(error: impl Into<FetchError>) -> SignInError {
    let failure = error.into().into_failure();
    let kind = if failure.reason.retry_class() == RetryClass::Scheduled { Unreachable } else { Unusable };
    SignInError { kind, failure: Failure { detail: format!("its page gave: {}", failure.detail), ..failure } }
}

/// The error for a request that has failed once the password may have been sent.
pub fn after_submitting(error: impl Into<FetchError>) -> SignInError {
    let failure = error.into().into_failure();
    let kind = if failure.reason == Reason::Challenge { Final } else { Unanswered };
    SignInError { kind, failure: Failure { detail: format!("sending its form gave: {}", failure.detail), ..failure } }
}

impl<'a> LoginAttempt<'a> {
    pub fn new(context: &'a JobContext, login: &'a Login) -> Result<Self, SignInError> {
        let mut values = Vec::new();
        let mut redactor = Redactor::default();
        let mut traffic = LoginTraffic::new(&login.url);
        for field in login.fields() {
            let value = field.resolve().map_err(|error| failed(Unusable, error.to_string()))?;
            if field.is_password {
                redactor.add(&value);
            }
            if field.is_password && value.len() >= SHORTEST_TELLING_PASSWORD {
                traffic.passwords.add(&value);
            }
            values.push((field.name.as_str(), value));
        }
        Ok(Self { context, login, values, traffic, redactor })
    }

    /// A client for the origin of `url`, with this try's cookies.
    pub fn client_for(&self, url: &Url) -> Result<OriginClient, Failure> {
        let canonical = CanonicalUrl::new(url.clone(), &[])
            .map_err(|error| Failure::new(Reason::InvalidUrl, format!("it leads to an address that is {error}")))?;
        let route = OriginAccess {
            reach: self.context.reach_for(&canonical),
            named: self.is_own_origin(url),
            http1_only: true,
            keeps_one_connection: false,
        };
        Ok(self.context.fetcher.client_for(url, route, self.traffic.jar_for(url)))
    }

    pub fn is_own_origin(&self, url: &Url) -> bool {
        url.origin() == self.login.url.as_url().origin()
    }

    /// Fails unless the password may go to `url`. `how` says how the login has come there.
    pub fn check_origin(&self, url: &Url, how: &str) -> Result<(), SignInError> {
        if self.is_own_origin(url) {
            return Ok(());
        }
        let origin = url.origin().ascii_serialization();
        Err(failed(Unusable, format!("{how} {origin}, and the password goes only to the origin of its `url`")))
    }

    pub fn parse<'h>(&self, html: &'h str) -> Result<Tree<'h>, Failure> {
        dom::parse_within(html, self.context.source.fetch.limits())
    }

    /// The form to fill in, on the login's page.
    pub fn find_form<'t>(&self, html: &str, page: &'t Tree<'_>) -> Result<Form<'t>, SignInError> {
        let wall = |why: &str| SignInError { kind: Unusable, failure: Failure::new(Reason::Challenge, why) };
        match Form::with_fields(page.root(), &self.names()) {
            Some(form) if form.has_captcha() => {
                Err(wall("its form has a CAPTCHA; sign in yourself, and give the source `cookies`"))
            }
            Some(form) => Ok(form),
            None => {
                if let Some(why) = block_page::challenge(html) {
                    return Err(wall(&why));
                }
                let forms = Form::all(page.root());
                let found: Vec<_> = forms.iter().flat_map(Form::field_names).take(20).collect();
                let has = match found[..] {
                    [] if !self.login.uses_browser() => {
                        "it has none; if a script makes it, add `browser = true`".into()
                    }
                    [] => "it has none".into(),
                    _ => format!("its fields are {}", clip(&found.join(", "), 200)),
                };
                Err(failed(Unusable, format!("its page has no form with {}; {has}", self.names().join(" and "))))
            }
        }
    }

    fn names(&self) -> Vec<&str> {
        self.values.iter().map(|(name, _)| *name).collect()
    }

    /// Judges the page that submitting the form has led to. `refusal` is its HTTP status, if that says no.
    pub fn judge(&self, login_page: &Tree<'_>, html: &str, refusal: Option<u16>) -> Result<Credentials, SignInError> {
        let page = self.parse(html).map_err(after_submitting)?;
        if let Some(why) = block_page::challenge(html) {
            return Err(after_submitting(Failure::new(Reason::Challenge, why)));
        }
        if form::asks_for_a_second_factor(page.root()) {
            return Err(failed(
                Final,
                "the site asks for a second factor; sign in yourself, and give the source `cookies`",
            ));
        }
        let form = Form::with_fields(page.root(), &self.names()).filter(Form::is_shown);
        let entries = self.traffic.jar_entries();
        let new_text = form::new_text(page.root(), login_page.root());
        let what = match refusal {
            Some(status) => format!("the site answered HTTP {status}"),
            None if form.is_some() => "the site showed its form again".into(),
            None if account::is_refusal(page.root(), &new_text) => "the site refused it".into(),
            None if entries.values().all(Vec::is_empty) => "the site set no cookie".into(),
            None => return Ok(Credentials { entries, ..Credentials::default() }),
        };
        let words = self.redactor.redact(&new_text);
        let why = if words.is_empty() { what } else { format!("{what}, and said \"{}\"", clip(&words, 250)) };
        Err(failed(if form.is_some_and(|form| form.has_captcha()) { Final } else { Refused }, why))
    }

    /// Takes the password out of an error, with the evidence, which would show the form as it was filled in.
    pub fn without_password(&self, SignInError { kind, failure }: SignInError) -> SignInError {
        let detail = self.context.secrets.conceal_message(&failure.detail);
        let detail = if self.traffic.passwords.finds_secret_in(detail.as_bytes()) {
            self.redactor.redact(&detail)
        } else {
            detail
        };
        SignInError { kind, failure: Failure { detail, evidence: None, fault: None, http_status: None, ..failure } }
    }
}
