//! holdfast with a handler of your own: `cargo run --example handler -- crawl examples/handlers/rust.toml`.

use std::process::ExitCode;

use regex::Regex;
use serde_json::json;

fn main() -> Result<ExitCode, regex::Error> {
    let offer = Regex::new(r#"<h2>(.*?)</h2><a href="(.*?)""#)?;
    let next = Regex::new(r#"rel="next" href="(.*?)""#)?;
    let program = holdfast::Program::new().handler("offers", move |page, output| {
        if !page.body.contains("</footer>") {
            output.reject("the page has no footer");
        } else if page.body.contains("no-results") {
            output.empty();
        }
        for found in offer.captures_iter(&page.body) {
            output.record(json!({ "title": &found[1], "url": &found[2] }));
        }
        if let Some(found) = next.captures(&page.body) {
            output.next_page(&found[1]);
        }
        Ok(())
    });
    Ok(program.main())
}
