//! Who may read from `serve`, and who may write.

use testkit::{ClosedPort, request};

use crate::sandbox::Sandbox;
use crate::server::Server;

fn with_a_job() -> Sandbox {
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} --detach", ClosedPort::default().url("/"))).exits(0);
    sandbox
}

#[test]
fn on_loopback_anyone_reads_under_its_own_name_and_only_the_token_writes() {
    let sandbox = with_a_job();
    let server = Server::of(sandbox.start("holdfast serve --listen 0"));
    let token = server.link.split_once("?token=").unwrap().1.to_owned();
    let policy = server.page("/").is(200).has("Sign in to act").header("content-security-policy").to_owned();
    assert!(policy.starts_with("default-src 'none'"));
    assert!(!policy.contains("unsafe"));
    for (host, status) in [
        ("localhost:1", 200),
        ("[::1]", 200),
        ("rebound.example", 403),
        ("127.0.0.1.example", 403),
        ("localhost@evil.example", 403),
        ("", 403),
    ] {
        server.send("GET /api/jobs", &[&format!("Host: {host}")], "").is(status);
    }
    for headers in [&[][..], &["Authorization: Bearer wrong"], &[&format!("Cookie: token={token}")]] {
        server.send(&format!("POST /api/jobs/1/cancel?token={token}"), headers, "").is(401);
    }
    server.get("/api/jobs/1/cancel").is(405);
    assert_eq!(sandbox.job()["status"], "queued");
}

#[test]
fn a_token_that_is_set_is_needed_for_everything_and_is_never_printed() {
    let sandbox = with_a_job();
    let server = Server::new(&sandbox);
    for path in ["/", "/jobs/1", "/api/status", "/api/jobs/1/export", "/api", "/metrics", "/healthz"] {
        server.send(&format!("GET {path}"), &[], "").is(401);
        server.get(path).is(200);
    }
    server.send("GET /", &["Accept: text/html"], "").is(401).has("Sign in");
    server.send("GET /assets/style.css", &[], "").is(200);
    server.process.signal("TERM");
    assert!(!server.process.wait().exits(143).stderr.contains("a-token"));
}

#[test]
fn the_printed_link_signs_a_browser_in_and_no_other_site_can_use_its_cookie() {
    let sandbox = with_a_job();
    let server = Server::of(sandbox.start("holdfast serve -q --listen 0"));
    let token = server.link.split_once("?token=").unwrap().1;
    server.page("/?token=wrong").is(401).has("Sign in");
    let signed_in = server.page(&format!("//evil.example/?token={token}")).is(303);
    assert_eq!(signed_in.header("location"), "/evil.example/");
    assert_eq!(server.page(&format!("/jobs?a=%20&token={token}&b")).header("location"), "/jobs?a=%20&b");
    assert!(signed_in.header("set-cookie").contains("HttpOnly"));
    assert!(!signed_in.header("set-cookie").contains(token));
    assert_eq!(
        server.send("POST /sign-in", &[], &format!("token={token}")).is(303).header("set-cookie"),
        signed_in.header("set-cookie")
    );

    let cookie = format!("Cookie: other=1; {}", signed_in.header("set-cookie").split(';').next().unwrap());
    for proof in [
        "X-None: 1",
        "Origin: null",
        "Origin: http://127.0.0.1:1",
        "Sec-Fetch-Site: same-site",
        "Sec-Fetch-Site: cross-site",
    ] {
        server.send("POST /api/jobs/1/pause", &[&cookie, proof], "").is(403);
    }
    assert_eq!(sandbox.job()["status"], "queued");
    let done = server.send(
        "POST /api/jobs/1/pause",
        &[&cookie, &format!("Origin: http://{}", server.address), "Accept: text/html"],
        "",
    );
    assert_eq!((done.is(303).header("location"), &sandbox.job()["status"]), ("/jobs/1", &"paused".into()));
}

#[test]
fn behind_a_proxy_reads_need_the_token_too() {
    let sandbox = with_a_job();
    let server = Server::of(sandbox.start("holdfast serve --listen 0 --allow-host ops.example"));
    let bearer = format!("Authorization: Bearer {}", server.link.split_once("?token=").unwrap().1);
    for path in ["/", "/jobs/1", "/api/jobs", "/metrics", "/api/jobs/1/export", "/nothing", "/assets/../api/jobs"] {
        assert!(matches!(server.get(path).status, 401 | 404), "{path}");
        assert!(!server.page(path).body.contains("127.0.0.1"), "{path}");
    }
    server.send("GET /metrics", &["Host: ops.example", &bearer], "").is(200).has("holdfast_job_status");
    server.get("/healthz").is(200);
}

#[test]
fn what_is_too_large_or_malformed_is_refused_with_a_reason() {
    let sandbox = with_a_job();
    let server = Server::new(&sandbox);
    server.post("/api/sources/any/urls", " ".repeat(5 << 20)).is(413).has("send it in parts");
    assert_eq!(request(&server.address, "GET /", &[&format!("X-Long: {}", "x".repeat(500_000))], "").status, 431);
    for (query, complaint) in [
        ("limit=0", "`limit`"),
        ("after=x", "`next`"),
        ("status=ded", "did you mean `dead`"),
        ("statsu=dead", "did you mean `status`"),
        ("match=(", "not a regex"),
    ] {
        server.get(&format!("/api/jobs/1/urls?{query}")).is(400).has(complaint);
    }
    server.post("/api/jobs/1/retry", r#"{"reson": "timeout"}"#).is(400).has("did you mean `reason`");
    server.page("/jobs/%3Cb%3E").is(404).has("there is no job &lt;b&gt;");
    server.post("/api/sources", "{}").is(405);
}

#[test]
fn signing_in_leads_to_the_page_that_was_asked_for_and_never_to_another_site() {
    let sandbox = Sandbox::on_sqlite();
    let server = Server::new(&sandbox);
    for (next, location) in [("%2Fjobs%3Fq%3Da", "/jobs?q=a"), ("//a.example", "/"), ("https://a.example", "/")] {
        let answer = server.send("POST /sign-in", &[], &format!("token=a-token-for-the-tests&next={next}"));
        assert_eq!(answer.is(303).header("location"), location);
    }
    let refused = server.send("GET /jobs?token=mistyped&q=a", &["Accept: text/html"], "").is(401).has("jobs?q=a");
    assert!(!refused.body.contains("mistyped"));
    server.send("POST /sign-out", &["Sec-Fetch-Site: cross-site"], "").is(403);
}

#[test]
fn a_missing_store_is_made_and_a_foreign_file_and_a_taken_port_are_explained() {
    let sandbox = Sandbox::on_sqlite();
    sandbox.write("notes.txt", "not a store");
    sandbox.run("holdfast serve --listen 0 --db notes.txt").exits(1).says("is not a holdfast store");
    let server = Server::new(&sandbox);
    assert!(server.process.has_said("an empty one was made"));
    assert_eq!(server.list("/api/jobs?").len(), 0);
    sandbox
        .run(&format!("holdfast serve --listen {}", server.address))
        .exits(1)
        .says("name another address with --listen");
}
