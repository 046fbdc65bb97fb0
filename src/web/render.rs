//! The dashboard's templates and their filters. All output is escaped, except the HTML that these filters build.

use std::fmt::Write;
use std::time::Duration;

use minijinja::value::Value;
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior};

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
        "overview.html",
        "jobs.html",
        "job_layout.html",
        "job.html",
        "urls.html",
        "url.html",
        "records.html",
        "report.html",
        "monitor.html",
        "items.html",
        "item.html",
        "outbox.html",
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

/// Escapes a message as HTML, and wraps its text in backticks in `<code>`.
fn prose(message: &str) -> Value {
    let mut html = String::new();
    let pieces = message.matches('`').count() + 1;
    for (index, piece) in message.split('`').enumerate() {
        let piece = htmlize::escape_all_quotes(piece);
        let _infallible = match index % 2 {
            0 => write!(html, "{piece}"),
            _ if index + 1 == pieces => write!(html, "`{piece}"),
            _ => write!(html, "<code>{piece}</code>"),
        };
    }
    Value::from_safe_string(html)
}

#[cfg(test)]
mod tests {
    #[test]
    fn prose_sets_code_and_lets_no_markup_through() {
        assert_eq!(super::prose("<b> `a<i>` \"`c").to_string(), "&lt;b&gt; <code>a&lt;i&gt;</code> &quot;`c");
    }
}
