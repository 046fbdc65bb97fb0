//! Signing in by a form, in the browser.
//!
//! The page is rendered twice: to find its form, and then with the steps that fill that in.

use url::Url;

use super::attempt::{LoginAttempt, after_submitting, before_submitting, failed};
use super::form::fetch_login_page;
use crate::crawl::context::{Credentials, SignInError};
use crate::crawl::download::render::{document_for_browser, plain_request};
use crate::crawl::download::subrequests::Subrequests;
use crate::fetch::FetchError;
use crate::fetch::browser::{RenderRequest, Rendering};
use crate::model::failure::{Failure, Reason};
use crate::model::login::LoginFailureKind::Unusable;
use crate::model::request::RedirectChain;
use crate::parse::block_page;
use crate::parse::form::Form;
use crate::parse::media::Media;
use crate::parse::tree::NodeRef;
use crate::source::{Action, KeyPress, Selector, Step};

/// The last button near the password, for a page that has no submit button.
const NEAREST_BUTTON: &str = "(//input[@type='password']/ancestor::*[.//button][1]//button)[last()]";

pub async fn sign_in(attempt: &LoginAttempt<'_>) -> Result<Credentials, SignInError> {
    let first_field = field_selector(attempt.values.first().map_or("", |(name, _)| name))?;
    let html = render(attempt, &[], vec![&first_field]).await?;
    let actions = {
        let page = attempt.parse(&html).map_err(before_submitting)?;
        actions(attempt, &attempt.find_form(&html, &page)?)?
    };
    let answer = render(attempt, &actions, Vec::new()).await?;
    attempt.judge(&attempt.parse(&html).map_err(before_submitting)?, &answer, None)
}

fn actions(attempt: &LoginAttempt<'_>, form: &Form<'_>) -> Result<Vec<Action>, SignInError> {
    let within = form_selector(attempt, form);
    let mut actions = Vec::new();
    // Enter sends a form from a text field, so the password comes last.
    let mut fields: Vec<_> = attempt.login.fields().iter().collect();
    fields.sort_by_key(|field| field.is_password);
    for field in fields {
        let text = field.template().map_err(|error| failed(Unusable, error.to_string()))?.into();
        let target = selector(&format!("{within} {}", field_css(&field.name)))?;
        actions.push(Action::required(Step::Fill { target, text }));
    }
    actions.push(Action::required(match form.submit_button() {
        None if form.has_button() => Step::Click(selector(NEAREST_BUTTON)?),
        _ => Step::Press(KeyPress::Enter),
    }));
    Ok(actions)
}

/// CSS that tells the form from others with the same fields, as far as its own attributes can.
fn form_selector(attempt: &LoginAttempt<'_>, form: &Form<'_>) -> String {
    let holds_its_fields = |element: &NodeRef<'_>| {
        let mut controls = attempt.values.iter().filter_map(|(name, _)| form.control(name));
        controls.all(|control| control.ancestors().any(|ancestor| ancestor.id == element.id))
    };
    let path =
        form.element.filter(holds_its_fields).and_then(|element| element.attr("action")?.split(['?', ';']).next());
    path.filter(|path| !path.is_empty())
        .map(|path| format!("form[action^={}]", serde_json::json!(path)))
        .unwrap_or_default()
}

fn field_css(name: &str) -> String {
    let name = serde_json::json!(name);
    format!(":is(input, select, textarea):is([name={name}], [id={name}])")
}

fn field_selector(name: &str) -> Result<Selector, SignInError> {
    selector(&field_css(name))
}

fn selector(text: &str) -> Result<Selector, SignInError> {
    text.parse().map_err(|error| failed(Unusable, format!("one of its fields cannot be selected: {error}")))
}

/// Renders the login's page with these actions, following any script that leads elsewhere on its origin.
async fn render(
    attempt: &LoginAttempt<'_>,
    actions: &[Action],
    awaited: Vec<&Selector>,
) -> Result<String, SignInError> {
    let context = attempt.context;
    let renderer = context.renderer.as_ref().ok_or_else(|| failed(Unusable, "it needs a browser"))?;
    let as_error =
        |error: FetchError| if actions.is_empty() { before_submitting(error) } else { after_submitting(error) };
    let mut url: Url = attempt.login.url.as_url().clone();
    let mut chain = RedirectChain::default();
    loop {
        let mut page = fetch_login_page(attempt, url.clone()).await?;
        // Running a bot check's script would be an attempt to get round it.
        if let Some(why) = block_page::interstitial(&page.html) {
            return Err(before_submitting(Failure::new(Reason::Challenge, why)));
        }
        page.url.set_fragment(url.fragment());
        let client = attempt.client_for(&page.url).map_err(before_submitting)?;
        let network = Subrequests::for_login(context, &client, renderer, &attempt.login.url, &attempt.traffic);
        let document =
            document_for_browser(page.response.head(), page.html.into(), Media::Html, encoding_rs::UTF_8, &network);
        let request = RenderRequest {
            document: Some(document),
            actions,
            is_repeatable: actions.is_empty(),
            awaited: awaited.clone(),
            ..plain_request(&context.source, &page.url, &attempt.login.url)
        };
        let rendering = renderer.browser.render(&request, &network).await;
        if let Some(origin) = attempt.traffic.refused_origin() {
            // The copy may have been for a tracker, which the login does not need.
            tracing::warn!(topic = "login", "the login's page was kept from sending the password to {origin}");
        }
        network.into_doubt().map_err(as_error)?;
        match rendering.map_err(|failure| as_error(named_step(failure).into()))? {
            Rendering::Page(snapshot) => return Ok(snapshot.html),
            Rendering::Moved(to) => {
                chain.push(&url, to.clone()).map_err(before_submitting)?;
                url = to;
            }
        }
    }
}

fn named_step(failure: Failure) -> Failure {
    match &failure.fault {
        Some(step) => Failure::new(Reason::LoginRequired, format!("{step}: {}", failure.detail)),
        None => failure,
    }
}
