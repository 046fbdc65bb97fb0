//! Receiving the body of a response: into memory to be read, or into the job's folder as a file.

use super::parse_limiter::RequestResources;
use super::save::{SpooledFile, is_labelled_as_page};
use crate::crawl::context::JobContext;
use crate::crawl::page::{WantedFile, rule_for};
use crate::crawl::scheduler::Attempt;
use crate::fetch::{Body, Ending, FetchError, RefetchCheck, Response};
use crate::model::request::SavedFile;
use crate::source::{Format, Rule};

pub enum Received {
    Body(Body),
    /// It has been saved, and has this size.
    File(Box<SavedFile>, u64),
    /// It may have been cut, so it is to be fetched again and compared.
    Refetch(RefetchCheck),
}

/// `any_type` says that the body is wanted for reading even if it is no page.
pub async fn receive_body(
    response: &mut Response,
    context: &JobContext,
    attempt: &Attempt,
    any_type: bool,
    resources: &mut RequestResources,
) -> Result<Received, FetchError> {
    // A rule for HTML has no use for any other body.
    let reads_data = |rule: &Rule| rule.handler.is_some() || matches!(rule.format, Format::Json | Format::Feed);
    let is_read_as_data = || any_type && rule_for(context, attempt).is_none_or(reads_data);
    if let Some(folder) = &context.files
        && response.head().status.is_success()
        && !is_read_as_data()
        && let Some(wanted) = WantedFile::of(context, attempt, is_labelled_as_page(response))
    {
        let file = Box::pin(SpooledFile::download(wanted, folder, response, context, resources)).await?;
        if !file.is_page(response) {
            file.check(response)?;
            if let Some(comparison) = need_for_refetch(file.doubtful_ending(response), context, attempt).await? {
                return Ok(Received::Refetch(comparison));
            }
            let (file, size) = Box::pin(file.save(response)).await?;
            return Ok(Received::File(file.into(), size));
        }
        file.give_back(response)?;
    }
    let body = response.body(context.body_limit(&attempt.request), any_type, resources).await?;
    let comparison = need_for_refetch(response.doubtful_ending(&body), context, attempt).await?;
    Ok(comparison.map_or(Received::Body(body), Received::Refetch))
}

/// The comparison so far, if a body with this doubtful ending must be fetched again to know that it is whole.
async fn need_for_refetch(
    ending: Option<Ending>,
    context: &JobContext,
    attempt: &Attempt,
) -> Result<Option<RefetchCheck>, FetchError> {
    let Some(ending) = ending else { return Ok(None) };
    if let Some(replay) = &context.replay {
        return Box::pin(replay.confirm_whole(attempt)).await.map(|()| None);
    }
    let mut comparison = attempt.comparison.clone();
    Ok((!comparison.confirms(ending)?).then_some(comparison))
}
