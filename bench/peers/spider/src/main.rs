//! Crawls a site with the `spider` crate, and prints each page's URL and title.

use std::io::Write;

use spider::tokio;
use spider::website::Website;

#[tokio::main(crate = "spider::tokio")]
async fn main() {
    let [_, start, concurrency] = &std::env::args().collect::<Vec<_>>()[..] else { panic!("usage: URL CONCURRENCY") };
    let mut website = Website::new(start);
    website.with_concurrency_limit(concurrency.parse().ok()).with_depth(0).with_respect_robots_txt(true);
    // The benchmark's server has a certificate of its own making.
    website.with_danger_accept_invalid_certs(true);
    let mut pages = website.subscribe(1 << 16);
    let printer = tokio::spawn(async move {
        let mut out = std::io::BufWriter::new(std::io::stdout());
        while let Ok(page) = pages.recv().await {
            if page.status_code.is_success() {
                let title = page.get_metadata().as_ref().and_then(|metadata| metadata.title.as_deref()).unwrap_or("");
                writeln!(out, "{}\t{}", page.get_url(), title.replace('\n', " ")).unwrap();
            }
        }
    });
    website.crawl_raw().await;
    website.unsubscribe();
    printer.await.unwrap();
}
