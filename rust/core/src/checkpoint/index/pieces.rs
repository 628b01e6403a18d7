//! Parses a large index on several threads.
//!
//! A JSON string cannot hold a line break, so a comma at the end of a line lies between two values. The text is cut at such
//! commas, and each piece gets the braces that make it an index of its own. A piece that then ends with its `weight_map` shows
//! that the next one starts in that map.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use hashbrown::DefaultHashBuilder;

use super::reader::{self, Parsed};
use crate::error::Error;
use crate::limits;
use crate::support::parallel;

/// The copy of a piece stays in the second-level cache while it is parsed.
const PIECE_BYTES: usize = 256 << 10;

/// How far a cut is looked for. Some indexes are all one line.
const LINE_BYTES: usize = 1 << 10;

/// `None` if the text must be parsed whole, which is also what explains a fault in it.
pub(super) fn parse(text: &[u8], hasher: &DefaultHashBuilder, threads: usize) -> Option<Vec<Parsed>> {
    if threads == 1 {
        return None;
    }
    let pieces = Some(cut(text)).filter(|pieces| pieces.len() > 1)?;
    let [rows, shards] = [0, 0].map(AtomicUsize::new);
    let add = |total: &AtomicUsize, count| total.fetch_add(count, Ordering::Relaxed) + count;
    let is_within_limits = |piece: &Parsed| {
        add(&rows, piece.rows.len()) <= limits::TENSORS && add(&shards, piece.shards.len()) <= limits::SHARDS
    };
    // The first failure stops the other pieces.
    let parsed = parallel::map(threads, pieces.into_iter(), |piece| {
        let parsed = parse_piece(text, piece, hasher).filter(is_within_limits);
        parsed.ok_or_else(|| Error::unsupported("the index must be parsed whole"))
    });
    parsed.ok()
}

/// The pieces leave out the commas between them.
fn cut(text: &[u8]) -> Vec<Range<usize>> {
    // The quotes on both sides rule out a stray comma, which no piece would show.
    let is_cut = |at: &usize| {
        text[at - 1..].starts_with(b"\",\n") && text[at + 1..].trim_ascii_start().starts_with(b"\"")
    };
    let mut pieces = Vec::new();
    let mut start = 0;
    while let Some(comma) = (start + PIECE_BYTES..text.len()).take(LINE_BYTES).find(is_cut) {
        pieces.push(start..comma);
        start = comma + 1;
    }
    pieces.push(start..text.len());
    pieces
}

fn parse_piece(text: &[u8], piece: Range<usize>, hasher: &DefaultHashBuilder) -> Option<Parsed> {
    let is_last = piece.end == text.len();
    let head = if piece.start == 0 { "" } else { r#"{"weight_map":{"# };
    let tail = if is_last { "" } else { "}}" };
    let json = [head.as_bytes(), &text[piece.clone()], tail.as_bytes()].concat();
    let mut parsed = reader::parse(&json, false, hasher).ok()?;
    let shift = (piece.start - head.len()) as u32;
    for (row, _) in &mut parsed.rows {
        row.name_start += shift;
        row.name_end += shift;
    }
    let is_cut_in_the_map = is_last || parsed.ends_with_the_map;
    (is_cut_in_the_map && parsed.escaped.is_empty()).then_some(parsed)
}
