//! Matches the normaliser and the pre-tokenizer of a tokenizer.json with the ways in which llama.cpp cuts text.

use crate::architectures::fields::{Fields, text, unknown};
use crate::catalog::Value;
use crate::error::Result;

/// SentencePiece's stand-in for a space.
pub(super) const SPACE: char = '▁';

pub(super) enum Pipeline {
    ByteLevel { splitting: &'static str },
    SentencePiece { adds_space: bool, splits_words: bool },
}

/// One value of `tokenizer.ggml.pre`.
struct Splitting {
    name: &'static str,
    /// Each cuts the pieces that the one before has left.
    patterns: &'static [&'static str],
    /// Whether a piece that is a token is taken whole.
    ignores_merges: bool,
    /// llama.cpp does not compose characters, and runs these models nevertheless.
    allows_nfc: bool,
}

/// What `ByteLevel` cuts by, unless it is told not to.
const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
/// What `Digits` cuts by, if it takes them one by one.
const DIGIT: &str = r"\p{N}";
const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

static SPLITTINGS: [Splitting; 6] = [
    Splitting { name: "gpt-2", patterns: &[GPT2], ignores_merges: false, allows_nfc: false },
    Splitting { name: "smollm", patterns: &[DIGIT, GPT2], ignores_merges: false, allows_nfc: false },
    Splitting { name: "llama-bpe", patterns: &[LLAMA3], ignores_merges: true, allows_nfc: false },
    Splitting { name: "dbrx", patterns: &[LLAMA3], ignores_merges: false, allows_nfc: false },
    Splitting { name: "qwen2", patterns: &[QWEN2], ignores_merges: false, allows_nfc: true },
    Splitting { name: "tekken", patterns: &[TEKKEN], ignores_merges: true, allows_nfc: false },
];

/// The steps of one stage. A `Sequence` has them under `list_key`.
pub(super) fn steps(stage: Option<&Value>, list_key: &str) -> Result<Vec<Value>> {
    let Some(stage) = stage else { return Ok(Vec::new()) };
    if Fields::of(stage).text("type")? != Some("Sequence") {
        return Ok(vec![stage.clone()]);
    }
    let mut all = Vec::new();
    for step in Fields::of(stage).list(list_key)? {
        all.extend(steps(Some(&step), list_key)?);
    }
    Ok(all)
}

pub(super) fn recognise(file: Fields, ignores_merges: bool) -> Result<Pipeline> {
    let normalizers = steps(file.get("normalizer"), "normalizers")?;
    let splitters = steps(file.get("pre_tokenizer"), "pretokenizers")?;
    let unknown_splitters = || unknown("pre_tokenizer", file.get("pre_tokenizer").unwrap_or(&Value::Null));
    let unknown_merging = || unknown("ignore_merges", &Value::Bool(ignores_merges));

    if let Some((last, earlier)) = splitters.split_last().filter(|(last, _)| is(last, "ByteLevel")) {
        let patterns = patterns(earlier, Fields::of(last))?.ok_or_else(unknown_splitters)?;
        let mut rows = SPLITTINGS.iter().filter(|row| row.patterns == patterns).peekable();
        rows.peek().ok_or_else(unknown_splitters)?;
        let row = rows.find(|row| row.ignores_merges == ignores_merges).ok_or_else(unknown_merging)?;
        return match normalizers.iter().find(|step| !(row.allows_nfc && is(step, "NFC"))) {
            Some(step) => Err(unknown("normalizer", step)),
            None => Ok(Pipeline::ByteLevel { splitting: row.name }),
        };
    }

    let (mut adds_space, mut replaces_spaces) = (false, false);
    for step in &normalizers {
        let fields = Fields::of(step);
        if is(step, "Prepend") && is_space(fields.get("prepend")) && !adds_space && splitters.is_empty() {
            adds_space = true;
        } else if is(step, "Replace")
            && is_space(fields.get("content"))
            && fields.object("pattern")?.text("String")? == Some(" ")
        {
            replaces_spaces = true;
        } else {
            return Err(unknown("normalizer", step));
        }
    }
    let pipeline = match &splitters[..] {
        [] if replaces_spaces => Pipeline::SentencePiece { adds_space, splits_words: false },
        [step] if is(step, "Metaspace") && is_space(Fields::of(step).get("replacement")) => {
            let step = Fields::of(step);
            let adds_space = step.text("prepend_scheme")? != Some("never")
                && step.flag("add_prefix_space")? != Some(false);
            Pipeline::SentencePiece { adds_space, splits_words: step.flag("split")? != Some(false) }
        }
        _ => return Err(unknown_splitters()),
    };
    if ignores_merges { Err(unknown_merging()) } else { Ok(pipeline) }
}

fn is(step: &Value, kind: &str) -> bool {
    Fields::of(step).get("type") == Some(&text(kind))
}

fn is_space(value: Option<&Value>) -> bool {
    value == Some(&text(SPACE))
}

/// The patterns that the `earlier` steps and then `byte_level` cut by. `None` if one of them does something else.
fn patterns<'a>(earlier: &'a [Value], byte_level: Fields) -> Result<Option<Vec<&'a str>>> {
    let mut patterns = Vec::new();
    for step in earlier {
        let fields = Fields::of(step);
        // Keeping only the matches is the same as cutting at them, since each known pattern but DIGIT matches all text.
        let cuts = |pattern| match (fields.text("behavior"), fields.is_set("invert")) {
            (Ok(Some("Isolated")), Ok(_)) => true,
            (Ok(Some("Removed")), Ok(true)) => pattern != DIGIT,
            _ => false,
        };
        match fields.object("pattern")?.text("Regex")? {
            Some(pattern) if is(step, "Split") && cuts(pattern) => patterns.push(pattern),
            None if is(step, "Digits") && fields.is_set("individual_digits")? => patterns.push(DIGIT),
            _ => return Ok(None),
        }
    }
    if byte_level.flag("use_regex")? != Some(false) {
        patterns.push(GPT2);
    }
    Ok((!byte_level.is_set("add_prefix_space")?).then_some(patterns))
}
