//! Sorting more lines than fit in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

/// Gathers lines in sorted runs on disk, and merges those.
pub struct SortedLines {
    run_bytes: usize,
    runs: Vec<File>,
    lines: Vec<String>,
    bytes: usize,
}

impl SortedLines {
    /// It holds about `run_bytes` in memory.
    pub fn new(run_bytes: usize) -> Self {
        Self { run_bytes, runs: Vec::new(), lines: Vec::new(), bytes: 0 }
    }

    pub fn push(&mut self, line: String) -> io::Result<()> {
        self.bytes += line.capacity();
        self.lines.push(line);
        if self.bytes >= self.run_bytes { self.end_run() } else { Ok(()) }
    }

    fn end_run(&mut self) -> io::Result<()> {
        self.lines.sort_unstable();
        let mut out = BufWriter::new(tempfile::tempfile()?);
        for line in self.lines.drain(..) {
            writeln!(out, "{line}")?;
        }
        out.rewind()?;
        self.runs.push(out.into_inner()?);
        self.bytes = 0;
        Ok(())
    }

    /// Calls `take` with each line, in order.
    pub fn drain(mut self, mut take: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        self.end_run()?;
        let mut runs: Vec<_> = self.runs.into_iter().map(|run| BufReader::new(run).lines()).collect();
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next().transpose()?.map(|line| Reverse((line, index))));
        }
        while let Some(Reverse((line, index))) = heads.pop() {
            take(&line)?;
            heads.extend(runs[index].next().transpose()?.map(|line| Reverse((line, index))));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_from_many_runs_come_out_in_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut expected: Vec<_> = (0..500).map(|_| rng.u8(..).to_string()).collect();
        let mut lines = SortedLines::new(100);
        for line in &expected {
            lines.push(line.clone()).unwrap();
        }
        assert!(lines.runs.len() > 5);
        let mut found = Vec::new();
        let keep = |line: &str| {
            found.push(line.to_owned());
            Ok(())
        };
        lines.drain(keep).unwrap();
        expected.sort();
        assert_eq!(found, expected);
    }
}
