//! The problems that keep a monitor from reading its pages, each in plain words and with its remedy.

use foldhash::HashSet;
use serde_json::{Value, json};

use super::coverage::PageId;
use super::request::CycleRequest;
use crate::model::clue::InvalidItem;
use crate::model::diff::Stamp;
use crate::model::failure::Reason;
use crate::model::omission::OmissionReason;
use crate::model::request::RequestKind;
use crate::model::text::clip;
use crate::model::units::counted;
use crate::model::verdict::{Example, Finding, FindingCode};
use crate::source::Source;

/// The most problems of single pages to track. More than that are one outage, and need not be told apart.
const MAX_TRACKED: usize = 10_000;
const MAX_LISTED: usize = 10;
const STOPPED: &str = "So many pages in a row have failed that the check was stopped, and the rest were not read.";
/// The advice to accept a cycle, worded as the end of a sentence.
pub const ACCEPT: &str = "run `holdfast watch --once --accept` with the source file.";

#[derive(Clone, Debug)]
pub struct Problem {
    /// Identifies the problem from one cycle to the next.
    pub id: Stamp,
    pub page: Option<PageId>,
    pub code: FindingCode,
    pub text: String,
    /// The source allows it, so it does not degrade the cycle.
    pub is_excused: bool,
    pub urgency: Urgency,
}

/// How soon the user hears of a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// It may pass. It is named beside any news, and gets a notice if it lasts.
    IfItLasts,
    /// It may be news itself, so it is worth a message at once. It gets a notice too if it lasts.
    AtOnce,
    /// It is worth one message, and the user has allowed it to last.
    OnlyOnce,
}

/// A cycle's problems, each once.
#[derive(Debug)]
pub struct Problems {
    monitor: String,
    all: Vec<Problem>,
    ids: HashSet<Stamp>,
}

impl Extend<Problem> for Problems {
    fn extend<I: IntoIterator<Item = Problem>>(&mut self, problems: I) {
        for problem in problems {
            if (self.all.len() < MAX_TRACKED || problem.page.is_none()) && self.ids.insert(problem.id) {
                self.all.push(problem);
            }
        }
    }
}

impl Problems {
    pub(super) fn new(monitor: &str) -> Self {
        Self { monitor: monitor.into(), all: Vec::new(), ids: HashSet::default() }
    }

    /// The texts of the first few of these, and a count of the rest.
    pub fn list<'a>(&self, problems: impl IntoIterator<Item = &'a Problem>) -> Vec<String> {
        let mut problems = problems.into_iter();
        let mut texts: Vec<_> = problems.by_ref().take(MAX_LISTED).map(|problem| problem.text.clone()).collect();
        let more = problems.count() as u64;
        if more > 0 {
            texts.push(format!("There {}. `holdfast jobs show {}` says more.", there_are(more), self.monitor));
        }
        texts
    }

    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.all.iter()
    }

    /// Rewords a cycle's findings in terms of its problems. A finding that no problem explains is added as a problem.
    pub fn explain(&mut self, findings: Vec<Finding>) -> Vec<Finding> {
        let has_cause = findings.len() > 1 || !self.all.is_empty();
        let mut explained: Vec<Finding> = Vec::new();
        for Finding { code, message } in findings {
            let code = if code == FindingCode::Omitted(OmissionReason::UnreadableItem) {
                FindingCode::Dead(Reason::InvalidRecord)
            } else {
                code
            };
            // Each rule that has met no page is a finding of its own.
            let identity = json!([code, (code == FindingCode::RuleUnmet).then_some(&message)]);
            if code != FindingCode::RuleUnmet && explained.iter().any(|finding| finding.code == code) {
                continue;
            }
            let mut causes =
                self.all.iter().filter(|problem| problem.code == code && problem.page.is_some() && !problem.is_excused);
            let message = match (causes.next(), causes.count() as u64) {
                (Some(first), 0) => first.text.clone(),
                (Some(first), more) => format!("{} There {} like it.", first.text, there_are(more)),
                (None, _) if code == FindingCode::NothingSucceeded && has_cause => "No page could be read.".into(),
                (None, _) => {
                    let text = if code == FindingCode::StoppedEarly { STOPPED.into() } else { sentence(&message) };
                    self.extend([Problem::general(&identity, code, text.clone(), false)]);
                    text
                }
            };
            explained.push(Finding { code, message });
        }
        explained
    }
}

fn there_are(more: u64) -> String {
    format!("{} {}", if more == 1 { "is" } else { "are" }, counted(more, "more problem"))
}

impl Problem {
    /// A problem that belongs to no single page. `identity` must be the same in each cycle that has it.
    pub(super) fn general(identity: &Value, code: FindingCode, text: String, is_excused: bool) -> Self {
        Self { id: Stamp::of(identity), page: None, code, text, is_excused, urgency: Urgency::IfItLasts }
    }

    /// The problem of a failed page, or `None` if it was never tried. `label` is its name if it is a seed.
    pub(super) fn of_page(request: &CycleRequest, page: PageId, label: Option<&str>, source: &Source) -> Option<Self> {
        let reason = request.reason?;
        let is_optional = source.excuses(&request.data, request.meta.as_deref());
        let is_excused = is_optional || source.verify.tolerates(reason);
        let name = label.map_or(clip(request.url.as_str(), 300), Into::into);
        let is_one_page_gone =
            reason == Reason::NotFound && matches!(request.kind, RequestKind::Listed | RequestKind::Linked);
        Some(Self {
            id: Stamp::of(&json!([request.identity.short(), reason])),
            page: Some(page),
            code: FindingCode::Dead(reason),
            text: format!(
                "The page {name} could not be read: {}",
                describe_failure(request, reason, source.verify.tolerates(reason))
            ),
            is_excused,
            urgency: if is_one_page_gone && !is_excused { Urgency::AtOnce } else { Urgency::IfItLasts },
        })
    }

