//! The demo shop's pages and its faults.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderName, LOCATION, RETRY_AFTER};
use http::{Response, Uri};
use http_body_util::Full;
use parking_lot::Mutex;

use super::products::{PRODUCTS, name};

const PER_PAGE: usize = 20;

type PageResult = io::Result<Response<Full<Bytes>>>;

/// How the shop's pages fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailureMode {
    /// Every failure passes by itself.
    Transient,
    /// Some pages fail until someone retries them.
    NeedsRetry,
}

pub struct Shop {
    failure_mode: FailureMode,
    visits_to_offers: AtomicUsize,
    visits_to_lamp: AtomicUsize,
    visits_to_terms: AtomicUsize,
    /// Products that have failed once, and so will not again.
    failed_once: Mutex<HashSet<usize>>,
}

impl Shop {
    pub fn new(failure_mode: FailureMode) -> Self {
        Self {
            failure_mode,
            visits_to_offers: AtomicUsize::new(0),
            visits_to_lamp: AtomicUsize::new(0),
            visits_to_terms: AtomicUsize::new(0),
            failed_once: Mutex::default(),
        }
    }

    pub async fn handle(self: Arc<Self>, uri: Uri) -> PageResult {
        let (section, number) = uri.path().rsplit_once('/').unwrap_or_default();
        let number = number.parse::<usize>().ok();
        if section != "/events/month" {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(20..60))).await;
        }
        match (uri.path(), section, number) {
            ("/", ..) => home(),
            ("/robots.txt", ..) => {
                respond(200, CONTENT_TYPE, "text/plain", "User-agent: *\nDisallow: /staff/\n".into())
            }
            ("/offers", ..) => {
                page("Offers", &super::offers::listing(self.visits_to_offers.fetch_add(1, Ordering::Relaxed)))
            }
            ("/lamp", ..) => {
                page("Oak lamp", &super::offers::lamp(self.visits_to_lamp.fetch_add(1, Ordering::Relaxed)))
            }
            ("/terms", ..) => {
                page("Terms of sale", &super::offers::terms(self.visits_to_terms.fetch_add(1, Ordering::Relaxed)))
            }
            ("/alerts", ..) => respond(200, CONTENT_TYPE, "text/plain", String::new()),
            ("/sale", ..) => respond(301, LOCATION, "/catalogue/1", String::new()),
            (_, "/catalogue", Some(number)) if (1..=PRODUCTS / PER_PAGE).contains(&number) => catalogue(number),
            (_, "/product", Some(number @ 1..=PRODUCTS)) => self.product(number),
            (_, "/events/month", Some(number)) => page(
                "Events",
                &format!("<p>Nothing planned. {}", link("/events/month", number.saturating_add(1), "Later")),
            ),
            _ => respond(404, CONTENT_TYPE, "text/plain", "Not found\n".into()),
        }
    }

    fn product(&self, number: usize) -> PageResult {
        let first_time = || self.failed_once.lock().insert(number);
        match number {
            60 | 333 if first_time() => respond(503, CONTENT_TYPE, "text/plain", "Back soon\n".into()),
            21 | 77 | 190 if self.failure_mode == FailureMode::NeedsRetry && first_time() => {
                respond(403, CONTENT_TYPE, "text/html", "<h1>Stocktaking</h1>\n<p>Ask again in a moment.\n".into())
            }
            140 if first_time() => Err(io::ErrorKind::ConnectionAborted.into()),
            250 if first_time() => respond(429, RETRY_AFTER, "1", String::new()),
            _ => page(
                &name(number),
                &format!("<p class=price>€{}.00 <a href='/?utm_source=shop'>Home</a>", 5 + number * 7 % 90),
            ),
        }
    }
}

fn home() -> PageResult {
    let links = ["/catalogue/1", "/sale", "/events/month/1", "/staff/", "/gift-cards"];
    page("The demo shop", &links.map(|path| format!("<li><a href='{path}'>{path}</a>")).concat())
}

fn catalogue(number: usize) -> PageResult {
    let products = (number - 1) * PER_PAGE + 1..=number * PER_PAGE;
    let pages = (1..=PRODUCTS / PER_PAGE).map(|other| link("/catalogue", other, &other.to_string()));
    let links: String = products.map(|product| link("/product", product, &name(product))).chain(pages).collect();
    page(&format!("Catalogue, page {number}"), &links)
}

fn link(section: &str, number: usize, label: &str) -> String {
    format!("<a href='{section}/{number}'>{label}</a>\n")
}

fn page(title: &str, body: &str) -> PageResult {
    let html = format!("<!doctype html>\n<title>{title}</title>\n<h1>{title}</h1>\n{body}");
    respond(200, CONTENT_TYPE, "text/html; charset=utf-8", html)
}

fn respond(status: u16, header: HeaderName, value: &str, body: String) -> PageResult {
    Response::builder().status(status).header(header, value).body(body.into()).map_err(io::Error::other)
}
