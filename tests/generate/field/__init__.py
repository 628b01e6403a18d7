"""Write small checkpoints in the states that people meet in practice.

Usage: python -m generate.field OUT_DIR --seed N    (standard library only)

Each OUT_DIR/<case>/ holds the files and a case.json:

    open      the path to open, relative to the case folder
    about     one line on what the case is
    expect    "ok" or "error"; "error" means that listing every tensor with its shape fails
    tensors   for "ok": the complete listing, name -> dtype, shape, SHA-256 of the bytes.
              Shapes are outermost first, for GGUF too (the reverse of its stored order).
    mentions  for "error": words that the message must contain, in any letter case

No symbolic link is left in a case, since Git cannot check one out everywhere. A case that needs
some has a links.json, {"path of the link": "its target"}, and tests make them in a copy.

The expected results follow from these rules.

Opening a folder
  1. Only its own entries count: no subfolders, and no names that start with a dot.
  2. A candidate is an index with its shards, a numbered set (-00001-of-0000N) that no index
     names, or a single weights file that no index names.
  3. A safetensors candidate with a standard stem (model, diffusion_pytorch_model) and no variant
     (.fp16) beats the rest. Failing that, a sole candidate opens.
  4. A tie is an error that names the choices; model.safetensors beside a working index that
     does not name it is a tie. With no candidate, the error names the subfolders that hold one.
  5. An index none of whose shards exists gives way to a complete candidate of the same stem.
     Any other damage to the chosen candidate is an error, never a reason to open another.

Opening a file
  6. Content decides the format. A safetensors file opens alone; any part of a split GGUF opens
     the whole set. Siblings are found beside the path as given, not beside a link's target.

Index and shards
  7. Only weight_map matters. A byte order mark is skipped; total_size is never checked.
  8. A shard path that is absolute or has a ".." component is refused. The check is on the text,
     so symbolic links are followed.
  9. The index decides which shard supplies a name. It is an error if that shard lacks the name.
 10. Tensors that a named shard holds and the index omits are listed too.
 11. A name that is defined twice, with nothing to settle it, is an error.

Files
 12. Alignment, header padding and the values in __metadata__ never stop a file from opening.
 13. A damaged file is reported by name and cause before any of its data is handed out.
"""
