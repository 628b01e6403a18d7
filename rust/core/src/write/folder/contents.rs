//! What a converted folder gets besides tensors: the name of its weights, and the model's other files.

use std::path::Path;

use crate::catalog::Metadata;
use crate::checkpoint::companions::{Companion, is_config, library_stem};
use crate::checkpoint::{Checkpoint, SETTINGS_FILES};
use crate::error::{Error, Result};
use crate::shard::Origin;
use crate::sink::replacement::Replacement;
use crate::support::text::listed;
use crate::write::config::{Changes, Edit, WEIGHTS_KEY};
use crate::write::copying::Progress;
use crate::write::gguf::Translation;
use crate::write::plan::Plan;
use crate::write::request::is_same_folder;

/// The default of transformers 4.
const SHARD_BYTES: u64 = 5_000_000_000;

/// Bytes of a companion that are in memory at a time.
const PIECE_BYTES: u64 = 256 << 10;

/// Holds the settings that decode a lone file. A folder has them in its config.
const EMBEDDED_SETTINGS: &str = "tensormap.quantization";

pub(super) struct Contents {
    /// How the name of the weights begins.
    pub stem: &'static str,
    /// Whether the target is the source's own folder. Its files then stay where they are, unless they must change.
    pub is_in_place: bool,
    /// Whether the source has a config.
    pub has_config: bool,
    /// The source's files that no longer apply.
    pub dropped: Vec<String>,
    /// Whether one of the source's files calls it quantised.
    pub declares_quantization: bool,
    files: Vec<(Companion, Option<Vec<u8>>)>,
    /// The config.json that a translation has made.
    new_config: Option<Vec<u8>>,
}

impl Contents {
    pub(super) fn of(plan: &Plan, folder: &Path) -> Result<Self> {
        let mut companions = plan.source.companions(folder)?;
        let new_config =
            if let Translation::ToFolder(config) = &plan.translation { Some(config.clone()) } else { None };
        if new_config.is_some() {
            companions.retain(|companion| !SETTINGS_FILES.contains(&&*companion.name));
        }
        let has = |name: &str| companions.iter().any(|companion| companion.name == name);
        let mut declares_quantization = false;
        for Companion { name, origin } in &companions {
            declares_quantization |= Changes::DEQUANTIZING.contradict(name, origin)?;
        }
        let mut contents = Self {
            stem: if new_config.is_some() { "model" } else { stem_of(plan.source, &has)? },
            is_in_place: plan.source.local_folder().is_some_and(|own| is_same_folder(own, folder)),
            has_config: new_config.is_some() || companions.iter().any(|companion| is_config(&companion.name)),
            declares_quantization,
            dropped: Vec::new(),
            files: Vec::new(),
            new_config,
        };
        if plan.codes.are_gone() && contents.declares_quantization {
            let mut stranded = plan.source.quantized_neighbours()?;
            stranded.retain(|name| contents.is_in_place || has(name));
            check_none_is_stranded(stranded)?;
        }

        let changes = Changes {
            dtype: plan.model_dtype(),
            drops_quantization: plan.codes.are_gone(),
            renames_weights: true,
        };
        for companion in companions {
            match changes.edit(&companion.name, &companion.origin)? {
                Edit::Dropped => contents.dropped.push(companion.name),
                Edit::Rewritten(bytes) => contents.files.push((companion, Some(bytes))),
                Edit::Unchanged if contents.is_in_place && is_still_there(&companion.origin) => {}
                Edit::Unchanged => contents.files.push((companion, None)),
            }
        }
        Ok(contents)
    }

