//! The parts of a workbook that name its sheets.

use std::io::{self, Write};

use crate::export::zip_stream::ZipStream;

pub const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;
pub const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const PACKAGE: &str = "http://schemas.openxmlformats.org/package/2006";
const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const MEDIA_TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml";

/// The path of a sheet under `xl/`. The first is number 1.
pub fn sheet_path(number: u32) -> String {
    format!("worksheets/sheet{number}.xml")
}

/// Writes all that a workbook has beside its sheets.
pub fn write(zip: &mut ZipStream<impl Write>, sheets: u32) -> io::Result<()> {
    let for_each_sheet = |entry: &dyn Fn(u32) -> String| (1..=sheets).map(entry).collect::<String>();

    let part = |path: &str, kind| format!(r#"<Override PartName="/xl/{path}" ContentType="{MEDIA_TYPE}.{kind}+xml"/>"#);
    let types = [
        format!(r#"{DECLARATION}<Types xmlns="{PACKAGE}/content-types">"#),
        r#"<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>"#.into(),
        r#"<Default Extension="xml" ContentType="application/xml"/>"#.into(),
        part("workbook.xml", "sheet.main"),
        part("styles.xml", "styles"),
        for_each_sheet(&|number| part(&sheet_path(number), "worksheet")),
        "</Types>".into(),
    ];
    zip.add("[Content_Types].xml", &types.concat())?;

    let links =
        |links| format!(r#"{DECLARATION}<Relationships xmlns="{PACKAGE}/relationships">{links}</Relationships>"#);
    let link = |id: u32, kind, path: &str| {
        format!(r#"<Relationship Id="rId{id}" Type="{RELATIONSHIPS}/{kind}" Target="{path}"/>"#)
    };
    zip.add("_rels/.rels", &links(link(1, "officeDocument", "xl/workbook.xml")))?;
    let to_sheets = for_each_sheet(&|number| link(number, "worksheet", &sheet_path(number)));
    zip.add("xl/_rels/workbook.xml.rels", &links(to_sheets + &link(sheets + 1, "styles", "styles.xml")))?;

    let names = for_each_sheet(&|number| {
        let suffix = if number == 1 { String::new() } else { format!(" {number}") };
        format!(r#"<sheet name="Records{suffix}" sheetId="{number}" r:id="rId{number}"/>"#)
    });
    let workbook = format!(
        r#"{DECLARATION}<workbook xmlns="{MAIN}" xmlns:r="{RELATIONSHIPS}"><bookViews><workbookView/></bookViews><sheets>{names}</sheets></workbook>"#
    );
    zip.add("xl/workbook.xml", &workbook)?;
    zip.add("xl/styles.xml", include_str!("styles.xml"))
}
