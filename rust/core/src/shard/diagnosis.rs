//! Says what a file is when it is not weights, and what to do about it.

use crate::error::Error;

/// How much of a file's start decides what it is.
pub(crate) const HEAD_BYTES: u64 = 4096;

/// Marks of files that hold weights only after another step: where, the bytes, and what to call it.
const CONTAINERS: [(usize, &[u8], &str); 7] = [
    (0, b"\x1f\x8b\x08", "gzip"),
    (0, b"\x28\xb5\x2f\xfd", "zstd"),
    (0, b"\xfd7zXZ\0", "xz"),
    (0, b"BZh9", "bzip2"),
    (0, b"7z\xbc\xaf\x27\x1c", "7z"),
    (0, b"Rar!\x1a\x07", "RAR"),
    (257, b"ustar", "tar"),
];

/// The error for a file that starts with `head`, if it is something well known.
pub(crate) fn explain(head: &[u8]) -> Option<Error> {
    let is_at = |offset: usize, mark| head.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    let message = if head.is_empty() {
        "the file is empty; download or copy it again".to_owned()
    } else if head.iter().take(64).all(|byte| *byte == 0) && head.len() >= 8 {
        "the file is zero-filled at its start, as when a download reserves space and never finishes; download it again"
            .to_owned()
    } else if let Some((_, _, kind)) = CONTAINERS.iter().find(|(offset, mark, _)| is_at(*offset, mark)) {
        format!("this is a {kind} archive; unpack it first")
    } else if [b"lmgg", b"fmgg", b"tjgg", b"algg"].iter().any(|mark| head.starts_with(*mark)) {
        "this is a GGML file from before GGUF; convert it to GGUF with llama.cpp".to_owned()
    } else {
        explain_text(head)?
    };
    Some(Error::malformed(message))
}

fn explain_text(head: &[u8]) -> Option<String> {
    if head.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace()) {
        return None;
    }
    let text = String::from_utf8_lossy(head).to_ascii_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let start = quote(head);
    Some(
        if text.starts_with("version https://") && text.contains("oid ")
            || text.contains("git-lfs") && head.len() < 1024
        {
            "this is a Git LFS pointer and not the file itself; run `git lfs install` and `git lfs pull` in its repository"
            .to_owned()
        } else if text.contains("annex/objects/") {
            "this is a git-annex pointer and not the file itself; run `git annex get` on it".to_owned()
        } else if text.starts_with('<')
            && ["html", "<head", "<body", "<title", "<script"].iter().any(|tag| text.contains(tag))
        {
            "this is an HTML page and not weights; download the file itself from its direct link, signed in if the model \
         is gated"
            .to_owned()
        } else if text.starts_with('<') {
            format!(
                "this is XML or HTML, such as a server's error reply, and not weights; download it again (it starts {start})"
            )
        } else if text.starts_with("../") && !text.trim_end().contains('\n') {
            format!(
                "this is the text of a symbolic link, {start}; copy the checkpoint again, following links"
            )
        } else if head.len() < 8 {
            format!(
                "the file is truncated, or is not weights: it holds only {start}; download or copy it again"
            )
        } else if str::from_utf8(head).is_err_and(|error| error.error_len().is_some()) {
            return None;
        } else {
            format!(
                "this is text, and neither weights nor a JSON index; if it is a server's reply, download the file again (it starts {start})"
            )
        },
    )
}

/// The first characters of a file, quoted and on one line.
pub(crate) fn quote(head: &[u8]) -> String {
    let text = String::from_utf8_lossy(head);
    format!(
        "{:?}",
        text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(120).collect::<String>()
    )
}
