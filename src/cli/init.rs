//! `holdfast init`.

use super::exit::{Error, Exit};
use super::global::Global;
use super::print::print_file;
use crate::model::text::hide_credentials;
use crate::model::url::CanonicalUrl;

const TEMPLATE: &str = r#"# Try it on one page:  holdfast check FILE.toml
# Run it:              holdfast crawl FILE.toml -o records.csv

start = [START]

# What a good page looks like, and what to take from it. A page that fails gives
# no records and degrades the job.
[[page]]
name = "page"
# require = ["footer"]            # the page fails without this element
# items = "article"               # one record for each match, instead of one for the page
# empty = ".no-results"           # the element that shows a listing is really empty
# next = "a[rel=next]"            # the listing's next page
# last = ".pager .last"           # the element that shows a page is the last
# total = ".result-count"         # or the number of items in the whole listing

[page.fields]
title = "title"                   # a CSS selector; the text is required
# url = { select = "a@href", type = "url" }
# price = { select = ".price", type = "number", required = false }

# [scope]
# follow = true                   # also follow every link under the start URL

# [fetch]
# delay = "1s"
# headers = { Authorization = "Bearer ${TOKEN}" }
"#;

/// Print a short, commented source file to start from
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast init https://example.com/offers > offers.toml")]
pub struct Args {
    /// The page to start from
    #[arg(default_value = "https://example.com/")]
    url: String,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let url = CanonicalUrl::typed(self.url.trim(), &[])
            .map_err(|error| Error::Usage(format!("{}: {error}", hide_credentials(&self.url))))?;
        // A URL is ASCII, for which JSON's quoting is TOML's.
        let text = TEMPLATE.replace("START", &serde_json::json!(url).to_string());
        print_file(&text, global.json)?;
        Ok(Exit::Done)
    }
}
