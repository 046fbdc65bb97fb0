//! Reading a source file.

use serde_json::Value;
use testkit::{Reply, Site};

use crate::json_schema::conforms;
use crate::sandbox::Sandbox;

#[test]
fn a_mistake_is_shown_on_its_line_with_its_remedy() {
    let rule = "[[page]]\nitems = 'li'\nfields.title = 'a'\n";
    let only_if = |condition: &str| {
        format!(
            "{rule}fields.n = {{ select = 'b', type = 'number' }}\n[[notify]]\nwebhook = 'http://hook.invalid/'\nwhere.{condition}"
        )
    };
    let cases = [
        ("[fetch]\ndelya = '1s'", "did you mean `delay`?"),
        ("[fetch]\ndelay = 5", "with its unit"),
        ("[fetch]\nper_host = '2'", "must be a whole number"),
        ("[fetch]\nheaders = { Authorization = 'hunter2 ${MISSING}' }", "MISSING is not set"),
        ("[fetch]\nproxy = 'ftp://me:hunter2@proxy.invalid'", "a proxy is written"),
        ("[fetch]\ncookies = 'none.txt'", "there is no file"),
        ("[scope]\nexclude = ['a', '(']", "unclosed group"),
        ("[verify]\ntolerate = ['notfound']", "did you mean `not_found`?"),
        ("sitemaps = ['http://shop.invalid/?key=${MISSING}']", "MISSING is not set"),
        ("name = 'unclosed", "string"),
        ("[[page]]\nitems = 'li['", "not a CSS selector"),
        ("[[page]]\nfields.x = { each = 'li', fields.n = { select = 'b', watch = false } }", "compared whole"),
        ("[[page]]\nfields.title = './h2['", "XPath"),
        ("[[page]]\nfields.title = '$.title'", "format = \"json\""),
        ("[[page]]\nformat = 'json'\nitems = '$.a[?'", "not JSONPath"),
        ("[[page]]\nfields.n = { select = 'a', type = 'numbr' }", "did you mean `number`?"),
        ("[[page]]\nfields.n = { select = 'a', min = 0 }", "needs `type"),
        (&format!("{rule}key = 'titel'"), "did you mean `title`?"),
        (&format!("{rule}detail = {{ url = 'title', page = 'offer' }}"), "unknown rule `offer`"),
        (&format!("{rule}last = '.end'"), "needs `next`"),
        (&format!("{rule}[[page]]\nmatch = '/b'"), "can never apply"),
        (&only_if("n = { equals = '5' }"), "no item would pass"),
        (&only_if("n = { min = 9, max = 5 }"), "no item would pass"),
        (&only_if("title = { equals = ['a', 'b'] }"), "takes one value"),
    ];
    let sandbox = Sandbox::on_sqlite();
    for (text, message) in cases {
        sandbox.write("s.toml", format!("start = ['http://shop.invalid/']\n{text}\n"));
        let run = sandbox
            .crawl("s.toml --detach")
            .exits(2)
            .says(message)
            .says(&format!("s.toml:{}", 1 + text.lines().count()));
        assert!(!run.stderr.contains("hunter2"));
    }
    assert_eq!(sandbox.files(), ["s.toml"]);
}

#[test]
fn paths_are_relative_to_the_file_flags_override_it_and_its_stem_is_its_name() {
    let site = Site::new(|hit| Reply::leaf(format!("{} {}", hit.header("x-a"), hit.header("x-b"))));
    let sandbox = Sandbox::on_sqlite();
    std::fs::create_dir(sandbox.path("sub")).unwrap();
    sandbox.write("sub/urls.txt", site.url("/"));
    sandbox
        .write("sub/shop.toml", "\u{feff}lists = ['urls.txt']\r\n[fetch.headers]\r\nX-A = 'file'\r\nX-B = 'file'\r\n");
    sandbox.crawl("sub/shop.toml --header 'x-b: flag'").exits(0);
    assert_eq!((sandbox.titles(), &sandbox.job()["source"]), (vec!["file flag".into()], &"shop".into()));
}

#[test]
fn the_schema_accepts_the_recipes_and_refuses_what_the_reader_does() {
    let sandbox = Sandbox::on_sqlite();
    let schema: Value = serde_json::from_str(&sandbox.run("holdfast schema").exits(0).stdout).unwrap();
    let is_valid = |text: &str| conforms(&toml::from_str(text).unwrap(), &schema, &schema);
    let recipes = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/recipes")).unwrap();
    let paths: Vec<_> =
        recipes.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "toml").collect();
    assert!(paths.len() > 5);
    for path in paths {
        assert!(is_valid(&std::fs::read_to_string(&path).unwrap()), "{}", path.display());
    }
    for text in [
        "[fetch]\ndelya = '1s'",
        "[fetch]\ntabs = 65",
        "[fetch]\ntimeout = 30",
        "[verify]\nmax_dead = -1",
        "[retry]\nstatuses = [200]",
        "[verify]\ntolerate = 'notfound'",
        "[[page]]\nfields.n = { select = 'a', type = 'numbr' }",
        "[[page]]\nlinks = [{ page = 'page1' }]",
    ] {
        assert!(!is_valid(text), "{text}");
        sandbox.write("s.toml", format!("start = 'http://shop.invalid/'\n{text}"));
        sandbox.crawl("s.toml").exits(2).says("s.toml:3");
    }
}
