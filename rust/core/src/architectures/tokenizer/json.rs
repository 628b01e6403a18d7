//! Reads tokenizer.json, as the tokenizers library writes it.

use std::collections::BTreeMap;

use super::pipeline::{self, Pipeline, SPACE};
use super::vocabulary::{TokenType, Vocabulary};
use super::{Kind, Tokenizer, special};
use crate::architectures::fields::{Fields, as_index, integer, required, text, unknown};
use crate::catalog::Value;
use crate::error::{Error, Result};
use crate::support::text::excerpt;

pub(super) fn read(file: Fields, mut vocabulary: Vocabulary) -> Result<Tokenizer> {
    let model = file.object("model")?;
    // Early files give no type.
    let kind = model.text("type")?.unwrap_or(if model.get("merges").is_some() { "BPE" } else { "no type" });
    if kind != "BPE" {
        let message =
            format!("its model is {}, and only a BPE tokenizer can be written as GGUF", excerpt(kind));
        return Err(Error::unsupported(message));
    }
    model.expect("dropout", &integer(0))?;
    model.expect("continuing_subword_prefix", &text(""))?;
    model.expect("end_of_word_suffix", &text(""))?;
    let pipeline = pipeline::recognise(file, model.is_set("ignore_merges")?)?;

    for (token, id) in model.object("vocab")?.0 {
        let no_id = || Error::malformed(format!("the token '{}' has no id", excerpt(token)));
        vocabulary.add(as_index(id).ok_or_else(no_id)?, token, TokenType::Normal)?;
    }
    let merges = read_merges(model, &mut vocabulary)?;
    for token in file.list("added_tokens")? {
        let token = Fields::of(&token);
        special::add_token(&mut vocabulary, required("id", token.index("id")?)?, token)?;
    }

    let kind = match pipeline {
        Pipeline::ByteLevel { splitting } => Kind::ByteLevel { splitting, merges },
        Pipeline::SentencePiece { adds_space, splits_words } => {
            if !model.is_set("byte_fallback")? {
                return Err(unknown("byte_fallback", &Value::Bool(false)));
            }
            // llama.cpp never splits, which is the same only if no token reaches into a second word.
            let spans_words = |text: &str| text.chars().skip(1).any(|next| next == SPACE);
            if splits_words
                && vocabulary.iter().any(|token| token.kind == TokenType::Normal && spans_words(&token.text))
            {
                return Err(unknown("Metaspace.split", &Value::Bool(true)));
            }
            Kind::SentencePiece { adds_space }
        }
    };
    let unknown_token = model.text("unk_token")?.and_then(|token| vocabulary.id_of(token));
    let roles = BTreeMap::from_iter(unknown_token.map(|id| ("unk", id)));
    let mut tokenizer = Tokenizer { vocabulary, kind, first_token: None, last_token: None, roles };
    for processor in pipeline::steps(file.get("post_processor"), "processors")? {
        read_post_processor(Fields::of(&processor), &mut tokenizer)?;
    }
    Ok(tokenizer)
}

/// Gives each as its two tokens with a space between them, and scores each token by the first merge that makes it.
fn read_merges(model: Fields, vocabulary: &mut Vocabulary) -> Result<Vec<Value>> {
    let mut merges = Vec::new();
    for (rank, merge) in model.list("merges")?.enumerate() {
        let pair = match &merge {
            Value::String(both) => {
                both.split_once(' ').map(|(left, right)| (left.to_owned(), right.to_owned()))
            }
            Value::Array(pair) => match (pair.get(0), pair.get(1), pair.len()) {
                (Some(Value::String(left)), Some(Value::String(right)), 2) => Some((left, right)),
                _ => None,
            },
            _ => None,
        };
        let malformed = || Error::malformed(format!("merge {rank} does not join two tokens to a third"));
        let (left, right) =
            pair.filter(|(left, right)| !left.contains(' ') && !right.contains(' ')).ok_or_else(malformed)?;
        let id = vocabulary.id_of(&[&*left, &right].concat());
        let token = id.and_then(|id| vocabulary.get_mut(id)).ok_or_else(malformed)?;
        token.score = token.score.max(-(rank as f32));
        merges.push(text(format!("{left} {right}")));
    }
    Ok(merges)
}

/// llama.cpp can put one token before a text, and one after it.
fn read_post_processor(processor: Fields, tokenizer: &mut Tokenizer) -> Result<()> {
    match processor.text("type")?.unwrap_or_default() {
        // It changes only the offsets.
        "ByteLevel" => return Ok(()),
        "TemplateProcessing" => {}
        other => return Err(unknown("post_processor", &text(other))),
    }
    let mut is_after_text = false;
    for piece in processor.list("single")? {
        let refusal = || unknown("post_processor.single", &piece);
        let Some(name) = Fields::of(&piece).object("SpecialToken")?.text("id")? else {
            if std::mem::replace(&mut is_after_text, true) {
                return Err(refusal());
            }
            continue;
        };
        for id in processor.object("special_tokens")?.object(name)?.list("ids")? {
            let id =
                as_index(&id).filter(|id| tokenizer.vocabulary.get_mut(*id).is_some()).ok_or_else(refusal)?;
            let place = if is_after_text { &mut tokenizer.last_token } else { &mut tokenizer.first_token };
            if place.replace(id).is_some() {
                return Err(refusal());
            }
        }
    }
    Ok(())
}
