//! Reading the body of a response that has an error status.

use std::sync::Arc;
use std::time::Duration;

use super::parse_limiter::RequestResources;
use crate::crawl::context::JobContext;
use crate::crawl::scheduler::Attempt;
use crate::fetch::Response;
use crate::model::failure::{Evidence, Failure, Reason};
use crate::parse::block_page;
use crate::source::Variables;

const ERROR_BODY_BYTES: usize = 128 << 10;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_millis(500);
/// A shorter cookie is a setting, such as a language, and would be found in other text by chance.
const SHORTEST_SESSION_VALUE: usize = 8;

/// Reads the start of an error response, to detect a challenge and to keep evidence.
///
/// A challenge may come with a status such as 503, and must not be retried as if the server were merely busy.
pub async fn inspect_error_response(
    mut failure: Failure,
    response: Response,
    context: &JobContext,
    session_values: Vec<String>,
    attempt: &Attempt,
    resources: &mut RequestResources,
) -> Failure {
    let http_status = response.status();
    if failure.reason != Reason::Challenge && http_status < 400 {
        response.discard().await;
        return failure;
    }
    let reading = response.start(ERROR_BODY_BYTES as u64, resources);
    let Ok(Ok(body)) = tokio::time::timeout(ERROR_BODY_TIMEOUT, reading).await else {
        return failure;
    };
    if failure.reason != Reason::Challenge
        && matches!(http_status, 401 | 403 | 405 | 429 | 503)
        && let Some(why) = block_page::challenge(&String::from_utf8_lossy(&body))
    {
        failure = Failure::new(Reason::Challenge, format!("HTTP {http_status}, and {why}"));
    }
    if !body.is_empty() {
        let mut start = conceal_session(&context.secrets.conceal(&body), session_values);
        let is_cut = body.len().max(start.len()) >= ERROR_BODY_BYTES;
        start.truncate(ERROR_BODY_BYTES);
        failure.evidence = Some(Arc::new(Evidence { is_cut, ..Evidence::new(attempt.url(), None, &start, 0) }));
    }
    failure.with_status(http_status)
}

/// Masks a session's cookies and tokens. A framework's error page often prints the request's headers.
fn conceal_session(body: &[u8], values: Vec<String>) -> Vec<u8> {
    let mut echoed = Variables::default();
    for value in values.into_iter().filter(|value| value.len() >= SHORTEST_SESSION_VALUE) {
        // Letters and digits are never escaped, so this cheap test saves compiling a pattern for each cookie.
        let longest_word = value.split(|c: char| !c.is_ascii_alphanumeric()).max_by_key(|word| word.len());
        if memchr::memmem::find(body, longest_word.unwrap_or("").as_bytes()).is_some() {
            echoed.add_secret(value);
        }
    }
    echoed.conceal(body)
}
