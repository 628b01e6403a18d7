//! Added tokens, and the tokens that have a role: those that begin and end a text, pad it, or stand for the unknown.

use super::vocabulary::{TokenType, Vocabulary};
use super::{Files, Kind, Tokenizer};
use crate::architectures::fields::{Fields, as_index, integer, required, unknown};
use crate::catalog::{Metadata, Value};
use crate::error::{Error, Result};
use crate::support::text::excerpt;

/// Each role's name in transformers and in GGUF.
const ROLES: [(&str, &str); 4] = [("bos", "bos"), ("eos", "eos"), ("unk", "unknown"), ("pad", "padding")];

/// llama.cpp stops at these by their texts.
const KNOWN_STOPS: [&str; 6] =
    ["<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>"];

/// tokenizer_config.json, together with the older file that transformers still reads where that lists no added tokens.
pub(super) fn settings(files: &Files) -> Result<Metadata> {
    let mut settings = files.json("tokenizer_config.json")?.unwrap_or_default();
    if !settings.contains_key("added_tokens_decoder") {
        settings.extend(files.json("special_tokens_map.json")?.unwrap_or_default());
    }
    Ok(settings)
}

/// `token` is an `AddedToken` of the tokenizers library.
pub(super) fn add_token(vocabulary: &mut Vocabulary, id: u64, token: Fields) -> Result<()> {
    let text = required("content", token.text("content")?)?;
    for option in ["lstrip", "rstrip", "single_word"] {
        let of_token =
            |error: Error| error.with_note(&format!("it is that of the token '{}'", excerpt(text)));
        token.expect(option, &Value::Bool(false)).map_err(of_token)?;
    }
    add_text(vocabulary, id, text, token.is_set("special")?)
}

fn add_text(vocabulary: &mut Vocabulary, id: u64, text: &str, is_special: bool) -> Result<()> {
    if vocabulary.is_padding_without_row(id, text) {
        return Ok(());
    }
    // Many models leave their markers unmarked, and llama.cpp expects them to be control tokens.
    let is_marker = ['|', '｜']
        .iter()
        .any(|bar| text.starts_with(&format!("<{bar}")) && text.ends_with(&format!("{bar}>")));
    let kind = if is_special || is_marker { TokenType::Control } else { TokenType::UserDefined };
    vocabulary.add(id, text, kind).map(drop)
}

/// Adds the tokens that the files beside the main one list.
pub(super) fn add_tokens(tokenizer: &mut Tokenizer, settings: Fields, files: &Files) -> Result<()> {
    let vocabulary = &mut tokenizer.vocabulary;
    if settings.get("added_tokens_decoder").is_none() {
        for (text, id) in files.json("added_tokens.json")?.unwrap_or_default() {
            if vocabulary.id_of(&text).is_none() {
                let added = required(excerpt(&text), as_index(&id))
                    .and_then(|id| add_text(vocabulary, id, &text, false));
                added.map_err(files.blame("added_tokens.json"))?;
            }
        }
    }
    let mut add_listed = || {
        for (id, token) in settings.object("added_tokens_decoder")?.0 {
            let id =
                id.parse().map_err(|_| Error::malformed(format!("'{}' is not a token's id", excerpt(id))))?;
            add_token(vocabulary, id, Fields::of(token))?;
        }
        // transformers finds these in text even if they are plain tokens of the vocabulary.
        let mut named: Vec<_> =
            ROLES.iter().filter_map(|(role, _)| named_token(settings, role)).map(str::to_owned).collect();
        for key in ["additional_special_tokens", "extra_special_tokens"] {
            if let Some(Value::Array(tokens)) = settings.get(key) {
                named.extend(tokens.iter().filter_map(|token| text_of_token(&token).map(str::to_owned)));
            }
        }
        for text in named {
            if let Some(id) = vocabulary.id_of(&text) {
                vocabulary.add(id, &text, TokenType::Control)?;
            }
        }
        Ok(())
    };
    add_listed().map_err(files.blame("tokenizer_config.json"))
}

pub(super) fn named_token<'a>(settings: Fields<'a>, role: &str) -> Option<&'a str> {
    text_of_token(settings.get(&format!("{role}_token"))?)
}

fn text_of_token(token: &Value) -> Option<&str> {
    if let Value::String(text) = token { Some(text) } else { Fields::of(token).text("content").ok()? }
}

/// The ids of the roles, and whether llama.cpp adds the first two to a text. `config` is the model's.
pub(super) fn metadata(
    tokenizer: &mut Tokenizer,
    settings: Fields,
    config: Fields,
    files: &Files,
) -> Result<Metadata> {
    let Tokenizer { vocabulary, kind, first_token, last_token, roles } = tokenizer;
    let generation = files.json("generation_config.json")?.unwrap_or_default();
    let mut metadata = Metadata::new();
    let mut set = |key: String, value| metadata.insert(format!("tokenizer.ggml.{key}"), value);
    for (role, gguf_role) in ROLES {
        let named = named_token(settings, role).and_then(|text| vocabulary.id_of(text));
        let configured = ids_of(config, role).into_iter().find(|id| vocabulary.get_mut(*id).is_some());
        let added = match role {
            "bos" => *first_token,
            "eos" => *last_token,
            _ => None,
        };
        if let Some(id) = added.or(named).or(roles.get(role).copied()).or(configured) {
            roles.insert(role, id);
            set(format!("{gguf_role}_token_id"), integer(id));
        }
    }
    set("add_bos_token".into(), Value::Bool(first_token.is_some()));
    set("add_eos_token".into(), Value::Bool(last_token.is_some()));
    if let (Kind::SentencePiece { .. }, Some(id)) = (kind, roles.get("unk")) {
        let has_other_role = ["bos", "eos"].iter().any(|role| roles.get(role) == Some(id));
        if let Some(token) = vocabulary.get_mut(*id).filter(|_| !has_other_role) {
            token.kind = TokenType::Unknown;
        }
    }

    let mut stops =
        if generation.contains_key("eos_token_id") { ids_of(Fields(&generation), "eos") } else { Vec::new() };
    stops.extend(named_token(settings, "eos").and_then(|text| vocabulary.id_of(text)));
    stops.sort_unstable();
    stops.dedup();
    stops.retain(|id| {
        Some(id) != roles.get("eos")
            && vocabulary.get_mut(*id).is_some_and(|token| !KNOWN_STOPS.contains(&&*token.text))
    });
    // Besides the end of a text, llama.cpp stops at the end of a turn and at that of a message.
    if stops.len() > 2 {
        let ids = Value::Array(stops.into_iter().map(integer).collect::<Vec<_>>().into());
        return Err(files.blame("generation_config.json")(unknown("eos_token_id", &ids)));
    }
    for (role, id) in ["eot", "eom"].into_iter().zip(stops) {
        set(format!("{role}_token_id"), integer(id));
    }
    Ok(metadata)
}

/// A config gives one id or a list of them.
fn ids_of(config: Fields, role: &str) -> Vec<u64> {
    match config.get(&format!("{role}_token_id")) {
        Some(Value::Array(ids)) => ids.iter().filter_map(|id| as_index(&id)).collect(),
        id => id.and_then(as_index).into_iter().collect(),
    }
}
