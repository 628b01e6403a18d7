//! Finds the quantisation settings of a model. The first of these places that names a method decides:
//!
//! 1. Our own key in the header, which a conversion to a lone file writes.
//! 2. The header of a GGUF or ONNX file, whatever lies beside it.
//! 3. config.json, at the top or in the config of one of the model's components.
//! 4. The files that the quantising libraries write for themselves, and Mistral's params.json.
//! 5. `quantization_config` in the header, which ModelOpt writes.
//!
//! Writers repeat their settings in several of these places, and not every key in each. So the later places that name the
//! same method are checked too, and add the keys that the first lacks.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::StoredModel;
use super::codes::split;
use super::keys::{Keys, is_switched_on, speaks_of_rotation};
use super::schemes::{self, Family, comfy, torchao};
use super::settings::Settings;
use crate::catalog::{Metadata, Value, parse_object};
use crate::error::{Error, ErrorKind, Result};
use crate::shard::Shard;
use crate::support::text::excerpt;

/// Its value is an object: `method` and `settings` as they were found, `conv1d` and `partial`. Each may be absent.
const OWN_KEY: &str = "tensormap.quantization";

const ONNX_KEY: &str = "onnx.quantization";
pub(super) const HEADER_KEY: &str = "quantization_config";

/// How far below the top of config.json the config of a component may lie.
const COMPONENT_DEPTH: usize = 3;

/// Two places that differ in one of these would give different weights from the same parts.
const DECISIVE_KEYS: [&str; 3] = ["checkpoint_format", "packing_format", "weight_scale_semantics"];

/// Their layers are transformers' `Conv1D`, whose weights are inputs by outputs.
const CONV1D_MODELS: &[&str] =
    &["gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp", "jais", "btlm"];
const CONV1D_LAYERS: &[&str] = &["c_attn", "q_attn", "c_fc", "c_fc2", "c_proj"];

/// What a model says about its quantisation.
#[derive(Default)]
pub(super) struct Declared {
    source: Option<Source>,
    /// Whether it has settings that name no method.
    pub has_unnamed_settings: bool,
    pub is_partial: bool,
    has_conv1d: bool,
    /// The other places that name the same method.
    repeats: Vec<Source>,
}

struct Source {
    file: PathBuf,
    method: Option<String>,
    pairs: Metadata,
}

impl Source {
    /// `implied` is the method if the settings name none.
    fn new(file: &Path, pairs: &Metadata, implied: Option<&str>) -> Result<Self> {
        let settings = Settings::new(file.to_owned(), pairs);
        let has_any = |keys: &[&str]| keys.iter().any(|key| settings.has(key));
        let method = match settings.text("quant_method")? {
            Some(method) => Some(method.to_lowercase()),
            // Early releases of these libraries wrote no method.
            None if has_any(&["load_in_4bit", "load_in_8bit"]) => Some("bitsandbytes".to_owned()),
            None if has_any(&["quant_algo"]) => Some("modelopt".to_owned()),
            None if has_any(&["config_groups", "sparsity_config"]) => Some("compressed-tensors".to_owned()),
            None if has_any(&["w_bit"]) => Some("awq".to_owned()),
            None if has_any(&["qformat_weight"]) => Some("fp8".to_owned()),
            None => implied.map(str::to_owned),
        };
        Ok(Self { file: file.to_owned(), method, pairs: pairs.clone() })
    }

    fn named(method: &str, file: &Path, pairs: Metadata) -> Self {
        Self { file: file.to_owned(), method: Some(method.to_owned()), pairs }
    }

    fn settings(&self) -> Settings<'_> {
        Settings::new(self.file.clone(), &self.pairs)
    }

    fn family(&self) -> Option<&'static Family> {
        schemes::by_method(self.method.as_deref()?, &self.settings())
    }
}

impl Declared {
    pub(super) fn of(model: &dyn StoredModel, shard: &Shard) -> Result<Self> {
        let mut declared = match object_in_header(shard, OWN_KEY)? {
            Some(own) => Self::from_own_key(&Settings::new(shard.origins[0].path.clone(), &own))?,
            None if matches!(shard.format.name, "gguf" | "onnx") => {
                Self::from_format(model.first_shard().unwrap_or(shard))?
            }
            None => Self::from_files(model, shard)?,
        };
        declared.is_partial |= model.is_partial();
        Ok(declared)
    }

    fn from_own_key(own: &Settings) -> Result<Self> {
        let method = own.text("method")?.map(str::to_owned);
        let source = |settings: Settings| Source {
            file: own.file().to_owned(),
            method,
            pairs: settings.pairs().clone(),
        };
        let source = own.section("settings")?.map(source);
        Ok(Self {
            has_unnamed_settings: source.as_ref().is_some_and(|source| source.method.is_none()),
            source,
            is_partial: own.flag("partial")? == Some(true),
            has_conv1d: own.flag("conv1d")? == Some(true),
            repeats: Vec::new(),
        })
    }

