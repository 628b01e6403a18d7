//! Turns the files of a BPE tokenizer into the GGUF metadata from which llama.cpp gives the same tokens. It tokenises nothing.
//!
//! The vocabulary comes from tokenizer.json, as it does in transformers, or else from SentencePiece's tokenizer.model.

mod chat_template;
mod json;
mod pipeline;
mod sentencepiece;
mod special;
mod vocabulary;

use std::collections::BTreeMap;
use std::path::Path;

use self::vocabulary::Vocabulary;
use super::fields::{Fields, text, unknown};
use crate::catalog::{Metadata, Value, parse_object};
use crate::error::{Error, Result};
use crate::limits;
use crate::shard::Origin;
use crate::support::json::without_byte_order_mark;

/// The files of a model, by their paths from its folder.
pub(crate) struct Files(pub BTreeMap<String, Origin>);

impl Files {
    /// Hands the file `name`, if there is one, to `parse`. Errors name the file.
    fn read<T>(&self, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<Option<T>> {
        let Some(file) = self.0.get(name) else { return Ok(None) };
        let read = || {
            let source = file.source()?;
            if source.size() > limits::TOKENIZER_BYTES {
                return Err(Error::limit(
                    "the size of a tokenizer's file",
                    source.size(),
                    limits::TOKENIZER_BYTES,
                ));
            }
            parse(source.read_vec("the file", 0, source.size())?)
        };
        read().map(Some).map_err(|error| error.in_file(&file.path))
    }

    fn json(&self, name: &str) -> Result<Option<Metadata>> {
        self.read(name, |bytes| parse_object("the file", &without_byte_order_mark(bytes)))
    }

    /// Says that an error concerns the file `name`.
    fn blame(&self, name: &str) -> impl Fn(Error) -> Error {
        let path = self.0.get(name).map_or(Path::new(name), |file| &file.path).to_owned();
        move |error| error.in_file(&path)
    }
}

/// What the main file of a tokenizer says.
struct Tokenizer {
    vocabulary: Vocabulary,
    kind: Kind,
    /// The tokens that go before and after every text.
    first_token: Option<u64>,
    last_token: Option<u64>,
    /// The tokens that it gives the roles `bos`, `eos` and `unk`, unless the settings name others.
    roles: BTreeMap<&'static str, u64>,
}

enum Kind {
    /// `splitting` is llama.cpp's name for the way that text is cut before it is merged.
    ByteLevel {
        splitting: &'static str,
        merges: Vec<Value>,
    },
    SentencePiece {
        adds_space: bool,
    },
}

/// `config` is the model's, and its embedding table has `size` rows.
pub(crate) fn gguf_metadata(files: &Files, config: &Metadata, size: u64) -> Result<Metadata> {
    let settings = special::settings(files)?;
    let settings = Fields(&settings);
    let vocabulary = Vocabulary::new(size, special::named_token(settings, "pad"))?;
    let in_settings = files.blame("tokenizer_config.json");
    if let Some(code) = settings.get("auto_map") {
        return Err(in_settings(unknown("auto_map", code)));
    }
    settings.expect("split_special_tokens", &Value::Bool(false)).map_err(&in_settings)?;

    let mut tokenizer = match files.json("tokenizer.json")? {
        Some(file) => json::read(Fields(&file), vocabulary).map_err(files.blame("tokenizer.json"))?,
        None => {
            let read =
                files.read("tokenizer.model", |bytes| sentencepiece::read(&bytes, vocabulary, settings))?;
            read.ok_or_else(|| {
                Error::unsupported(
                    "llama.cpp needs its tokenizer, and there is no tokenizer.json or tokenizer.model beside it",
                )
            })?
        }
    };
    special::add_tokens(&mut tokenizer, settings, files)?;
    let mut metadata = special::metadata(&mut tokenizer, settings, Fields(config), files)?;
    chat_template::add(files, settings, &mut metadata)?;

    let mut set = |key: &str, value| metadata.insert(format!("tokenizer.ggml.{key}"), value);
    match tokenizer.kind {
        Kind::ByteLevel { splitting, merges } => {
            settings.expect("add_prefix_space", &Value::Bool(false)).map_err(in_settings)?;
            set("model", text("gpt2"));
            set("pre", text(splitting));
            set("merges", Value::Array(merges.into()));
        }
        Kind::SentencePiece { adds_space } => {
            tokenizer.vocabulary.mark_bytes()?;
            // transformers' own class for these tokenizers puts its setting above the file's.
            let is_llamas = settings.text("tokenizer_class")?.is_some_and(|class| class.contains("Llama"));
            let setting = settings.flag("add_prefix_space").map_err(in_settings)?.filter(|_| is_llamas);
            set("model", text("llama"));
            set("pre", text("default"));
            set("scores", tokenizer.vocabulary.scores());
            set("add_space_prefix", Value::Bool(setting.unwrap_or(adds_space)));
        }
    }
    set("token_type", tokenizer.vocabulary.types());
    set("tokens", tokenizer.vocabulary.into_texts()?);
    Ok(metadata)
}
