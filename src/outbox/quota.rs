//! Recognising a mail server's refusal that will pass when a quota is renewed.
//!
//! Many servers give these a 5xx code, which otherwise means "never". They share no enhanced code either, so the words
//! count too. A wrong guess costs only some needless attempts.

use crate::model::message::ErrorScope;

/// The enhanced codes of a quota: Gmail's daily limit, a full mailbox or mail system, and Microsoft's limits for a
/// sender, a tenant or a recipient.
const QUOTA_CODES: [&str; 8] = ["5.4.5", "5.2.2", "5.3.1", "5.1.90", "5.2.121", "5.2.122", "5.7.232", "5.7.233"];
/// The enhanced codes of a permanent refusal: there is no such recipient, or the message is too large.
const PERMANENT_CODES: [&str; 3] = ["5.1.1", "5.2.3", "5.3.4"];
/// The code that Microsoft gives both for its sending quota and for other faults of a submission.
const AMBIGUOUS_CODE: &str = "5.2.0";

const QUOTA_PHRASES: &str = "quota|throttl|ratelimit|rate limit|sending limit|send limit|sending rate|daily limit|\
    hourly limit|limit exceeded|limit reached|per day|per hour|too many mail|too many email|too many messages|\
    too much mail|at a rate|mailbox full|mailbox is full|out of storage|unusual sending activity|try again later";
const SIZE_PHRASES: &str = "message size|too large|too big|toobig|line length";
const PERMANENT_PHRASES: &str = "sendasdenied|invalidrecipient|invalidlicense";

/// If a reply is about a quota, gives which messages it holds up. `text` is what follows the three digits.
pub fn quota_extent(text: &str) -> Option<ErrorScope> {
    let text = text.to_ascii_lowercase();
    // An address or a link may hold any word.
    let words: Vec<_> = text.split_whitespace().filter(|word| !word.contains('@') && !word.contains("://")).collect();
    let code = words.first().copied().unwrap_or("");
    let sentence = words.join(" ");
    let mentions = |phrases: &str| phrases.split('|').any(|phrase| sentence.contains(phrase));

    if QUOTA_CODES.contains(&code) {
        Some(ErrorScope::Destination)
    } else if PERMANENT_CODES.contains(&code) || mentions(SIZE_PHRASES) || mentions(PERMANENT_PHRASES) {
        None
    } else if mentions(QUOTA_PHRASES) {
        Some(ErrorScope::Destination)
    } else {
        // It may be about this message alone, which must then not hold up the others.
        (code == AMBIGUOUS_CODE).then_some(ErrorScope::Message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotas_are_told_from_lasting_refusals() {
        let all = Some(ErrorScope::Destination);
        let one = Some(ErrorScope::Message);
        for (text, expected) in [
            ("5.4.5 Daily user sending limit exceeded.", all),
            ("5.4.5", all),
            ("5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException; Failed", all),
            ("5.2.0 STOREDRV.Submission.Exception:OutboundSpamException; Failed", one),
            ("5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException; Failed", None),
            ("5.2.2 Mailbox size limit exceeded", all),
            ("5.2.251 Sender throttled due to continuous mailbox full errors.", all),
            ("5.7.1 <a@example.org>: Recipient address rejected: You have exceeded your quota", all),
            ("Throttling failure: Daily message quota exceeded", all),
            ("Domain example.org has exceeded the max emails per hour (100/100)", all),
            ("5.3.4 Size limit exceeded", None),
            ("Message size limit exceeded", None),
            ("5.7.1 <quota@example.org>: Relay access denied", None),
            ("5.1.1 User unknown", None),
            ("", None),
        ] {
            assert_eq!(quota_extent(text), expected, "{text}");
        }
    }
}