    fn from_format(first: &Shard) -> Result<Self> {
        let pairs = match first.format.name {
            "onnx" => object_in_header(first, ONNX_KEY)?.unwrap_or_default().into_owned(),
            _ => {
                let about_rotation = first.catalog.metadata.iter().filter(|(key, _)| speaks_of_rotation(key));
                about_rotation.map(|(key, value)| (key.clone(), value.clone())).collect()
            }
        };
        let source = Source::named(first.format.name, &first.origins[0].path, pairs);
        Ok(Self { source: Some(source), ..Self::default() })
    }

    fn from_files(model: &dyn StoredModel, shard: &Shard) -> Result<Self> {
        let mut sources = Vec::new();
        let mut has_conv1d = false;
        if let Some((path, config)) = model.side_file("config.json")? {
            let config = Settings::new(path, config);
            let types = model_types(&config, COMPONENT_DEPTH);
            has_conv1d = types.iter().any(|name| CONV1D_MODELS.contains(name));
            if let Some(name) = types.iter().find(|name| speaks_of_rotation(name)) {
                return Ok(Self::rotated(config.file(), "model_type", name));
            }
            sources.extend(in_config(&config, COMPONENT_DEPTH)?);
        }
        if let Some((path, _)) = model.side_file("hadamard_packing.json")? {
            return Ok(Self::rotated(&path, "hadamard_packing", "hadamard_packing.json"));
        }
        if let Some((path, pairs)) = model.side_file("hf_quant_config.json")? {
            let inner =
                Settings::new(path.clone(), pairs).section("quantization")?.map(|inner| inner.pairs());
            sources.push(Source::named("modelopt", &path, inner.unwrap_or(pairs).clone()));
        }
        // ONNX exports have a file of this name too, without `bits`.
        if let Some((path, pairs)) =
            model.side_file("quantize_config.json")?.filter(|(_, pairs)| pairs.contains_key("bits"))
        {
            sources.push(Source::new(&path, pairs, Some("gptq"))?);
        }
        for name in ["quant_config.json", "quantization_config.json"] {
            if let Some((path, pairs)) = if_json(model.side_file(name))? {
                let implied = pairs.contains_key("bits").then_some("gptq");
                sources.extend(
                    Some(Source::new(&path, pairs, implied)?).filter(|source| source.method.is_some()),
                );
            }
        }
        if let Some((path, params)) = if_json(model.side_file("params.json"))? {
            sources.extend(in_config(&Settings::new(path, params), 0)?);
        }
        if let Some(pairs) = if_json(object_in_header(shard, HEADER_KEY))? {
            sources.push(Source::new(&shard.origins[0].path, &pairs, None)?);
        }
        Ok(Self { has_conv1d, ..Self::merge(sources)? })
    }

    /// Settings that [`family`](Self::family) refuses, here and in any copy.
    fn rotated(file: &Path, key: &str, value: &str) -> Self {
        let pairs = Metadata::from([(key.to_owned(), Value::String(value.to_owned()))]);
        let source = Source { file: file.to_owned(), method: None, pairs };
        Self { source: Some(source), has_unnamed_settings: true, ..Self::default() }
    }

    fn merge(mut sources: Vec<Source>) -> Result<Self> {
        if sources.is_empty() {
            return Ok(Self::default());
        }
        let mut first =
            sources.remove(sources.iter().position(|source| source.method.is_some()).unwrap_or(0));
        let family = first.family().map(|family| family.name);
        sources.retain(|other| other.method.is_none() || other.family().map(|family| family.name) == family);
        for other in &sources {
            for (key, value) in &other.pairs {
                let kept = first.pairs.entry(key.clone()).or_insert(Value::Null);
                if *kept == Value::Null || !is_switched_on(kept) && speaks_of_rotation(key) {
                    kept.clone_from(value);
                } else if let (Value::String(kept), Value::String(text)) = (kept, value)
                    && !kept.eq_ignore_ascii_case(text)
                    && DECISIVE_KEYS.contains(&key.as_str())
                {
                    let [text, kept] = [text, kept].map(|text| excerpt(text));
                    let message =
                        format!("its '{key}' is '{text}', but {} has '{kept}'", first.file.display());
                    return Err(other.settings().unsupported(message));
                }
            }
        }
        let has_unnamed_settings = first.method.is_none();
        Ok(Self { source: Some(first), has_unnamed_settings, repeats: sources, ..Self::default() })
    }

    /// The scheme that it names, once its keys have been checked.
    pub(super) fn family(&self) -> Result<Option<(&'static Family, Settings<'_>)>> {
        let Some(source) = &self.source else { return Ok(None) };
        let settings = source.settings();
        let family = source.family();
        if let (Some(method), None) = (&source.method, family) {
            let known = schemes::methods().join(", ");
            return Err(
                settings.unsupported(format!("the quant_method '{}' is not one of {known}", excerpt(method)))
            );
        }
        // The repeats come first, so that a refusal names the file that has the key.
        if let Some(keys) = family.map_or(Some(&Keys::NONE), |family| family.keys) {
            self.repeats.iter().chain([source]).try_for_each(|source| keys.check(&source.settings()))?;
        }
        Ok(family.map(|family| (family, settings)))
    }