    /// The problem of a failed detail page. All that fail for one reason are one problem, since each cycle reads
    /// different ones.
    pub(super) fn of_detail(request: &CycleRequest) -> Option<Self> {
        let reason = request.reason?;
        let text = format!(
            "The detail page {} could not be read: {} While that lasts, such items are announced late, with only what the \
             listing shows.",
            clip(request.url.as_str(), 300),
            describe_failure(request, reason, false)
        );
        Some(Self::general(&json!(["detail", reason]), FindingCode::Dead(reason), text, true))
    }

    pub(super) fn of_omission(page: Option<PageId>, loss: OmissionReason, example: &Example, is_excused: bool) -> Self {
        let text = format!("Not all of {} could be read. {}", clip(&example.url, 300), sentence(&example.detail));
        Self { page, ..Self::general(&json!([page, loss]), FindingCode::Omitted(loss), text, is_excused) }
    }

    pub(super) fn of_item(page: PageId, url: &str, item: &InvalidItem, is_excused: bool) -> Self {
        let show = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
        let values: Vec<_> = item.fields.values().take(4).map(|value| clip(&show(value), 150).into_owned()).collect();
        let name = if values.is_empty() { "An item".into() } else { format!("The item \"{}\"", values.join(" · ")) };
        let identity = match item.key {
            Some(key) => json!(key),
            None if item.is_recognisable => json!(item.fields),
            None => json!(page),
        };
        // Most faults name a remedy of their own, after a semicolon.
        let remedy = if item.is_tolerated || item.detail.contains("; ") {
            ""
        } else {
            " If such items are normal there, give the field `required = false`."
        };
        let text = format!(
            "{name} on {} could not be read, and is left out. {}{remedy}",
            clip(url, 300),
            sentence(&format!("{}: {}", item.check, item.detail))
        );
        Self {
            id: Stamp::of(&json!([identity, item.check])),
            page: Some(page),
            code: FindingCode::Dead(Reason::InvalidRecord),
            text,
            is_excused,
            urgency: if item.is_tolerated { Urgency::OnlyOnce } else { Urgency::AtOnce },
        }
    }
}

/// The cause of a failure, the error itself, and the remedy.
fn describe_failure(request: &CycleRequest, reason: Reason, is_tolerated: bool) -> String {
    let (cause, remedy) = match reason {
        Reason::Timeout | Reason::Dns | Reason::Connect | Reason::ConnectionLost | Reason::Truncated => {
            ("the site did not answer", "If this lasts, check the network, and whether the site has moved.")
        }
        Reason::ServerError | Reason::RobotsUnavailable | Reason::BadEncoding | Reason::RedirectLoop => {
            ("the site has a fault", "If this lasts, check whether the page still works in a browser.")
        }
        Reason::RateLimited => ("the site asks for fewer requests", "Check less often, or raise `delay`."),
        Reason::NotFound => (
            "the site says that there is no such page",
            match request.kind {
                RequestKind::Listed => "If it has gone for good, take it out of your list.",
                RequestKind::Start | RequestKind::Sitemap => {
                    "Look up its new address, and put that in the source file."
                }
                _ if request.data.detail.is_some() => "Check whether the listing's links still work in a browser.",
                _ if is_tolerated => "Only the site can fix the link that leads there.",
                _ => "If broken links are normal on that site, add \"not_found\" to `tolerate`.",
            },
        ),
        Reason::Forbidden | Reason::Challenge | Reason::RobotsDenied => {
            ("the site does not let holdfast in", "Ask its owner for access, or watch a feed or an API instead.")
        }
        Reason::LoginRequired => ("the site asks for a login", "Sign in again, and export fresh cookies."),
        Reason::Tls => ("the secure connection failed", "If the site has a certificate of its own, set `ca_file`."),
        Reason::CheckFailed | Reason::InvalidRecord | Reason::NoRule => (
            "it does not look as the source file expects",
            "If the site has changed, update the source file, and try it with `holdfast check`.",
        ),
        Reason::HandlerFailed => ("your handler failed", "Try it with `holdfast check`."),
        Reason::BrowserFailed => ("the browser failed", "Try the page with `holdfast check`."),
        Reason::TooLarge | Reason::TooComplex => ("it is too large", "Raise `max_body`."),
        Reason::ClientError
        | Reason::OutOfScope
        | Reason::PrivateAddress
        | Reason::Trap
        | Reason::InvalidUrl
        | Reason::CrashesWorker
        | Reason::PageLimit
        | Reason::NotArchived => ("the request failed", "`holdfast why` with its address says more."),
    };
    // The rule's name means little to a reader, who may never have chosen it.
    let error = request.error.strip_prefix("rule `").and_then(|rest| rest.split_once("`, "));
    match error.map_or(&*request.error, |(_, error)| error) {
        error if error.contains(['(', ';', ':']) => format!("{cause}. {} {remedy}", sentence(error)),
        error => format!("{cause} ({error}). {remedy}"),
    }
}

/// Gives text a capital letter and a full stop.
pub(super) fn sentence(text: &str) -> String {
    let mut letters = text.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}
