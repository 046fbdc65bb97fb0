use super::*;

fn read(text: &str) -> Result<Vec<Value>, String> {
    entries(text, &"http://h.example/news/feed".parse().unwrap(), Limits::default())
}

fn rss(items: &str) -> String {
    format!("<rss version='2.0'><channel><title>News</title>{items}</channel></rss>")
}

fn atom(entries: &str) -> String {
    format!("<feed xmlns='http://www.w3.org/2005/Atom'><title>News</title>{entries}</feed>")
}

fn column(feed: &str, name: &str) -> Vec<Value> {
    read(feed).unwrap().iter().map(|entry| entry[name].clone()).collect()
}

/// Each case is the content of an entry, and one of its values. Another entry follows it, and must be untouched.
#[track_caller]
fn assert_values(wrap: fn(&str) -> String, tag: &str, cases: &[(&str, &str, Option<&str>)]) {
    for (content, name, expected) in cases {
        let entries = read(&wrap(&format!("<{tag}>{content}</{tag}><{tag}><title>it's next</title></{tag}>"))).unwrap();
        assert_eq!((entries[0][name].as_str(), entries.len()), (*expected, 2), "{content}");
        assert_eq!(entries[1]["title"], "it's next", "{content}");
    }
}

#[test]
fn rss_text_is_whole_and_decoded() {
    let titles = [
        ("Senior <b>Rust</b> developer", "Senior Rust developer"),
        ("<b>Senior</b> developer", "Senior developer"),
        ("F&ecirc;te &#8211; &#146;25 &nosuch; &notit;", "Fête – ’25 &nosuch; &notit;"),
        ("<![CDATA[F&ecirc;te & <T>]]>", "Fête & <T>"),
        ("Café & R&amp;D", "Café & R&D"),
        ("Vec&lt;T&gt; and &amp;amp;", "Vec<T> and &amp;"),
        ("Vec<T> in 1 < 2 <3", "Vec<T> in 1 < 2 <3"),
        ("a <b it's", "a <b it's"),
        ("one<br>two<!-- no -->", "one two"),
    ];
    for (title, expected) in titles {
        assert_values(rss, "item", &[(&format!("<title>{title}</title>"), "title", Some(expected))]);
    }
    let cases = [
        ("<description>one<br>two</description>", "summary", Some("one two")),
        ("<description><p>a &lt;b&gt;<p>c</p></p><img src=x></description>", "summary", Some("a <b> c")),
        ("<description>&lt;p&gt;a &amp;amp; b&lt;/p&gt;</description>", "summary", Some("a & b")),
        ("<description><![CDATA[<p>x & y</p></item>]]></description>", "summary", Some("x & y")),
        ("<description><a title='a < b'>c</a></description>", "summary", Some("c")),
        ("<description/><content:encoded>full</content:encoded>", "summary", Some("full")),
        ("<title>own</title><media:title>other</media:title><x><title>deep</title></x>", "title", Some("own")),
        ("<author>x@example.jp（佐藤）</author><br><enclosure url='a'><title>after</title>", "title", Some("after")),
    ];
    assert_values(rss, "item", &cases);
}

#[test]
fn rss_ids_links_and_dates_fall_back_in_a_fixed_order() {
    let cases = [
        ("<guid> a&amp;b&eacute; </guid><link>/a</link>", "id", Some("a&b&eacute;")),
        ("<link>HTTP://H.example?a=1&copy=2</link><title>t</title>", "id", Some("http://h.example/?a=1&copy=2")),
        ("<title>t</title><atom:link href='/a'/>", "id", Some("t")),
        ("<title>t</title><atom:link href='/a'/>", "url", Some("http://h.example/a")),
        ("<description>d</description>", "id", Some("d")),
        ("<guid>http://h.example/a</guid><link> </link>", "url", Some("http://h.example/a")),
        ("<guid>httpd-2.4</guid><comments>/c</comments>", "url", None),
        ("<pubdate>1 Jul 2025 10:00 CEST</pubdate>", "published", Some("2025-07-01T08:00:00+00:00")),
        ("<pubDate>soon</pubDate>", "published", Some("soon")),
        ("<pubDate>0000-00-00 00:00:00</pubDate>", "published", None),
    ];
    assert_values(rss, "item", &cases);
}

#[test]
fn atom_text_is_read_by_its_type() {
    let cases = [
        ("<title>a &lt;b&gt; <![CDATA[&amp;]]></title>", "title", Some("a <b> &amp;")),
        ("<title type='html'>a &lt;b&gt;c&lt;/b&gt; <i>d</i></title>", "title", Some("a c d")),
        ("<title type='TEXT/plain'>a</title>", "title", Some("a")),
        ("<content type='xhtml'><h:div xmlns:h='x'><h:p>a</h:p>&lt;b&gt;</h:div></content>", "summary", Some("a <b>")),
        ("<content type='xhtml'><div><script src='s'/>a</div></content>", "summary", Some("a")),
        ("<content type='application/xml'><entry><a>1</a><b>2</b></entry></content>", "summary", Some("1 2")),
        ("<content type='text/html' mode='base64'>PGI+YTwvYj4=</content>", "summary", Some("a")),
        ("<content src='/a'> </content>", "summary", None),
        ("<summary>short</summary><content>long</content>", "summary", Some("short")),
        ("<id>own</id><source><id>other</id></source>", "id", Some("own")),
        ("<link rel='edit' href='/e'/><link xml:base='/b/' href='a'>", "url", Some("http://h.example/b/a")),
    ];
    assert_values(atom, "entry", &cases);
}