    pub(super) fn method(&self) -> Option<&str> {
        self.source.as_ref()?.method.as_deref()
    }

    /// The method, unless it is only the format's own, which says nothing of the tensors that it does not mark.
    pub(super) fn method_of_model(&self) -> Option<&str> {
        self.method().filter(|method| !matches!(*method, "gguf" | "onnx"))
    }

    pub(super) fn is_gguf(&self) -> bool {
        self.method() == Some("gguf")
    }

    /// Whether the unquantised model has the weight called `name` as inputs by outputs.
    pub(super) fn is_conv1d(&self, name: &str) -> bool {
        self.has_conv1d
            && name.strip_suffix(".weight").is_some_and(|module| CONV1D_LAYERS.contains(&split(module).1))
    }

    /// All of it under our own key, unless it says nothing.
    pub(super) fn into_pair(self) -> Option<(String, Value)> {
        let mut own = Metadata::new();
        if let Some(source) = self.source {
            own.extend(source.method.map(|method| ("method".to_owned(), Value::String(method))));
            own.insert("settings".to_owned(), Value::Map(source.pairs));
        }
        let flags = [("conv1d", self.has_conv1d), ("partial", self.is_partial)];
        own.extend(
            flags.iter().filter(|(_, is_set)| *is_set).map(|(key, _)| ((*key).to_owned(), Value::Bool(true))),
        );

        (!own.is_empty()).then(|| (OWN_KEY.to_owned(), Value::Map(own)))
    }
}

/// The settings in a config, or else those that its components agree on.
fn in_config(config: &Settings, depth: usize) -> Result<Option<Source>> {
    let is_mlx = |settings: &Settings| settings.has("bits") && settings.has("group_size");
    if let Some(mlx) = config.section_if_any("quantization").filter(is_mlx) {
        return Ok(Some(Source::named("mlx", config.file(), mlx.pairs().clone())));
    }
    let mut found = None;
    for key in ["quantization_config", "compression_config", "quantization"] {
        let Some(settings) = config.section_if_any(key).filter(|settings| !settings.is_empty()) else {
            continue;
        };
        let source = Source::new(config.file(), settings.pairs(), None)?;
        if source.method.is_some() {
            return Ok(Some(source));
        }
        found = found.or(Some(source));
    }
    let Some(depth) = depth.checked_sub(1) else { return Ok(found) };
    for (name, component) in config.sections() {
        match (in_config(&component, depth)?, &found) {
            (Some(source), None | Some(Source { method: None, .. })) => found = Some(source),
            (Some(source), Some(first)) if source.method.is_some() && source.pairs != first.pairs => {
                let name = excerpt(name);
                return Err(
                    config.unsupported(format!("'{name}' is quantised otherwise than another component"))
                );
            }
            _ => {}
        }
    }
    Ok(found)
}

fn model_types<'a>(config: &Settings<'a>, depth: usize) -> Vec<&'a str> {
    let mut types: Vec<_> = config.text("model_type").ok().flatten().into_iter().collect();
    if depth > 0 {
        types.extend(config.sections().flat_map(|(_, component)| model_types(&component, depth - 1)));
    }
    types
}

/// Other programs use the same names for other things. If settings are lost this way, their codes are refused.
fn if_json<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Malformed | ErrorKind::LimitExceeded) => Ok(None),
        outcome => outcome,
    }
}

/// safetensors holds an object as its JSON text.
pub(super) fn object_in_header<'a>(shard: &'a Shard, key: &str) -> Result<Option<Cow<'a, Metadata>>> {
    let what = || format!("the metadata '{}'", excerpt(key));
    let object = match shard.catalog.metadata.get(key) {
        None => return Ok(None),
        Some(Value::Map(pairs)) => Ok(Cow::Borrowed(pairs)),
        Some(Value::String(text)) => parse_object(&what(), text.as_bytes()).map(Cow::Owned),
        Some(_) => Err(Error::malformed(format!("{} is not an object", what()))),
    };
    object.map(Some).map_err(|error| error.in_file(&shard.origins[0].path))
}

/// Whether the header of `shard` has settings, which need not be those of the other shards.
pub(crate) fn has_own_settings(shard: &Shard) -> bool {
    [OWN_KEY, HEADER_KEY, comfy::HEADER_KEY].iter().any(|key| shard.catalog.metadata.contains_key(*key))
}

/// Whether a pair of metadata says how to decode weights, and so would be untrue of a dequantised copy.
pub(crate) fn describes_codes(key: &str, value: &Value) -> bool {
    [OWN_KEY, ONNX_KEY, HEADER_KEY, comfy::HEADER_KEY].contains(&key) || torchao::is_own_pair(key, value)
}
