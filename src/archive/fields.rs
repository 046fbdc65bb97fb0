//! The WARC fields that are both written and read here, and their digests.

use std::io::{self, Write};

use sha1::{Digest, Sha1};

pub const BLOCK_DIGEST: &str = "WARC-Block-Digest";
pub const PAYLOAD_DIGEST: &str = "WARC-Payload-Digest";
/// Where a script sent the browser. Such a record holds no rendered page.
pub const LEADS_TO_FIELD: &str = "Holdfast-Leads-To";
/// Something which a rendered page asked for and did not get.
pub const DOUBT_FIELD: &str = "Holdfast-Doubt";
/// The step which reached its limit while the page was rendered.
pub const CUT_FIELD: &str = "Holdfast-Cut";
/// The offset and the file of a revisit's original, so that it can be read without an index.
pub const ORIGINAL_FIELD: &str = "Holdfast-Original";

/// The digest of what is written to it.
#[derive(Default)]
pub struct Digester(Sha1);

impl Digester {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// SHA-1 in base 32. Other archives use that form, so digests can be compared.
    pub fn finish(self) -> String {
        format!("sha1:{}", data_encoding::BASE32.encode(&self.0.finalize()))
    }
}

impl Write for Digester {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
