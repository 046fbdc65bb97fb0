//! Remembering sign-in pages on other hosts that a job keeps being redirected to.
//!
//! Such failures count against the sign-in page's host. The site itself only redirects, and would never be given up.
//! So once the page is known, a redirect to it fails at once, and counts against the site.

use std::collections::HashMap;

use parking_lot::{Mutex, MutexGuard};
use url::{Position, Url};

use crate::crawl::scheduler::{BLOCKS_TO_GIVE_UP, Reply};
use crate::fetch::FetchError;
use crate::model::failure::Reason;
use crate::model::url::CanonicalUrl;

const MAX_PAGES: usize = 1000;

/// For each page, without its query, how many redirects to it in a row have ended at a sign-in form.
#[derive(Default)]
pub struct SignInPages(Mutex<HashMap<String, u32>>);

impl SignInPages {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, u32>> {
        self.0.lock()
    }

    /// Notes the result of a request that another host has redirected to `redirect_target`.
    pub fn note(&self, redirect_target: &CanonicalUrl, reply: &Result<Reply, FetchError>) {
        let is_wall = match reply {
            Err(FetchError::Failed(failure)) if failure.reason == Reason::LoginRequired => true,
            Ok(Reply::Page(_)) => false,
            // A sign-in service redirects users who are signed in back to the site.
            Ok(Reply::Redirect(hop)) if hop.to.origin() != redirect_target.origin() => false,
            _ => return,
        };
        let page = &redirect_target.as_url()[..Position::AfterPath];
        let mut counts = self.lock();
        if !is_wall {
            counts.remove(page);
        } else if counts.len() < MAX_PAGES || counts.contains_key(page) {
            *counts.entry(page.into()).or_default() += 1;
        }
    }

    pub fn is_known_wall(&self, url: &Url) -> bool {
        self.lock().get(&url[..Position::AfterPath]).is_some_and(|&counts| counts >= BLOCKS_TO_GIVE_UP)
    }
}
