//! A request's query or form.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::extract::FromRequestParts;
use http::Uri;
use http::request::Parts;

use super::problem::{Problem, Result};
use crate::model::mask::mask_keys;
use crate::model::scope::Pattern;
use crate::parse::json::describe_error;
use crate::store::{JobFilter, PageRequest, RequestFilter};

const MAX_LIMIT: usize = 1000;
const API_DEFAULT_LIMIT: usize = 100;
const API_SEARCH_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Params(HashMap<String, String>);

impl Params {
    pub fn of(uri: &Uri) -> Self {
        Self::default().with_form(uri.query().unwrap_or("").as_bytes())
    }

    pub fn with_form(mut self, form: &[u8]) -> Self {
        self.0.extend(url::form_urlencoded::parse(form).into_owned().filter(|(_, value)| !value.is_empty()));
        self
    }

    /// Adds the parameters in a request's body, which is a form or a JSON object of strings.
    pub fn with_body(mut self, body: &[u8]) -> Result<Self> {
        if !body.trim_ascii_start().starts_with(b"{") {
            return Ok(self.with_form(body));
        }
        let members: HashMap<String, Option<String>> = serde_json::from_slice(body).map_err(|error| {
            Problem::bad(if error.is_data() {
                "each value in the body's JSON object must be a string or null".into()
            } else {
                format!("the body is not JSON ({})", describe_error(&error))
            })
        })?;
        self.0.extend(members.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok(self)
    }

    /// Refuses any parameter that is not `known`. If a misspelt filter were ignored, it would match everything.
    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        match self.0.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(Problem::bad(crate::source::unknown("parameter", name, known))),
            None => Ok(()),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name)
            .map(|text| text.parse().map_err(|error| Problem::bad(format!("cannot use this `{name}`: {error}"))))
            .transpose()
    }

    pub fn one_of<T: FromStr + strum::VariantNames>(&self, name: &str) -> Result<Option<T>> {
        self.text(name)
            .map(|text| text.parse().map_err(|_| Problem::bad(crate::source::unknown(name, text, T::VARIANTS))))
            .transpose()
    }

    /// The page of a list that `after` and `limit` ask for. The search for it may take `search_time`.
    pub fn paging(&self, default_limit: usize, search_time: Duration) -> Result<PageRequest> {
        let limit = match self.text("limit").map(str::parse::<std::num::NonZero<usize>>) {
            Some(Ok(limit)) => limit.get().min(MAX_LIMIT),
            Some(Err(_)) => return Err(Problem::bad("cannot use this `limit`: write a whole number, 1 or more")),
            None => default_limit,
        };
        Ok(PageRequest { after: self.parse("after")?, limit, patience: search_time })
    }

    /// [`Self::paging`] with the API's defaults.
    pub fn api_paging(&self) -> Result<PageRequest> {
        self.paging(API_DEFAULT_LIMIT, API_SEARCH_TIME)
    }

    /// The search pattern: either `match`, a regex, or `q`, plain text in any letter case.
    pub fn pattern(&self) -> Result<Option<Pattern>> {
        match self.text("q").map(str::trim).filter(|text| !text.is_empty()) {
            Some(_) if self.text("match").is_some() => Err(Problem::bad("give `q` or `match`, and not both")),
            Some(text) => format!("(?i){}", regex::escape(text)).parse().map(Some).map_err(Problem::bad),
            None => self.parse("match"),
        }
    }

    /// Masks the keys in `q`, so that a whole URL finds the request that is shown without its key.
    pub fn with_masked_search(mut self) -> Self {
        if let Some(text) = self.0.get_mut("q") {
            *text = mask_keys(text).into_owned();
        }
        self
    }

    pub fn request_filter(&self) -> Result<RequestFilter> {
        Ok(RequestFilter { status: self.one_of("status")?, reason: self.one_of("reason")?, pattern: self.pattern()? })
    }

    pub fn job_filter(&self) -> Result<JobFilter> {
        let source = self.text("source").map(|name| name.replace('\0', "\u{fffd}"));
        Ok(JobFilter { status: self.one_of("status")?, source, since: self.parse("since")?, ..JobFilter::default() })
    }

    /// The same query string with another cursor, or with none for the first page.
    pub fn with_cursor(&self, after: Option<impl Display>) -> String {
        let mut pairs: Vec<_> = self.0.clone().into_iter().filter(|(name, _)| name != "after").collect();
        pairs.sort();
        if let Some(after) = after {
            pairs.push(("after".into(), after.to_string()));
        }
        format!("?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
    }
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> std::result::Result<Self, Infallible> {
        Ok(Self::of(&parts.uri))
    }
}