    /// The files that it writes.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.files
            .iter()
            .map(|(companion, _)| &*companion.name)
            .chain(self.new_config.as_ref().map(|_| "config.json"))
    }

    /// The shard size if the caller gives none. Only transformers and diffusers split their weights unasked.
    pub(super) fn default_shard_size(&self) -> Option<u64> {
        matches!(self.stem, "model" | "diffusion_pytorch_model").then_some(SHARD_BYTES)
    }

    /// PEFT, open_clip and diffusers' loaders of LoRAs and embeddings read one file only. `root` opens the new weights.
    pub(super) fn check_library_reads(&self, root: &Path) -> Result<()> {
        let is_sharded = root.extension().is_some_and(|extension| extension == "json");
        if is_sharded && self.default_shard_size().is_none() && self.stem != "consolidated" {
            return Err(Error::unsupported(format!(
                "its library reads {}.safetensors only as one file; convert it without a shard size (--shard-size)",
                self.stem
            )));
        }
        Ok(())
    }

    /// The pairs for the header of the weights.
    pub(super) fn metadata(&self, plan: &Plan) -> Result<Metadata> {
        let mut settings = plan.settings.clone();
        let has_own_settings = matches!(plan.source.format()?, "gguf" | "onnx")
            || plan.source.metadata()?.contains_key(EMBEDDED_SETTINGS);
        if self.declares_quantization && !has_own_settings {
            settings.remove(EMBEDDED_SETTINGS);
        }
        let mut metadata = plan.metadata()?;
        metadata.extend(settings);
        Ok(metadata)
    }

    /// The size of the files that are copied as they are.
    pub(super) fn copied_bytes(&self) -> Result<u64> {
        let mut copied = self.files.iter().filter(|(_, edited)| edited.is_none());
        copied.try_fold(0u64, |sum, (companion, _)| Ok(sum.saturating_add(companion.origin.source()?.size())))
    }

    pub(super) fn write(&self, replacement: &Replacement, progress: &mut Progress) -> Result<()> {
        for (Companion { name, origin }, edited) in &self.files {
            replacement.write(name, |write| match edited {
                Some(bytes) => write(bytes),
                None => copy(origin, write, progress),
            })?;
            replacement.take_permissions(name, &[])?;
        }
        if let Some(config) = &self.new_config {
            replacement.write("config.json", |write| write(config))?;
            replacement.take_permissions("config.json", &[])?;
        }
        Ok(())
    }

    pub(super) fn warn_if_unloadable(&self, plan: &Plan, root: &Path) {
        let path = root.display();
        match &plan.translation {
            Translation::Unknown(reason) => {
                let lacks = if self.has_config { "" } else { "a config.json, a tokenizer and " };
                log::warn!(
                    "{path}: transformers cannot load this folder, which lacks {lacks}its names for the tensors; \
                     they keep those of GGUF, since {reason}"
                );
            }
            Translation::ToFolder(_) => log::warn!(
                "{path}: the tokenizer in the GGUF file is not written; transformers needs the original model's tokenizer files"
            ),
            _ => {}
        }
    }
}

/// The stem that the model's library looks for. `has` tells whether the model has a file of some name.
fn stem_of(source: &Checkpoint, has: &dyn Fn(&str) -> bool) -> Result<&'static str> {
    let config = if has("config.json") { source.config()? } else { None };
    let has_key = |key: &str| config.is_some_and(|config| config.contains_key(key));
    let name = source.path().file_name().unwrap_or_default().to_string_lossy();
    Ok(match library_stem(&name) {
        Some("consolidated") if has_key(WEIGHTS_KEY) || !has("params.json") => "model",
        Some(stem) => stem,
        None if has_key("_diffusers_version") => "diffusion_pytorch_model",
        None if config.is_none() && has("adapter_config.json") => "adapter_model",
        None => "model",
    })
}

/// `stranded` hold codes, and would be left without the settings that decode them.
fn check_none_is_stranded(stranded: Vec<String>) -> Result<()> {
    if stranded.is_empty() {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "the model's other weights in {} are quantised too, and would lose the settings that decode them; \
         convert or move those files first",
        listed(stranded.into_iter())
    )))
}

/// A config is opened with the weights, and may have been replaced since.
fn is_still_there(file: &Origin) -> bool {
    file.on_disk().is_none_or(|bytes| bytes.file.is_in_place())
}

fn copy(file: &Origin, write: &mut dyn FnMut(&[u8]) -> Result<()>, progress: &mut Progress) -> Result<()> {
    let source = file.source()?;
    let mut buffer = vec![0; source.size().min(PIECE_BYTES) as usize];
    for offset in (0..source.size()).step_by(PIECE_BYTES as usize) {
        let length = (source.size() - offset).min(PIECE_BYTES);
        let piece = &mut buffer[..length as usize];
        source.read_at(offset, piece).map_err(|error| error.in_file(&file.path))?;
        write(piece)?;
        progress.add(length)?;
    }
    file.check_unchanged()
}