#[test]
fn every_dialect_gives_the_same_entry() {
    let item = "<title>T</title><link>http://h.example/a</link><description>S</description>";
    let dated = format!("<item>{item}<dc:date>2025-07-01T10:00:00Z</dc:date></item>");
    let entry = "<title>T</title><link href='/a'/><summary>S</summary>";
    let feeds = [
        rss(&dated),
        rss(&format!("<items>{dated}</items><item> </item>")),
        format!("<br /><b>Warning</b>\n<?xml version='1.0' encoding='ISO-8859-1'?>{}<!-- cached -->junk", rss(&dated)),
        format!("<rss xmlns='http://backend.userland.com/rss2' version='2.0'><channel>{dated}</channel></rss>"),
        format!("<!DOCTYPE rss [<!ENTITY t 'T'>]><rss version='0.93'><channel/>{}</rss>", dated.replace('T', "&t;")),
        format!("<rdf:RDF xmlns='http://my.netscape.com/rdf/simple/0.9/'><channel/>{dated}</rdf:RDF>"),
        atom(&format!("<entry>{entry}<updated>2025-07-01T10:00:00Z</updated></entry>")),
        format!("<entry>{entry}<published>2025-07-01T10:00:00Z</published><updated>2026-01-01</updated></entry>"),
        format!(
            "<feed xmlns='http://purl.org/atom/ns#'><entry>{entry}<issued>2025-07-01T10:00Z</issued></entry></feed>"
        ),
        r#"{"version":"https://jsonfeed.org/version/1.1","items":[{"url":"http://h.example/a","title":"T",
            "content_html":"<p>S</p>","date_published":"2025-07-01T10:00:00Z","author":"x","tags":{}}]}"#
            .into(),
    ];
    let url = "http://h.example/a";
    let expected =
        json!({ "id": url, "url": url, "title": "T", "published": "2025-07-01T10:00:00+00:00", "summary": "S" });
    for feed in feeds {
        assert_eq!(read(&feed), Ok(vec![expected.clone()]), "{feed}");
    }
    assert_eq!(column(r#"{"version":"https://jsonfeed.org/version/1","items":[{"id":7}]}"#, "id"), ["7"]);
    assert_eq!([read(&rss("")), read(&atom(""))], [Ok(vec![]), Ok(vec![])]);
}

#[test]
fn entries_that_share_an_id_are_all_kept_and_the_oldest_keeps_it() {
    let item =
        |link: &str, title: &str| format!("<item><guid>1</guid><link>/{link}</link><title>{title}</title></item>");
    assert_eq!(column(&rss(&(item("b", "B") + &item("a", "A"))), "id"), ["1 http://h.example/b", "1"]);
    assert_eq!(column(&rss(&item("a", "A").repeat(2)), "id"), ["1", "1"]);
    let two = column(&rss(&(item("a", "B") + &item("a", "A"))), "id");
    let three = column(&rss(&(item("a", "C") + &item("a", "B") + &item("a", "A"))), "id");
    assert_eq!(three[1..], two);
    assert_ne!(three[0], three[1]);
    assert_ne!(three[1], three[2]);
    let dated = |day: u8| format!("<entry><id>1</id><updated>2025-07-0{day}</updated></entry>");
    assert_eq!(column(&atom(&(dated(1) + &dated(2))), "id")[0], "1");
}

#[test]
fn what_is_not_a_whole_feed_is_refused() {
    let whole = rss("<item><title><![CDATA[a]]></title></item><item><link>/b</link></item>");
    assert!((0..whole.len()).all(|length| read(&whole[..length]).is_err()));
    let bomb = format!("<!DOCTYPE rss [<!ENTITY a '{}'>]>{}", "x".repeat(1 << 16), rss(&"&a;".repeat(300)));
    let cases = [
        (rss("\n<item><title>a<link>/a</link></item>"), "<title> on line 2 is not closed"),
        (rss("<item><title>a</title><item><title>b</title></item>"), "<item> on line 1 is not closed"),
        (rss("<item><item><title>b</title></item></item>"), "inside another"),
        (rss("<item><title>a</title></item><title>b</title></item>"), "has no start"),
        ("<html><body><p>Oops</p></body></html>".into(), "no <rss>"),
        ("<rss><error>Oops</error></rss>".into(), "no <channel>"),
        (r#"{"items":[]}"#.into(), "`format = \"json\"`"),
        (rss(&"<item><title><a b='c>d</a></title></item>".repeat(2)), "from line 1"),
        (bomb, "expand"),
    ];
    for (text, reason) in cases {
        assert!(read(&text).unwrap_err().contains(reason), "{reason}");
    }
}

#[test]
fn the_limit_on_entries_grows_with_max_body() {
    let feed = rss(&"<item/>".repeat(MAX_ENTRIES + 1));
    assert!(check_size(&feed, Limits::default()).unwrap_err().detail.contains("--max-body"));
    assert!(check_size(&feed, Limits::for_max_body(64 << 20)).is_ok());
}
