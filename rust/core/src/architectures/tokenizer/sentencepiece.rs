//! Reads SentencePiece's tokenizer.model, a `ModelProto` of its `sentencepiece_model.proto`.

use std::collections::BTreeMap;

use super::vocabulary::{TokenType, Vocabulary};
use super::{Kind, Tokenizer};
use crate::architectures::fields::{Fields, text, unknown};
use crate::catalog::Value;
use crate::error::{Error, Result};

const BPE: u64 = 2;

#[derive(Clone, Copy)]
enum Field<'a> {
    Number(u64),
    /// Text, a message or a float.
    Bytes(&'a [u8]),
}

/// The last value of each field of the messages that are not repeated.
#[derive(Default)]
struct Message<'a>(BTreeMap<u64, Field<'a>>);

impl<'a> Message<'a> {
    fn merge(&mut self, mut bytes: &'a [u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (number, field) = next_field(&mut bytes)?;
            // Every field that is read here has a lower number.
            if number < 64 {
                self.0.insert(number, field);
            }
        }
        Ok(())
    }

    fn number(&self, field: u64, default: u64) -> u64 {
        if let Some(Field::Number(number)) = self.0.get(&field) { *number } else { default }
    }

    fn bytes(&self, field: u64) -> &'a [u8] {
        if let Some(Field::Bytes(bytes)) = self.0.get(&field) { bytes } else { &[] }
    }
}

/// `settings` are those of tokenizer_config.json.
pub(super) fn read(mut bytes: &[u8], mut vocabulary: Vocabulary, settings: Fields) -> Result<Tokenizer> {
    let (mut trainer, mut normalizer) = (Message::default(), Message::default());
    let mut ids = 0..;
    while !bytes.is_empty() {
        match next_field(&mut bytes)? {
            (1, Field::Bytes(piece)) => add_piece(piece, ids.next().unwrap_or_default(), &mut vocabulary)?,
            (2, Field::Bytes(message)) => trainer.merge(message)?,
            (3, Field::Bytes(message)) => normalizer.merge(message)?,
            _ => {}
        }
    }

    if trainer.number(3, 1) != BPE {
        return Err(Error::unsupported(
            "its model_type is Unigram or another that is not BPE, the only one that is known",
        ));
    }
    if !normalizer.bytes(2).is_empty() {
        return Err(unknown("normalizer", &text(String::from_utf8_lossy(normalizer.bytes(1)))));
    }
    let switches = [
        ("treat_whitespace_as_suffix", trainer.number(24, 0), false),
        ("byte_fallback", trainer.number(35, 0), true),
        ("remove_extra_whitespaces", normalizer.number(4, 1), false),
        ("escape_whitespaces", normalizer.number(5, 1), true),
    ];
    if let Some((name, _, needed)) = switches.into_iter().find(|(_, value, needed)| (*value != 0) != *needed)
    {
        return Err(unknown(name, &Value::Bool(!needed)));
    }

    let mut roles = BTreeMap::from([
        ("unk", trainer.number(40, 0)),
        ("bos", trainer.number(41, 1)),
        ("eos", trainer.number(42, 2)),
    ]);
    roles.retain(|_, id| vocabulary.get_mut(*id).is_some());
    let added = |role: &str, is_added: bool| {
        let named = super::special::named_token(settings, role).and_then(|token| vocabulary.id_of(token));
        named.or(roles.get(role).copied()).filter(|_| is_added)
    };
    let first_token = added("bos", settings.flag("add_bos_token")?.unwrap_or(true));
    let last_token = added("eos", settings.is_set("add_eos_token")?);
    let kind = Kind::SentencePiece { adds_space: normalizer.number(3, 1) != 0 };
    Ok(Tokenizer { vocabulary, kind, first_token, last_token, roles })
}

fn add_piece(bytes: &[u8], id: u64, vocabulary: &mut Vocabulary) -> Result<()> {
    use TokenType::{Byte, Control, Normal, Unknown, Unused, UserDefined};

    let mut piece = Message::default();
    piece.merge(bytes)?;
    let text = str::from_utf8(piece.bytes(1)).map_err(|_| damaged())?;
    let mut kinds = [Normal, Unknown, Control, UserDefined, Unused, Byte].into_iter();
    let kind = kinds.find(|kind| *kind as u64 == piece.number(3, Normal as u64)).ok_or_else(damaged)?;
    vocabulary.add(id, text, kind)?.score = piece.bytes(2).try_into().map_or(0.0, f32::from_le_bytes);
    Ok(())
}

fn next_field<'a>(bytes: &mut &'a [u8]) -> Result<(u64, Field<'a>)> {
    let tag = next_varint(bytes)?;
    let length = match tag & 7 {
        0 => return Ok((tag >> 3, Field::Number(next_varint(bytes)?))),
        1 => 8,
        2 => next_varint(bytes)?,
        5 => 4,
        _ => return Err(damaged()),
    };
    Ok((tag >> 3, Field::Bytes(bytes.split_off(..length as usize).ok_or_else(damaged)?)))
}

fn next_varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or_else(damaged)?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(damaged())
}

fn damaged() -> Error {
    Error::malformed("it is damaged, or is not a SentencePiece model")
}
