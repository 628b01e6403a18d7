//! Says what a file is when it is not weights, and what to do about it.

use std::path::Path;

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

/// What to say of a folder or a file that `torch.distributed.checkpoint` wrote.
pub(crate) const DISTRIBUTED: &str = "this belongs to a PyTorch distributed checkpoint, whose .distcp files hold \
    nameless pieces of tensors; join them with `python -m torch.distributed.checkpoint.format_utils dcp_to_torch \
    FOLDER model.pt`";

/// Whether `path` is named as the data files of a distributed checkpoint are.
pub(crate) fn is_distributed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "distcp")
}

/// The error for a file that does not open, if its name shows that it is only a piece of something.
pub(crate) fn explain_name(path: &Path) -> Option<Error> {
    // Models that were too large to upload were cut into `x.gguf.part1of2`, `x.gguf-split-a` or `x.gguf.001`.
    let extension = path.extension()?.to_str()?;
    let is_number = |text: &str| text.parse::<u16>().is_ok();
    let numbers = extension.strip_prefix("part").and_then(|rest| rest.split_once("of"));
    let is_piece = numbers.is_some_and(|(number, count)| is_number(number) && is_number(count))
        || extension.contains("-split-")
        || extension.starts_with("00") && extension.len() == 3 && is_number(extension);
    is_piece.then(|| {
        Error::unsupported(
            "its name shows that it is one piece of a larger file; join the pieces in order with cat",
        )
    })
}

/// The error for a file that starts with `head`, if it is something well known.
pub(crate) fn explain(head: &[u8]) -> Option<Error> {
    if is_plain_pickle(head) {
        return Some(explain_pickle(head));
    }
    let is_at = |offset: usize, mark| head.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    let message = if head.is_empty() {
        "the file is empty; download or copy it again".to_owned()
    } else if head.iter().take(64).all(|byte| *byte == 0) && head.len() >= 8 {
        "the file is zero-filled at its start, so it is in no known format; a transfer that reserves space and never \
         finishes leaves such a file"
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

/// Whether `head` starts a pickle other than the magic number with which `torch.save` starts.
fn is_plain_pickle(head: &[u8]) -> bool {
    match head {
        // From protocol 4 on, a frame's length comes first. The opcodes are those that start a container or an object.
        [0x80, 4 | 5, 0x95, _, _, _, _, _, _, _, _, opcode, ..] | [0x80, 2..=5, opcode, ..] => {
            b"}]()cX\x8c\x8f".contains(opcode)
        }
        // Protocols 0 and 1 have no mark, but put their first value in the memo: a dict, a list or a class.
        [b'(', b'd' | b'l', b'p', b'0' | b'1', b'\n', ..] | [b'}' | b']', b'q', 0 | 1, ..] => true,
        [b'c', rest @ ..] => {
            let after_class = rest.splitn(3, |&byte| byte == b'\n').nth(2);
            matches!(after_class, Some([b'p', b'0' | b'1', b'\n', ..] | [b'q', 0 | 1, ..]))
        }
        _ => false,
    }
}

fn explain_pickle(head: &[u8]) -> Error {
    // The `.metadata` file of a distributed checkpoint is an object of this module.
    let start = String::from_utf8_lossy(&head[..head.len().min(64)]);
    Error::unsupported(if start.contains("torch.distributed.checkpoint") {
        DISTRIBUTED
    } else {
        "this is a Python pickle that torch.save did not write, as from pickle.dump or joblib; if you trust it, \
         load it in Python and write it with torch.save"
    })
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
            format!("this is XML or HTML, such as a server's error reply, and not weights; it starts {start}")
        } else if text.starts_with("../") && !text.trim_end().contains('\n') {
            format!(
                "this is the text of a symbolic link, {start}; copy the checkpoint again, following links"
            )
        } else if head.len() < 8 {
            format!("the file is truncated, or is not weights: it holds only {start}")
        } else if str::from_utf8(head).is_err_and(|error| error.error_len().is_some()) {
            return None;
        } else {
            format!(
                "this is text, such as a server's reply, and neither weights nor a JSON index; it starts {start}"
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
