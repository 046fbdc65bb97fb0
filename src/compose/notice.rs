//! The words of the notices that a source sends about itself.

use super::body::MessageContext;
use crate::model::cycle::{Notice, Undelivered};
use crate::model::message::MessageKind;
use crate::model::units::counted;

/// Words a notice. Returns its kind, its topic for the subject line, and its paragraphs.
pub fn wording(notice: &Notice, context: MessageContext<'_>) -> (MessageKind, &'static str, Vec<String>) {
    let checks = |cycles: &u32| counted((*cycles).into(), "check");
    let with_problems = |opening: String, problems: &[String]| [&[opening], problems].concat();
    match notice {
        Notice::Degraded { cycles, since, problems, is_blind, is_reminder } => {
            let effect = if *is_blind {
                "Nothing can be read, so no news is sent. You will get what is new once it works again."
            } else {
                "News is still sent from all that can be read."
            };
            let opening = format!(
                "Something has gone wrong in every check since {1}: {0} so far. {effect}",
                checks(cycles),
                context.local_time(*since)
            );
            if *is_reminder {
                (MessageKind::Reminder, "the monitor is still degraded", with_problems(opening, problems))
            } else {
                (MessageKind::Degraded, "the monitor is degraded", with_problems(opening, problems))
            }
        }
        Notice::Recovered { cycles, since, problems } => {
            let rest = if problems.is_empty() {
                ""
            } else {
                " The problems below remain, but the source file tolerates them."
            };
            let since = context.local_time(*since);
            let opening = format!("It works again, after {} that went wrong since {since}.{rest}", checks(cycles));
            (MessageKind::Recovered, "the monitor has recovered", with_problems(opening, problems))
        }
        Notice::Unreadable { problems } => {
            let opening =
                "Part of what you watch keeps failing, so news from there may be missed. The rest is still sent.";
            (MessageKind::Unreadable, "some pages cannot be read", with_problems(opening.into(), problems))
        }
        Notice::Readable => (
            MessageKind::Recovered,
            "the monitor has recovered",
            vec!["The pages that kept failing can be read again, or are no longer watched.".into()],
        ),
        Notice::Stalled { job, why } => {
            let paragraphs =
                vec![format!("A run needs attention: {why}."), format!("`holdfast status {job}` shows more.")];
            (MessageKind::Stalled, "a run is stalled", paragraphs)
        }
        Notice::Restarted { job, why } => {
            let text = "A run that was stuck has been taken from its workers, and can be resumed with nothing lost.";
            let reason = format!("The reason: {why}. `holdfast status {job}` shows more.");
            (MessageKind::JobRecovered, "a run was recovered", vec![text.into(), reason])
        }
        Notice::Paused { job, since } => {
            let text = format!(
                "It has been paused since {}, so nothing is checked and no news is sent. To carry on, run \
                 `holdfast jobs resume {job}`, or press Resume in the dashboard.",
                context.local_time(*since)
            );
            (MessageKind::Paused, "it is paused", vec![text])
        }
        Notice::Gap { seed } => {
            let text = format!(
                "The listing {seed} was not read back to items that had been seen before, so there may be a gap: some \
                 may have gone unseen. Check more often, or raise `max_pages`."
            );
            (MessageKind::Gap, "a possible gap in the news", vec![text])
        }
        Notice::BrokenSource { error, is_running: true } => {
            let opening = "The source file cannot be used as it is now, so the last good version is still in use. \
                           Fix it, and try it with `holdfast check`. The error:";
            (MessageKind::BrokenSource, "its source file has an error", vec![opening.into(), error.clone()])
        }
        Notice::BrokenSource { error, is_running: false } => {
            let opening = "`holdfast watch` cannot start. Nothing is checked and no news is sent until this is fixed:";
            (MessageKind::BrokenSource, "the monitor cannot start", vec![opening.into(), error.clone()])
        }
        Notice::Undelivered(failed) => {
            (MessageKind::Undelivered, "a message could not be delivered", vec![describe_undelivered(failed)])
        }
    }
}

pub fn describe_undelivered(Undelivered { count, destination, subject, error }: &Undelivered) -> String {
    let others = if *count > 1 {
        format!(" {} could not be delivered either.", counted(count - 1, "other message"))
    } else {
        String::new()
    };
    format!(
        "An earlier message, \"{subject}\", could not be delivered to {destination}: {error}.{others} Once the \
             cause is fixed, `holdfast outbox retry` sends what was missed."
    )
}
