//! A job's requests: the list, and each one with its attempts and its evidence.

use axum::extract::{Path, State};
use axum::response::Redirect;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use strum::VariantNames;

use super::excerpt::Excerpt;
use super::job::show_job;
use super::view::{Page, ROWS, SEARCH_TIME, Viewer, paged};
use crate::model::failure::{Evidence, Reason};
use crate::model::mask::{MASK, mask_keys};
use crate::model::request::RequestStatus;
use crate::model::text::{clip, shell_word};
use crate::model::url::CanonicalUrl;
use crate::store::{JobView, Paged, RequestFilter, Search, Store};
use crate::supervise::evidence::EvidenceText;
use crate::web::app::Shared;
use crate::web::lookup::{find_job, find_request};
use crate::web::mask::UNMASKED;
use crate::web::params::Params;
use crate::web::problem::{Problem, Result};
use crate::web::render::segment;

const URL_CHARS: usize = 200;
const EVIDENCE_CHARS: usize = 200_000;

pub async fn list(State(app): Shared, viewer: Viewer, Path(id): Path<String>, params: Params) -> Page {
    let params = params.with_masked_search();
    let filter = params.request_filter()?;
    let paging = params.paging(ROWS, SEARCH_TIME)?;
    let shared = app.clone();
    show_job(&app, viewer, "urls.html", id, move |store, job| {
        let (found, count) = if filter == RequestFilter::default() {
            (store.find_requests(job.id, &filter, paging)?, None)
        } else {
            let (ids, count) = shared.searches.page(store, job, Search::Requests(filter.clone()), paging)?;
            (Paged { items: store.requests_at(job.id, &ids.items)?, next: ids.next }, Some(count))
        };
        let excerpt = |url: &str| Excerpt::new(&mask_keys(url), filter.pattern.as_ref(), URL_CHARS);
        let urls: Vec<_> = found.items.iter().map(|request| excerpt(&request.url)).collect();
        Ok(json!({
            UNMASKED: { "urls": urls },
            "list": paged(found, &params, paging),
            "count": count,
            "total": job.stats.total(),
            "statuses": RequestStatus::VARIANTS,
            "reasons": Reason::VARIANTS,
        }))
    })
    .await
}

/// Leads from a URL that a page quotes to its request. One that is masked, cut short or not in the job is searched for.
pub async fn find(State(app): Shared, Path(id): Path<String>, params: Params) -> Result<Redirect> {
    let find = move |store: &mut Store| {
        let job = find_job(store, &id)?;
        let quoted = params.text("url").unwrap_or("");
        let url = CanonicalUrl::typed(quoted, &job.settings.scope.strip_params).ok().filter(|_| !quoted.contains(MASK));
        let found = match url {
            Some(url) if job.settings.needs_browser() => store.request(job.id, &url.with_route_in(quoted))?,
            Some(url) => store.request(job.id, &url)?,
            None => None,
        };
        Ok::<_, Problem>(match found {
            Some(history) => format!("/jobs/{}/urls/{}", job.id, history.request.id),
            None => format!("/jobs/{}/urls?q={}", job.id, segment(quoted.trim_end_matches('…'))),
        })
    };
    Ok(Redirect::to(&app.readers.run(find).await?))
}

pub async fn url(State(app): Shared, viewer: Viewer, Path((id, url)): Path<(String, String)>) -> Page {
    show_job(&app, viewer, "url.html", id, move |store, job| {
        let history = find_request(store, job, &url)?;
        let shown_url = mask_keys(&history.request.url);
        let evidence = store.evidence(job.id, history.request.id)?.filter(|_| history.has_evidence);
        let data = (!history.request.data.is_empty()).then(|| json!(history.request.data).to_string());
        Ok(json!({
            UNMASKED: { "exactly": format!("^{}$", regex::escape(&shown_url)) },
            "can_open": !shown_url.contains(MASK) && history.request.method == "GET",
            "save_command": store.command(format_args!("why {} {} -o page.html", shell_word(&shown_url), job.id)),
            "evidence": evidence.map(|evidence| describe_evidence(&evidence, job)),
            "request": history,
            "data": data,
        }))
    })
    .await
}

fn describe_evidence(evidence: &Evidence, job: &JobView) -> Value {
    let EvidenceText { source, words } = EvidenceText::of(evidence, &job.settings);
    json!({
        "source": clip(&source, EVIDENCE_CHARS),
        "words": words.as_deref().map(|words| clip(words, EVIDENCE_CHARS)),
        "is_cut": evidence.is_cut || source.chars().nth(EVIDENCE_CHARS).is_some(),
        "screenshot": evidence.screenshot.as_ref().map(|png| BASE64_STANDARD.encode(png)),
    })
}
