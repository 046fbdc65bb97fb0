//! Lists as people save them.

use super::*;

fn read(bytes: impl Into<Vec<u8>>) -> Vec<(u64, Result<String, String>)> {
    let lines =
        List::open(io::Cursor::new(bytes.into()), "", &ListOptions::default(), read_url).unwrap().map(Result::unwrap);
    lines.map(|line| (line.number, line.url.map(String::from))).collect()
}

#[test]
fn every_common_way_to_save_a_list_reads_the_same() {
    let clean = "# shops\n\nhttp://a.example/é#top\nshop.example/x\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let mut gzipped = Vec::new();
    flate2::read::GzEncoder::new(clean.as_bytes(), flate2::Compression::fast()).read_to_end(&mut gzipped).unwrap();
    let variants = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.trim_end().replace('\n', "\r").into(),
        utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes),
        gzipped,
        b" # caf\xe9\n\t\n \"http://a.example/%C3%A9\"\xc2\xa0\n<shop.example/x>  # mine".to_vec(),
    ];
    let expected = [(3, Ok("http://a.example/%C3%A9".into())), (4, Ok("https://shop.example/x".into()))];
    for variant in variants {
        assert_eq!(read(variant), expected);
    }
}

#[test]
fn a_bad_line_says_what_is_wrong_and_spoils_no_other() {
    let long = format!("http://a.example/{}", "x".repeat(200_000));
    let bad: [(&[u8], &str); 5] = [
        (b"some words", "not a URL"),
        (b"http://a.example/\tsku-1", "more than a URL"),
        (b"http://a.example/, http://b.example/", "more than a URL"),
        (b"http://me:secret@a.example/", "--header: http://***@a.example/"),
        (long.as_bytes(), "longer than"),
    ];
    for (line, complaint) in bad {
        let lines = read([b"a.example\n", line, b"\nb.example"].concat()).split_off(1);
        assert!(lines[0].1.as_ref().unwrap_err().contains(complaint), "{lines:?}");
        assert_eq!(lines[1], (3, Ok("https://b.example/".into())));
    }
}

/// Each line as its URL's path and its kept columns, or as `!` and its number.
fn table(name: &str, bytes: impl Into<Vec<u8>>, column: Option<&str>, keep: &[&str]) -> Result<Vec<String>, String> {
    let options = ListOptions {
        column: column.map(String::from),
        keep: keep.iter().map(ToString::to_string).collect(),
        sheet: None,
        encoding: name.starts_with("1252").then(|| "windows-1252".into()),
    };
    let list =
        List::open(io::Cursor::new(bytes.into()), name, &options, read_url).map_err(|error| error.to_string())?;
    let show = |line: Line| match line.url {
        Ok(url) => line
            .data
            .values()
            .fold(url.path().to_owned(), |shown, value| format!("{shown} {}", value.as_str().unwrap_or("?"))),
        Err(_) => format!("!{}", line.number),
    };
    list.map(|line| line.map(show).map_err(|error| error.to_string())).collect()
}

