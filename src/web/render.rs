//! The dashboard's templates and their filters. All output is escaped, except the HTML that these filters build.

use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use minijinja::value::Value;
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior};
use regex::Regex;

use crate::model::text::clip;
use crate::model::time::Timestamp;
use crate::model::units;

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("templates/", $name)))),*] };
}

/// Compiles the templates and registers their filters.
pub fn environment() -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let templates = templates![
        "layout.html",
        "parts.html",
        "charts.html",
        "overview.html",
        "jobs.html",
        "job_layout.html",
        "job.html",
        "urls.html",
        "url.html",
        "records.html",
        "record.html",
        "cancel.html",
        "report.html",
        "monitor.html",
        "items.html",
        "item.html",
        "outbox.html",
        "message.html",
        "problem.html",
        "sign_in.html"
    ];
    for (name, source) in templates {
        environment.add_template(name, source)?;
    }
    environment.add_filter("count", units::count);
    environment.add_filter("counted", |number: u64, noun: &str| units::counted(number, noun));
    environment.add_filter("size", units::size);
    environment.add_filter("rate", units::rate);
    environment.add_filter("millis", |millis: u64| units::roughly(Duration::from_millis(millis)));
    environment.add_filter("clip", |text: &str, limit: usize| clip(text, limit).into_owned());
    environment.add_filter("segment", segment);
    environment.add_filter("prose", prose);
    environment.add_filter("ago", |state: &State<'_, '_>, time: &str| {
        let time = read_time(time)?;
        let now = read_time(&state.lookup("now").unwrap_or_default().to_string())?;
        Ok::<_, Error>(Value::from_safe_string(format!(
            "<time datetime=\"{time}\" title=\"{time:.0}\">{}</time>",
            units::relative(time, now)
        )))
    });
    environment.add_filter("until", |from: &str, to: &str| {
        Ok::<_, Error>(units::roughly(read_time(to)?.since(read_time(from)?)))
    });
    Ok(environment)
}

fn read_time(text: &str) -> Result<Timestamp, Error> {
    text.parse().map_err(|why: String| Error::new(ErrorKind::InvalidOperation, why))
}

/// Percent-encodes a name as one segment of a path.
pub fn segment(name: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    percent_encoding::utf8_percent_encode(name, RESERVED).to_string()
}

/// Escapes a message as HTML, and wraps its text in backticks in `<code>`. If it is about a `job`, each URL in it
/// becomes a link to that job's request.
fn prose(message: &str, job: Option<i64>) -> Value {
    let mut html = String::new();
    let pieces = message.matches('`').count() + 1;
    for (index, piece) in message.split('`').enumerate() {
        let escaped = htmlize::escape_all_quotes(piece);
        let _infallible = match (index % 2, job) {
            (0, Some(job)) => write!(html, "{}", link_urls(piece, job)),
            (0, None) => write!(html, "{escaped}"),
            _ if index + 1 == pieces => write!(html, "`{escaped}"),
            _ => write!(html, "<code>{escaped}</code>"),
        };
    }
    Value::from_safe_string(html)
}

fn link_urls(text: &str, job: i64) -> String {
    // Punctuation at the end belongs to the sentence.
    static URL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"https?://[^\s<>"]*[^\s<>"'.,:;)]"#).unwrap());
    let mut html = String::new();
    let mut copied = 0;
    for url in URL.find_iter(text) {
        let before = htmlize::escape_all_quotes(&text[copied..url.start()]);
        let shown = htmlize::escape_all_quotes(url.as_str());
        let _infallible =
            write!(html, "{before}<a href=\"/jobs/{job}/find?url={}\">{shown}</a>", segment(url.as_str()));
        copied = url.end();
    }
    html + &htmlize::escape_all_quotes(&text[copied..])
}

#[cfg(test)]
mod tests {
    use super::prose;

    #[test]
    fn prose_sets_code_and_lets_no_markup_through() {
        assert_eq!(prose("<b> `a<i>` \"`c", None).to_string(), "&lt;b&gt; <code>a&lt;i&gt;</code> &quot;`c");
    }

    #[test]
    fn a_url_in_a_message_about_a_job_leads_to_its_request() {
        assert_eq!(
            prose("<i> (http://a/?b&c\"><b>), `crawl http://a/`", Some(7)).to_string(),
            "&lt;i&gt; (<a href=\"/jobs/7/find?url=http%3A%2F%2Fa%2F%3Fb%26c\">http://a/?b&amp;c</a>&quot;&gt;&lt;b&gt;), \
             <code>crawl http://a/</code>"
        );
    }
}
