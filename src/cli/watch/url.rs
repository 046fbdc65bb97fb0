//! Watching a URL that has no source file. The flags are written out as one, and read like any other.

use std::path::Path;

use serde_json::json;

use crate::chat::HookFormat;
use crate::cli::crawl::{FetchArgs, RuleArgs};
use crate::cli::exit::Error;
use crate::cli::parsers::one_of;
use crate::fetch::zone_of;
use crate::model::mask::mask_keys;
use crate::model::text::clip;
use crate::source::{Definition, Inputs, MAX_NAME_CHARS, SourceFile, parse_name, web_address};

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "For a URL")]
pub struct UrlArgs {
    /// How often to check, such as 1h
    #[arg(long, value_name = "DURATION")]
    every: Option<String>,
    /// Send the changes to this webhook, or through this smtp:// server. Without it they are printed
    #[arg(long, value_name = "URL")]
    notify: Vec<String>,
    /// What the webhook expects [default: by its URL, or else json]
    #[arg(long, value_name = "FORMAT", value_parser = one_of::<HookFormat>(), requires = "notify")]
    notify_format: Option<HookFormat>,
    /// The address to mail. The mail is also from the first one
    #[arg(long, value_name = "ADDRESS", requires = "notify")]
    to: Vec<String>,
    /// Compare only the text of these elements
    #[arg(long, value_name = "SELECTOR", conflicts_with = "fields")]
    select: Vec<String>,
    /// Leave the text of these elements out
    #[arg(long, value_name = "SELECTOR", conflicts_with = "fields")]
    ignore: Vec<String>,
    /// Leave out the text that this matches
    #[arg(long, value_name = "REGEX")]
    ignore_text: Vec<String>,
    /// The monitor's name [default: its URL]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
}

pub fn is_a_url(target: &Path) -> bool {
    target.to_string_lossy().contains("://")
}

impl UrlArgs {
    pub fn definition(&self, url: &Path, rule: &RuleArgs, fetch: &FetchArgs) -> Result<Definition, Error> {
        // The rest of the error would quote a file that the user has never seen.
        let first_line = |error: String| Error::Usage(error.lines().next().unwrap_or("").into());
        let mut source = SourceFile::of_text(&self.as_toml(url)?, Path::new("."), "").map_err(first_line)?.source;
        rule.clone().apply(&mut source)?;
        fetch.clone().apply(&mut source)?;
        if source.needs_browser() {
            source.start =
                vec![source.read_seed(&url.to_string_lossy()).map_err(|error| Error::Usage(error.to_string()))?.into()];
        }
        source.trust_private_hosts(None, zone_of);
        let by_url = || clip(&mask_keys(source.start[0].url.as_str()), MAX_NAME_CHARS - 1).into_owned();
        Ok(Definition { name: self.name.clone().unwrap_or_else(by_url), source, inputs: Inputs::default() })
    }

    /// JSON's strings and arrays are TOML too.
    fn as_toml(&self, url: &Path) -> Result<String, Error> {
        let mut lines = vec![format!("start = {}", json!(url.to_string_lossy()))];
        lines.extend(self.every.iter().map(|every| format!("schedule.every = {}", json!(every))));
        for (key, values) in [("select", &self.select), ("ignore", &self.ignore), ("ignore_text", &self.ignore_text)] {
            lines.push(format!("watch.{key} = {}", json!(values)));
        }
        let is_mail = |target: &&String| crate::source::expand(target).is_ok_and(|url| url.starts_with("smtp"));
        if self.notify.iter().any(|target| is_mail(&target)) == self.to.is_empty() {
            return Err(Error::Usage("--notify smtp://… and --to go together; give both or neither".into()));
        }
        for target in &self.notify {
            lines.push("[[notify]]".into());
            if is_mail(&target) {
                lines.push(format!("smtp = {}\nfrom = {}\nto = {}", json!(target), json!(self.to[0]), json!(self.to)));
            } else {
                let url = web_address(target).map_err(|why| Error::Usage(format!("cannot use --notify: {why}")))?;
                let format = self.notify_format.unwrap_or_else(|| HookFormat::for_url(&url));
                lines.push(format!("webhook = {}\nformat = \"{format}\"", json!(target)));
            }
        }
        Ok(lines.join("\n"))
    }
}
