//! Archives in the hands of the tools that archivists use.

use std::net::{TcpListener, TcpStream};
use std::path::Path;

use testkit::{Process, Reply, Site, eventually};

use crate::sandbox::Sandbox;

const MANUAL: &str = "/usr/share/doc/postgresql-doc-15/html";

/// Starts pywb on the collection `manual`. The function gets a path of that.
fn start_pywb(sandbox: &Sandbox) -> (Process, impl Fn(String) -> String) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let command = format!("ln -s archive collections/manual/indexes; exec wayback --bind 127.0.0.1 --port {port}");
    let pywb = sandbox.start(&command);
    eventually("pywb is up", || TcpStream::connect(("127.0.0.1", port)).ok());
    (pywb, move |path| testkit::request(&format!("127.0.0.1:{port}"), &format!("GET /manual/{path}"), &[], "").body)
}

#[test]
#[ignore = "needs warcio, pywb and wacz from PyPI"]
fn a_revisit_is_replayed_and_packaged_and_a_post_is_indexed_with_its_body() {
    let site = Site::new(|hit| Reply::leaf(format_args!("Asked {}", hit.body())).header("X-Visit", hit.attempt));
    let sandbox = Sandbox::on_sqlite();
    let url = site.url("/search");
    sandbox.write("s.toml", format!("start = ['{url}', {{ url = '{url}', form = {{ q = 'lamp' }} }}]\narchive = {{}}"));
    sandbox.crawl("s.toml").exits(0);
    sandbox.run("cdx-indexer --postappend warc/*.warc.gz").exits(0).prints("/search?__wb_method=post&q=lamp");
    sandbox.crawl("s.toml --again --dedupe -o site.wacz").exits(0);
    sandbox.run("warcio check warc/*.warc.gz && wacz validate -f site.wacz").exits(0).prints("Validation succeeded");

    // The package's own files and index must be enough.
    let unpack = "python3 -m zipfile -e site.wacz collections/manual && cd collections/manual && \
                  zcat indexes/index.cdx.gz > archive/index.cdxj && rm -r indexes";
    sandbox.run(unpack).exits(0);
    assert_eq!(sandbox.read("collections/manual/archive/index.cdxj").matches("warc/revisit").count(), 2);
    drop(site);
    let (_pywb, get) = start_pywb(&sandbox);
    let replayed = get(format!("2999id_/{url}"));
    assert!(replayed.contains("<title>Asked </title>"), "{replayed}");
}

#[test]
#[ignore = "needs warcio and pywb from PyPI, and Debian's postgresql-doc-15"]
fn after_twenty_kills_warcio_accepts_every_file_and_pywb_replays_a_page_with_its_style() {
    let site = Site::new(|hit| {
        let kind =
            [(".css", "text/css"), (".svg", "image/svg+xml")].into_iter().find(|(end, _)| hit.path.ends_with(end));
        let file = std::fs::read(Path::new(MANUAL).join(&hit.path[1..]));
        file.map_or(Reply::status(404), |body| Reply::ok(kind.map_or("text/html", |(_, kind)| kind), body))
    });
    let sandbox = Sandbox::on_sqlite();
    let mut rng = fastrand::Rng::with_seed(3);
    let command = format!("{} --warc collections/manual/archive", site.url("/index.html"));
    for _ in 0..20 {
        let before = site.hits().len();
        let crawl = sandbox.start_crawl(&command);
        site.wait_for_hits(before + rng.usize(1..60));
        assert_eq!(crawl.kill().code, None);
    }
    sandbox.crawl(&command).exits(0);
    let checked = sandbox.run("warcio check -v collections/manual/archive/*.warc.gz").exits(0).stdout;
    assert!(checked.matches("digest pass").count() > 2 * sandbox.records().len());
    assert!(sandbox.records().len() > 1000);

    let page = site.url("/sql-select.html");
    let style = site.url("/stylesheet.css");
    drop(site);
    let (_pywb, get) = start_pywb(&sandbox);
    let replayed = get(format!("mp_/{page}"));
    assert!(replayed.contains("<title>SELECT</title>"), "{replayed}");
    assert!(replayed.contains("stylesheet.css"), "{replayed}");
    assert!(get(format!("cs_/{style}")).contains("doc/src/sgml/stylesheet.css"));
}
