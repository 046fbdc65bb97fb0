//! The ZIP file of a WACZ package, which lists each member with its size and its hash.

use std::io::{self, Write};

use flate2::write::GzEncoder;
use ring::digest::{Context, SHA256};
use serde_json::{Value, json};

use super::sorted_lines::SortedLines;
use crate::export::zip_stream::{Storage, ZipStream};
use crate::model::time::Timestamp;

/// How many index lines are compressed together. A viewer fetches one such block for each lookup.
const LINES_PER_BLOCK: usize = 1024;

pub struct Package<W: Write> {
    zip: ZipStream<W>,
    resources: Vec<Value>,
    member: Option<Member>,
}

/// The member that is being written.
struct Member {
    path: String,
    hash: Context,
    bytes: u64,
}

impl<W: Write> Package<W> {
    pub fn new(out: W) -> Self {
        Self { zip: ZipStream::new(out), resources: Vec::new(), member: None }
    }

    /// Starts a member, to which further writes go.
    pub fn start(&mut self, path: &str) -> io::Result<()> {
        self.end_member();
        self.member = Some(Member { path: path.into(), hash: Context::new(&SHA256), bytes: 0 });
        self.zip.start(path, Storage::Plain)
    }

    /// How many bytes the current member has.
    pub fn position(&self) -> u64 {
        self.member.as_ref().map_or(0, |member| member.bytes)
    }

    fn end_member(&mut self) {
        let Some(Member { path, hash, bytes }) = self.member.take() else { return };
        let name = path.rsplit('/').next().unwrap_or(&path).to_ascii_lowercase();
        let hash = hash_text(hash.finish());
        self.resources.push(json!({ "name": name, "path": path, "hash": hash, "bytes": bytes }));
    }

    /// Adds the index in compressed blocks, and then the list of those blocks.
    pub fn add_index(&mut self, lines: SortedLines) -> io::Result<()> {
        self.start("indexes/index.cdx.gz")?;
        let mut list = vec![format!("!meta 0 {}", json!({ "format": "cdxj-gzip-1.0", "filename": "index.cdx.gz" }))];
        let mut block = Vec::new();
        lines.drain(|line| {
            block.push(line.to_owned());
            if block.len() == LINES_PER_BLOCK {
                list.push(self.add_block(&std::mem::take(&mut block))?);
            }
            Ok(())
        })?;
        if !block.is_empty() {
            list.push(self.add_block(&block)?);
        }
        self.start("indexes/index.idx")?;
        writeln!(self, "{}", list.join("\n"))
    }

    /// Returns the block's line in the list.
    fn add_block(&mut self, lines: &[String]) -> io::Result<String> {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
        writeln!(encoder, "{}", lines.join("\n"))?;
        let block = encoder.finish()?;
        let place = json!({ "offset": self.position(), "length": block.len(), "digest": hash_of(&block) });
        self.write_all(&block)?;
        let key_and_time: Vec<_> = lines.iter().take(1).flat_map(|first| first.split(' ').take(2)).collect();
        Ok(format!("{} {place}", key_and_time.join(" ")))
    }

    pub fn finish(mut self, title: &str, created: Timestamp) -> io::Result<()> {
        self.end_member();
        let manifest = json!({
            "profile": "data-package",
            "wacz_version": "1.1.1",
            "title": title,
            "created": format!("{created:.0}"),
            "software": concat!("holdfast ", env!("CARGO_PKG_VERSION")),
            "resources": self.resources,
        });
        let manifest = format!("{manifest:#}");
        self.zip.add("datapackage.json", &manifest)?;
        let digest = json!({ "path": "datapackage.json", "hash": hash_of(manifest.as_bytes()) });
        self.zip.add("datapackage-digest.json", &digest.to_string())?;
        self.zip.finish()
    }
}

impl<W: Write> Write for Package<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.zip.write_all(bytes)?;
        if let Some(member) = &mut self.member {
            member.hash.update(bytes);
            member.bytes += bytes.len() as u64;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.zip.flush()
    }
}

fn hash_of(bytes: &[u8]) -> String {
    hash_text(ring::digest::digest(&SHA256, bytes))
}

fn hash_text(digest: ring::digest::Digest) -> String {
    format!("sha256:{}", data_encoding::HEXLOWER.encode(digest.as_ref()))
}
