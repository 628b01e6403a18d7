//! Everything that is printed passes through here, so no control character from a file reaches the terminal.

use std::io::{self, BufWriter, StdoutLock, Write};

use crate::text::escape;

/// The widest that a column is padded to, so that one long name does not stretch every row.
const COLUMN_WIDTH: usize = 100;

/// Standard output. After a failed write, it drops the rest.
pub struct Output {
    writer: BufWriter<StdoutLock<'static>>,
    failure: Option<io::Error>,
}

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

impl Output {
    pub fn new() -> Self {
        Self { writer: BufWriter::new(io::stdout().lock()), failure: None }
    }

    pub fn line(&mut self, line: &str) {
        if self.failure.is_none() {
            self.failure = writeln!(self.writer, "{}", escape(line)).err();
        }
    }

    /// `rows` is gone through twice: once to measure the columns.
    pub fn table<const N: usize>(
        &mut self,
        aligns: [Align; N],
        rows: impl Iterator<Item = [String; N]> + Clone,
    ) {
        let mut widths = [0; N];
        for row in rows.clone() {
            for (width, cell) in widths.iter_mut().zip(&row) {
                *width = escape(cell).chars().count().max(*width).min(COLUMN_WIDTH);
            }
        }
        for row in rows {
            let cells = row.iter().zip(aligns).zip(widths).map(|((cell, align), width)| match align {
                Align::Left => format!("{:width$}", escape(cell)),
                Align::Right => format!("{:>width$}", escape(cell)),
            });
            self.line(cells.collect::<Vec<_>>().join("  ").trim_end());
        }
    }

    /// Whether nobody is reading any more.
    pub fn is_closed(&self) -> bool {
        self.failure.is_some()
    }

    /// A reader that left early, as `head` does, is no failure.
    pub fn finish(mut self) -> io::Result<()> {
        match self.failure.take().or_else(|| self.writer.flush().err()) {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(()),
        }
    }
}

/// Prints a line on standard error.
pub fn complain(line: &str) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", escape(line));
}