#[test]
fn every_common_way_to_save_a_table_reads_the_same() {
    let clean = "sku,url\né1,http://a.example/a\n\"2,x\",http://a.example/b\n";
    let semicolons = "sep=;\nExport of 1.2.2026, by https://tool.example/about\n;;\n SKU ;Link ;\né1;http://a.example/a;\n;;\n2,x; http://a.example/b;";
    let utf16: Vec<_> = format!("\u{feff}{}", semicolons.replace(';', "\t").replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let variants: [(&str, Vec<u8>); 9] = [
        ("a.csv", clean.into()),
        ("", clean.replace('\n', "\r").into()),
        ("a.csv", semicolons.into()),
        ("a.txt", utf16),
        ("1252.csv", encoding_rs::WINDOWS_1252.encode(clean).0.into()),
        ("a.csv", "sku|mail|site\né1|me@a.example|a-shop.com/a\nsku|mail|site\n2,x|you@a.example|www.a-shop.com/b".into()),
        ("a.json", r#" [{"sku":"é1","url":"http://a.example/a"}, {"url":"http://a.example/b","sku":"2,x"}]"#.into()),
        ("", "{\n\"n\":2,\"rows\":[{\"sku\":\"é1\",\"at\":\"http://a.example/a\"},{\"sku\":\"2,x\",\"at\":\"http://a.example/b\"}]}".into()),
        ("a.jsonl", "{\"sku\":\"é1\",\"url\":\"http://a.example/a\"}\r\n\r\n{\"sku\":\"2,x\",\"url\":\"http://a.example/b\"}".into()),
    ];
    for (index, (name, bytes)) in variants.into_iter().enumerate() {
        assert_eq!(table(name, bytes, None, &["sku"]), Ok(vec!["/a é1".into(), "/b 2,x".into()]), "variant {index}");
    }
}

#[test]
fn one_column_or_no_header_is_fine() {
    let cases = [
        ("a.txt", "URL\nhttp://a.example/a,1\nhttp://a.example/b,2", ["/a,1", "/b,2"]),
        ("a.csv", "My pages\n\nhttp://a.example/a\n\"http://a.example/b,2\"", ["/a", "/b,2"]),
        ("a.csv", "http://a.example/a,1\nhttp://a.example/b,2", ["/a", "/b"]),
        ("a.txt", "1\thttp://a.example/a\n2\thttp://a.example/b", ["/a", "/b"]),
        ("a.json", r#"["http://a.example/a","http://a.example/b"]"#, ["/a", "/b"]),
        ("a.txt", "rubbish\nhttp://a.example/a", ["!1", "/a"]),
    ];
    for (name, text, expected) in cases {
        assert_eq!(table(name, text, None, &[]).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_row_without_a_url_is_reported_and_never_dropped() {
    let rows = "url,note\n,first\nhttp://a.example/a,ok\nnonsense,x\nhttp://a.example/b,\"open\nhttp://a.example/c,x\n";
    assert_eq!(table("a.csv", rows, None, &[]).unwrap(), ["!2", "/a", "!4", "!5"]);
    assert_eq!(
        table("a.jsonl", "{\"url\":\"http://a.example/a\"}\n{\"url\":\n{}", None, &[]).unwrap(),
        ["/a", "!2", "!3"]
    );
    let rows = "sku,product\nA1,n/a\nA2,htp://a.example\nA3,http://a.example/a\nA4,http://a.example/b";
    assert_eq!(table("a.csv", rows, None, &[]).unwrap(), ["!2", "!3", "/a", "/b"]);
    let rows = "Report,Weekly\nOwner,Sales\nsku,product 2026\nA1,gone\nA2,http://a.example/a\n";
    assert_eq!(table("a.csv", rows, None, &[]).unwrap(), ["!4", "/a"]);
    assert_eq!(table("a.csv", "1,htp://a.example\n2,http://a.example/a", None, &[]).unwrap(), ["!1", "/a"]);
    assert!(table("a.json", r#"["http://a.example/a", "http://a.exa"#, None, &[]).is_err());
}

#[test]
fn a_row_is_refused_and_never_cut() {
    let long = format!("name,url\na,http://a.example/\n{},http://a.example/cut", "a".repeat((1 << 20) - 20));
    assert!(table("t.csv", long, None, &[]).unwrap_err().contains("line 3 is over 1 MiB"));
}

#[test]
fn what_is_ambiguous_or_missing_is_named() {
    let two = "product,image\nhttp://a.example/p,http://a.example/i\n";
    assert!(
        table("a.csv", two, None, &[])
            .unwrap_err()
            .contains("`product` and `image` both hold URLs; choose one with --column")
    );
    assert_eq!([Some("IMAGE"), Some("2")].map(|column| table("a.csv", two, column, &[]).unwrap()), [["/i"], ["/i"]]);
    assert!(table("a.csv", two, Some("img"), &[]).unwrap_err().contains("product, image"));
    assert!(table("a.csv", two, Some("image"), &["sku"]).unwrap_err().contains("no column `sku`"));
    let envelope = r#"{"url":"http://a.example/api","hits":[{"url":"http://a.example/a"}]}"#;
    assert!(table("a.json", envelope, None, &[]).unwrap_err().contains("more in `hits`"));
    let entry = r#"{"url":"http://a.example/a","images":["http://a.example/i"]}"#;
    assert_eq!(table("a.json", entry, None, &[]).unwrap(), ["/a"]);
    assert!(table("a.csv", "a,b\n1,2\n", None, &[]).unwrap_err().contains("no column holds URLs"));
}

#[test]
fn a_workbook_gives_its_one_sheet_of_urls_with_links_followed() {
    let workbook = |second_sheet: &str| {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        workbook.add_worksheet().write(0, 0, second_sheet).unwrap();
        let sheet = workbook.add_worksheet();
        sheet.write(0, 0, "Report").unwrap().write_row(2, 1, ["SKU", "Link"]).unwrap();
        sheet.write(3, 1, 1001).unwrap().write(3, 2, "http://a.example/a").unwrap();
        sheet.write(5, 1, "007").unwrap().write_url_with_text(5, 2, "http://a.example/b", "Lamp").unwrap();
        sheet.write(6, 1, 1.5).unwrap().write_formula(6, 2, r#"=HYPERLINK("http://a.example/c","Stool")"#).unwrap();
        sheet.write_url_with_text(7, 1, "http://a.example/stock", "D4").unwrap();
        sheet.write_url_with_text(7, 2, "http://a.example/old", "http://a.example/d").unwrap();
        workbook.save_to_buffer().unwrap()
    };
    assert_eq!(table("a.xlsx", workbook("Notes"), None, &["sku"]).unwrap(), ["/a 1001", "/b 007", "/c 1.5", "/d D4"]);
    assert!(table("a.xlsx", workbook("http://a.example/"), None, &[]).unwrap_err().contains("--sheet"));
}

#[test]
fn json_under_a_comment_is_refused_by_its_cause() {
    let refusal = table("a.json", "// exported\n[\"http://a.example/a\"]", None, &["sku"]);
    assert!(refusal.unwrap_err().contains("JSON after a line that is not"));
}

#[test]
fn text_that_was_not_decoded_is_refused_and_never_kept() {
    let without_mark: Vec<_> = "http://a.example/\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(table("a.txt", without_mark, None, &[]).unwrap_err().contains("save it as UTF-8"));
    let mixed = b"sku,url\n\xa35,http://a.example/a\n\xef\xbf\xbd,http://a.example/b\nc,http://a.example/\xe9";
    assert_eq!(table("a.csv", mixed, None, &["sku"]).unwrap(), ["!2", "/b \u{fffd}", "!4"]);
    assert_eq!(table("a.csv", mixed, None, &[]).unwrap(), ["/a", "/b", "!4"]);
    assert_eq!(table("1252.csv", b"sku,url\n\xa35,http://a.example/a", None, &["sku"]).unwrap(), ["/a £5"]);
}

fn read_url(text: &str) -> Result<CanonicalUrl, BadUrl> {
    CanonicalUrl::seed(text, &[])
}
