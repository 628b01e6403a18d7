//! The token of each row of the embedding table.

use hashbrown::HashMap;

use crate::catalog::{Array, Value};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::limits;
use crate::support::text::excerpt;

/// The numbers are the same in GGUF and in SentencePiece.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TokenType {
    Normal = 1,
    Unknown = 2,
    /// It is found in text only if the caller asks for special tokens, and is not printed.
    Control = 3,
    /// It is found in text before anything is merged.
    UserDefined = 4,
    Unused = 5,
    Byte = 6,
}

/// The score of a token that no merge makes.
const LOWEST_SCORE: f32 = -1e9;

/// The score that llama.cpp's converter gives a row without a token.
const PADDING_SCORE: f32 = -10_000.0;

#[derive(Clone)]
pub(super) struct Token {
    pub text: String,
    pub kind: TokenType,
    /// Of two merges, llama.cpp's SentencePiece first makes the token with the higher score.
    pub score: f32,
}

pub(super) struct Vocabulary {
    tokens: Vec<Option<Token>>,
    ids: HashMap<String, u64>,
    /// The text of the token that pads a batch.
    padding: Option<String>,
}

impl Vocabulary {
    pub(super) fn new(size: u64, padding: Option<&str>) -> Result<Self> {
        if size > limits::TOKENS {
            return Err(Error::limit("the size of the vocabulary", size, limits::TOKENS));
        }
        Ok(Self {
            tokens: vec![None; size as usize],
            ids: HashMap::new(),
            padding: padding.map(str::to_owned),
        })
    }

    /// Many tokenizers have gained a padding token for which the model has no row, and which it therefore never sees.
    pub(super) fn is_padding_without_row(&self, id: u64, text: &str) -> bool {
        id >= self.tokens.len() as u64 && self.padding.as_deref() == Some(text)
    }

    /// The same token may be added again, and then takes the new `kind`.
    pub(super) fn add(&mut self, id: u64, text: &str, kind: TokenType) -> Result<&mut Token> {
        let refuse =
            |reason: String| Err(Error::unsupported(format!("the token '{}' {reason}", excerpt(text))));
        let size = self.tokens.len();
        let Some(slot) = self.tokens.get_mut(id as usize) else {
            return refuse(format!("has the id {id}, but the model's vocab_size is {size}"));
        };
        if let Some(other) = slot.as_ref().filter(|other| other.text != text) {
            return refuse(format!("shares its id {id} with '{}'", excerpt(&other.text)));
        }
        if let Some(other) = self.ids.insert(text.to_owned(), id).filter(|other| *other != id) {
            return refuse(format!("has the two ids {other} and {id}"));
        }
        let token = slot.get_or_insert_with(|| Token { text: text.to_owned(), kind, score: LOWEST_SCORE });
        token.kind = kind;
        Ok(token)
    }

    pub(super) fn id_of(&self, text: &str) -> Option<u64> {
        self.ids.get(text).copied()
    }

    pub(super) fn get_mut(&mut self, id: u64) -> Option<&mut Token> {
        self.tokens.get_mut(id as usize)?.as_mut()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Token> {
        self.tokens.iter().flatten()
    }

    /// llama.cpp's SentencePiece spells a character that it lacks in bytes, and throws if there is no token for one.
    pub(super) fn mark_bytes(&mut self) -> Result<()> {
        for byte in 0..=u8::MAX {
            let text = format!("<0x{byte:02X}>");
            let lacking = || {
                Error::unsupported(format!("its tokenizer lacks {text}, and llama.cpp needs byte_fallback"))
            };
            self.add(self.id_of(&text).ok_or_else(lacking)?, &text, TokenType::Byte)?;
        }
        Ok(())
    }

    pub(super) fn scores(&self) -> Value {
        let scores =
            self.tokens.iter().map(|token| token.as_ref().map_or(PADDING_SCORE, |token| token.score));
        Value::Array(Array::of_numbers(DType::F32, scores.flat_map(f32::to_le_bytes).collect()))
    }

    pub(super) fn types(&self) -> Value {
        let types = self
            .tokens
            .iter()
            .map(|token| token.as_ref().map_or(TokenType::Unused, |token| token.kind) as i32);
        Value::Array(Array::of_numbers(DType::I32, types.flat_map(i32::to_le_bytes).collect()))
    }

    /// A row without a token gets a name, since llama.cpp needs every text to differ.
    pub(super) fn into_texts(mut self) -> Result<Value> {
        for id in 0..self.tokens.len() {
            if self.tokens[id].is_none() {
                self.add(id as u64, &format!("[PAD{id}]"), TokenType::Unused)?;
            }
        }
        let texts: Vec<_> =
            self.tokens.into_iter().flatten().map(|token| Value::String(token.text)).collect();
        Ok(Value::Array(texts.into()))
    }
}
