//! A reader for WARC folders that shares no code with the writer under test.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::sandbox::sorted;

pub struct Record {
    head: String,
    pub block: Vec<u8>,
    pub offset: usize,
    pub length: usize,
}

impl Record {
    pub fn field(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or("")
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.block).into()
    }

    pub fn payload(&self) -> &[u8] {
        &self.block[end_of_head(&self.block)..]
    }
}

fn end_of_head(bytes: &[u8]) -> usize {
    bytes.windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    sorted(all.filter(|path| path.to_str().unwrap().ends_with(".warc.gz")))
}

/// Reads the records of a WARC file. Panics unless the file is complete gzip members, each with one complete record.
pub fn records(file: &Path) -> Vec<Record> {
    let bytes = std::fs::read(file).unwrap();
    let mut records = Vec::new();
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let offset = bytes.len() - rest.len();
        let mut member = Vec::new();
        flate2::bufread::GzDecoder::new(&mut rest).read_to_end(&mut member).unwrap();
        let (head, block) = member.strip_suffix(b"\r\n\r\n").unwrap().split_at(end_of_head(&member));
        let record = Record {
            head: String::from_utf8(head.into()).unwrap(),
            block: block.into(),
            offset,
            length: bytes.len() - rest.len() - offset,
        };
        assert!(record.head.starts_with("WARC/1.1\r\n"));
        assert_eq!(record.field("Content-Length"), block.len().to_string());
        records.push(record);
    }
    records
}

/// The records of this type. Each file must start with a `warcinfo`, and have an index that is sorted and true.
pub fn all(folder: &Path, kind: &str) -> Vec<Record> {
    let of_file = |file: PathBuf| {
        let records = records(&file);
        let name = file.file_name().unwrap().to_str().unwrap();
        assert_eq!((records[0].field("WARC-Type"), records[0].field("WARC-Filename")), ("warcinfo", name));
        let index = std::fs::read_to_string(file.with_file_name(name.replace(".warc.gz", ".cdxj"))).unwrap();
        assert!(index.lines().is_sorted());
        let listed =
            index.lines().map(|line| serde_json::from_str::<Value>(line.splitn(3, ' ').last().unwrap()).unwrap());
        let listed = listed.map(|entry| {
            ["filename", "offset", "length", "url", "digest"].map(|key| entry[key].as_str().unwrap()).join(" ")
        });
        let held = records
            .iter()
            .filter(|record| matches!(record.field("WARC-Type"), "response" | "resource" | "revisit"))
            .map(|record| {
                format!(
                    "{name} {} {} {} {}",
                    record.offset,
                    record.length,
                    record.field("WARC-Target-URI"),
                    record.field("WARC-Payload-Digest")
                )
            });
        assert_eq!(sorted(listed), sorted(held));
        records
    };
    files(folder).into_iter().flat_map(of_file).filter(|record| record.field("WARC-Type") == kind).collect()
}

/// Each response as its path and its status, such as `/a 200`.
pub fn responses(folder: &Path) -> Vec<String> {
    let path = |record: &Record| record.field("WARC-Target-URI").splitn(4, '/').last().unwrap().to_owned();
    sorted(all(folder, "response").iter().map(|record| format!("/{} {}", path(record), &record.text()[9..12])))
}
