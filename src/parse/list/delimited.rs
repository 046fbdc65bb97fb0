//! Text in columns, with whichever separator it has.

use std::io::{self, BufRead};

use super::entry::{Bytes, Entries, ListOptions, invalid_list};
use super::lines::{self, Lines, MAX_LINE_BYTES};
use super::plain;
use super::table::{self, Row};

const MAX_COLUMNS: usize = 1 << 16;

pub fn read(whole: Bytes, sample: &[u8], is_named_a_table: bool, options: &ListOptions) -> io::Result<Entries> {
    let sampled =
        |separator| -> Vec<Row> { rows(sample, separator).flatten().filter(|row| row.filled() > 0).collect() };
    let fits = b"|,;\t".map(|separator| (fit(&sampled(separator), is_named_a_table, options), separator));
    if let Some((Some(_), separator)) = fits.into_iter().max_by_key(|&(fit, _)| fit) {
        return table::read(rows(whole, separator), options);
    }
    if !options.keep.is_empty() {
        return table::read(rows(whole, 0), options);
    }
    // One column, then. Outside a table, only a word such as "URL" is a heading; anything else is a bad line.
    let rows = sampled(0);
    let is_heading = |row: &&Row| {
        let text = &row.cells[0];
        is_named_a_table
            || table::is_url_heading(text)
            || options.column.as_ref().is_some_and(|name| table::same_name(name, text))
    };
    let header = table::find_header(&rows, options).map(|header| &rows[header]).filter(is_heading);
    if let Some(wanted) = &options.column {
        // There is only one column, but naming another is still an error.
        table::column_named(header.map_or(&[], |header| &header.cells), wanted)?;
    }
    Ok(plain::read(whole, header.map_or(0, |header| header.number.try_into().unwrap_or(0))))
}

/// Scores a separator by the rows that agree on a width, and then by that width.
///
/// Returns `None` if it does not seem to be the separator, as with a comma inside some URLs.
fn fit(rows: &[Row], is_named_a_table: bool, options: &ListOptions) -> Option<(usize, usize)> {
    let header = table::find_header(rows, options);
    let data = &rows[header.map_or(0, |header| header + 1)..];
    let with_urls = || data.iter().filter(|row| row.has_url());
    let width = header.map(|header| &rows[header]).or(with_urls().next())?.cells.len();
    let agreeing = with_urls().filter(|row| row.cells.len() == width).count();
    let is_sure = header
        .is_some_and(|header| is_named_a_table || rows[header].cells.iter().any(|cell| table::is_url_heading(cell)));
    (width > 1 && (is_sure || agreeing > 0 && agreeing * 10 >= with_urls().count() * 9)).then_some((agreeing, width))
}

/// Splits text into rows. Lines are joined while a quoted cell is open, so that a row's size is bounded and its line is
/// known.
fn rows(bytes: impl BufRead, separator: u8) -> impl Iterator<Item = io::Result<Row>> {
    let mut lines = (1..).zip(Lines::new(bytes));
    let mut reader = csv_core::ReaderBuilder::new().delimiter(separator).build();
    std::iter::from_fn(move || {
        let mut output = Vec::new();
        let mut ends = Vec::new();
        let mut first_line = None;
        reader.reset();
        let number = loop {
            let (number, line) = match lines.next() {
                Some((number, Ok(line))) if first_line.is_none() && line.is_empty() => {
                    return Some(Ok(Row { number, ..Row::default() }));
                }
                Some((number, Ok(line))) if line.len() > MAX_LINE_BYTES => {
                    return Some(Err(invalid_list(format!("line {number} is over 1 MiB"))));
                }
                Some((number, Ok(line))) => (*first_line.get_or_insert(number), [&line[..], b"\n"].concat()),
                Some((_, Err(error))) => return Some(Err(error)),
                None => (first_line?, Vec::new()),
            };
            let written = output.len();
            let ended = ends.len();
            output.resize(written + line.len() + 1, 0);
            ends.resize(ended + line.len() + 1, 0);
            let (result, _, more_written, more_ended) =
                reader.read_record(&line, &mut output[written..], &mut ends[ended..]);
            output.truncate(written + more_written);
            ends.truncate(ended + more_ended);
            if ends.len() > MAX_COLUMNS {
                return Some(Err(invalid_list(format!("line {number} has over {MAX_COLUMNS} columns"))));
            }
            if result != csv_core::ReadRecordResult::InputEmpty {
                break number;
            }
            if output.len() > MAX_LINE_BYTES {
                return Some(Err(invalid_list(format!("a quote on line {number} is never closed"))));
            }
        };
        let starts = [0].into_iter().chain(ends.iter().copied());
        let cells = starts.zip(&ends).map(|(start, &end)| lines::text(&output[start..end]));
        Some(Ok(Row { number, cells: cells.collect(), ..Row::default() }))
    })
}
