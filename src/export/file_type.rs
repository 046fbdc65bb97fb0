//! What kind of file an export is, and how its name says that.

use std::path::Path;

use strum::{VariantArray, VariantNames};

use super::compression::Compression;
use super::format::{CsvStyle, Format};

/// The extensions of binary formats that holdfast does not write. No `--format` could match them.
const FOREIGN_EXTENSIONS: &str = "7z br bz2 db gz lz4 ods pdf sqlite tar tgz warc xls xz zip zst";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileType {
    pub format: Format,
    pub compression: Option<Compression>,
    pub csv: CsvStyle,
}

impl From<Format> for FileType {
    fn from(format: Format) -> Self {
        Self { format, compression: None, csv: CsvStyle::default() }
    }
}

impl FileType {
    /// The type of a file with this name, in the format that the user has given or else in the one that it implies.
    pub fn of_file(path: &Path, given: Option<Format>) -> Result<Self, String> {
        let compression = Compression::of_extension(&extension_of(path));
        let extension =
            extension_of(if compression.is_some() { path.file_stem().unwrap_or_default().as_ref() } else { path });
        let implied = <Format as VariantArray>::VARIANTS
            .iter()
            .copied()
            .find(|format| format.extensions().contains(&&*extension));

        let shown = path.display();
        let known = <Format as VariantNames>::VARIANTS.join(", .");
        let refusal = format!("{shown} cannot be written in that format; end its name in one of .{known}");
        if FOREIGN_EXTENSIONS.split(' ').any(|foreign| foreign == extension) {
            return Err(format!("{refusal}, or pipe `-o -` into the program that makes such a file"));
        }
        let format = given.or(implied).ok_or_else(|| format!("{refusal}, or give --format"))?;
        if let Some(implied) = implied.filter(|implied| *implied != format && !extension.is_empty())
            && (implied.is_binary() || format.is_binary())
        {
            return Err(format!("{shown} is named as {implied}, but --format is {format}; change one of them"));
        }
        if compression.is_some() && format.is_binary() {
            return Err(format!("{format} is compressed already; end the name of {shown} in .{format}"));
        }
        Ok(Self { compression, ..format.into() })
    }

    /// The same type in this style. It fails if the format has no styles.
    pub fn with_csv_style(self, style: Option<CsvStyle>) -> Result<Self, String> {
        match style {
            None => Ok(self),
            Some(csv) if matches!(self.format, Format::Csv | Format::Tsv) => Ok(Self { csv, ..self }),
            Some(_) => Err(format!("a CSV style is for the formats csv and tsv, and this is {}", self.format)),
        }
    }
}

/// The name under which the records of an unverified job go: `out.partial.csv.gz` for `out.csv.gz`.
pub(super) fn partial_name(path: &Path) -> std::path::PathBuf {
    let Some(extension) = path.extension() else { return path.with_added_extension("partial") };
    let rest = path.with_extension("");
    if Compression::of_extension(&extension_of(path)).is_some() {
        return partial_name(&rest).with_added_extension(extension);
    }
    rest.with_added_extension("partial").with_added_extension(extension)
}

fn extension_of(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::Compression::{Gzip, Zstd};
    use super::Format::{Csv, Json, Jsonl, Parquet, Tsv, Xlsx};
    use super::*;

    #[test]
    fn a_name_gives_a_format_only_if_that_is_written() {
        for (name, given, expected) in [
            ("a.CSV", None, Some((Csv, None))),
            ("a.csv.json", None, Some((Json, None))),
            ("a.ndjson", None, Some((Jsonl, None))),
            ("v1.2/records", None, Some((Jsonl, None))),
            ("-", None, Some((Jsonl, None))),
            ("-", Some(Parquet), Some((Parquet, None))),
            ("a.xlsx", None, Some((Xlsx, None))),
            ("a.jsonl.zst", None, Some((Jsonl, Some(Zstd)))),
            ("a.TSV.GZ", None, Some((Tsv, Some(Gzip)))),
            ("a.txt.gz", Some(Csv), Some((Csv, Some(Gzip)))),
            ("a.csv", Some(Json), Some((Json, None))),
            ("a.md", None, None),
            ("a.cvs", None, None),
            ("a.xlsx.gz", None, None),
            ("a.warc.gz", Some(Csv), None),
            ("a.csv.gz.gz", None, None),
            ("a.xlsx", Some(Csv), None),
            ("a.csv", Some(Xlsx), None),
        ] {
            let found = FileType::of_file(name.as_ref(), given).ok();
            assert_eq!(found.map(|found| (found.format, found.compression)), expected, "{name}");
        }
    }

    #[test]
    fn partial_data_keeps_its_extensions() {
        for (name, partial) in [("a", "a.partial"), ("a.1.csv", "a.1.partial.csv"), ("a.csv.gz", "a.partial.csv.gz")] {
            assert_eq!(partial_name(name.as_ref()), Path::new(partial));
        }
    }
}
