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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compose::testing::{NOW, context, source};
    use crate::model::JobId;

    fn degraded(is_blind: bool, is_reminder: bool) -> Notice {
        Notice::Degraded { cycles: 3, since: NOW, problems: vec!["PROBLEM".into()], is_blind, is_reminder }
    }

    fn broken_source(is_running: bool) -> Notice {
        Notice::BrokenSource { error: "ERROR".into(), is_running }
    }

    fn undelivered(count: u64) -> Notice {
        let destination = "DESTINATION".into();
        Notice::Undelivered(Undelivered { count, destination, subject: "SUBJECT".into(), error: "ERROR".into() })
    }

    #[test]
    fn each_notice_has_its_kind_and_gives_its_facts() {
        let source = source("");
        let context = context(&source);
        let time = context.local_time(NOW);
        let time = time.as_str();
        let job = JobId(7);
        let problems = || vec!["PROBLEM".into()];
        let recovered = Notice::Recovered { cycles: 1, since: NOW, problems: problems() };
        for (notice, expected_kind, facts) in [
            (degraded(false, false), MessageKind::Degraded, &["3 checks", time, "PROBLEM"][..]),
            (degraded(true, true), MessageKind::Reminder, &["3 checks", time, "PROBLEM"]),
            (recovered, MessageKind::Recovered, &["1 check", time, "PROBLEM"]),
            (Notice::Unreadable { problems: problems() }, MessageKind::Unreadable, &["PROBLEM"]),
            (Notice::Readable, MessageKind::Recovered, &[]),
            (Notice::Stalled { job, why: "WHY".into() }, MessageKind::Stalled, &["WHY", "holdfast status 7"]),
            (Notice::Restarted { job, why: "WHY".into() }, MessageKind::JobRecovered, &["WHY", "holdfast status 7"]),
            (Notice::Paused { job, since: NOW }, MessageKind::Paused, &[time, "holdfast jobs resume 7"]),
            (Notice::Gap { seed: "SEED".into() }, MessageKind::Gap, &["SEED", "max_pages"]),
            (broken_source(true), MessageKind::BrokenSource, &["ERROR", "holdfast check"]),
            (broken_source(false), MessageKind::BrokenSource, &["ERROR", "holdfast watch"]),
            (undelivered(1), MessageKind::Undelivered, &["DESTINATION", "SUBJECT", "ERROR", "holdfast outbox retry"]),
            (undelivered(3), MessageKind::Undelivered, &["2 other messages"]),
        ] {
            let (kind, _, paragraphs) = wording(&notice, context);
            assert_eq!(kind, expected_kind, "{notice:?}");
            let text = paragraphs.join("\n");
            for fact in facts {
                assert!(text.contains(fact), "{fact:?} is not in {text:?}");
            }
        }
    }

    #[test]
    fn a_monitor_that_sends_no_news_reads_differently_from_one_that_does() {
        let source = source("");
        let paragraphs = |notice| wording(&notice, context(&source)).2;
        assert_ne!(paragraphs(degraded(true, false)), paragraphs(degraded(false, false)));
        assert_ne!(paragraphs(broken_source(false)), paragraphs(broken_source(true)));
    }
}
