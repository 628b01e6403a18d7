//! Every quantised case, converted with every mix of options. The result has the source's weights, or the conversion is
//! refused and the source is intact. Other tests compare the source's weights with those of each scheme's own library.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tensormap::{Checkpoint, DType, ErrorKind, Result, WriteOptions, convert};

use super::corpus;
use crate::support::{folders_in, read_json};

/// The shape of each, and the values at its start and at its end.
type Weights = BTreeMap<String, (Vec<u64>, Vec<f32>)>;

/// Decoding every value of every result would take minutes without optimisation.
const VALUES_AT_EACH_END: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    File(&'static str),
    Folder,
    OwnFolder,
    OwnFile,
}

#[derive(Clone, Copy, Debug)]
struct Mix {
    cast: Option<DType>,
    is_filtered: bool,
    drops_prefix: bool,
    is_sharded: bool,
    target: Target,
}

/// The `turn` of a case chooses among casts and among formats, which the planner treats alike. Only .zt holds
/// ggml's blocks.
fn mixes(turn: usize, has_blocks: bool) -> Vec<Mix> {
    let cast = [DType::BF16, DType::F16, DType::F32][turn % 3];
    let file =
        if cfg!(feature = "zt") && (has_blocks || turn.is_multiple_of(4)) { "m.zt" } else { "m.safetensors" };
    let targets = [Target::File(file), Target::Folder, Target::OwnFolder, Target::OwnFile].into_iter();
    let mix = |target, switches: u8| {
        let [is_cast, is_filtered, drops_prefix, is_sharded] = [1, 2, 4, 8].map(|bit| switches & bit != 0);
        Mix { cast: is_cast.then_some(cast), is_filtered, drops_prefix, is_sharded, target }
    };
    targets.flat_map(|target| (0..16).map(move |switches| mix(target, switches))).collect()
}

fn weights_of(path: &Path) -> Result<Weights> {
    let model = Checkpoint::open(path)?.dequantized()?;
    let weight = |name: &str| {
        let tensor = model.tensor(name)?;
        let count = tensor.element_count().min(VALUES_AT_EACH_END);
        let mut values = vec![0.0; 2 * count as usize];
        let (start, end) = values.split_at_mut(count as usize);
        tensor.read_floats(0, start)?;
        tensor.read_floats(tensor.element_count() - count, end)?;
        Ok((name.to_owned(), (tensor.shape().to_vec(), values)))
    };
    model.tensors()?.iter().map(|info| weight(info.name())).collect()
}

struct Case {
    /// Without the case's answers. The names are paths from its folder.
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// What to open, from its folder.
    entrance: String,
    /// `None` if the source refuses to give them.
    weights: Option<Weights>,
    /// The filter keeps the names that end as the last weight's does, but for the first of those.
    ending: String,
    left_out: Option<String>,
    prefix: String,
    shard_size: u64,
    has_blocks: bool,
}

impl Case {
    /// `None` if it does not even open.
    fn of(folder: &Path) -> Option<Self> {
        let entrance = read_json(&folder.join("case.json"))["open"].as_str().unwrap_or(".").to_owned();
        let mut files = files_below(folder);
        files.retain(|name, _| name.file_stem().is_some_and(|stem| stem != "case" && stem != "expected"));
        let stored = Checkpoint::open(folder.join(&entrance)).ok()?;
        let tensors = stored.tensors().ok()?;
        let weights = weights_of(&folder.join(&entrance)).ok();

        let model = stored.dequantized().unwrap();
        let logical = model.tensors().unwrap_or_default();
        let quantized: Vec<_> = logical.iter().filter(|info| info.quantization().is_some()).collect();
        let last = quantized.last().copied().unwrap_or(&tensors[0]).name();
        Some(Self {
            files,
            entrance,
            weights,
            ending: last[last.rfind('.').unwrap_or(0)..].to_owned(),
            left_out: quantized.first().filter(|_| quantized.len() > 1).map(|info| info.name().to_owned()),
            prefix: last[..=last.find('.').unwrap_or(0)].to_owned(),
            has_blocks: tensors.iter().any(|info| info.dtype().is_quantized()),
            shard_size: tensors.iter().map(|info| info.size_in_bytes()).sum::<u64>() / 2,
        })
    }

    fn keeps(&self) -> impl Fn(&str) -> bool + use<> {
        let ending = self.ending.clone();
        let left_out = self.left_out.clone();
        move |name| name.ends_with(&ending) && Some(name) != left_out.as_deref()
    }

    fn options(&self, mix: Mix) -> WriteOptions {
        let mut options = mix.cast.into_iter().fold(WriteOptions::new().overwrite(true), WriteOptions::cast);
        if mix.is_filtered {
            options = options.filter(self.keeps());
        }
        if mix.drops_prefix {
            options = options.drop_prefix(&self.prefix);
        }
        if mix.is_sharded {
            // The settings that decode a lone file must outlast this too.
            options = options.shard_size_in_bytes(self.shard_size).drop_metadata(true);
        }
        options
    }

    fn check(&self, mix: Mix) -> std::result::Result<(), String> {
        let scratch = tempfile::tempdir().unwrap();
        let own = scratch.path().join("source");
        for (name, bytes) in &self.files {
            fs::create_dir_all(own.join(name).parent().unwrap()).unwrap();
            fs::write(own.join(name), bytes).unwrap();
        }
        let source = Checkpoint::open(own.join(&self.entrance)).unwrap();
        let target = match mix.target {
            Target::File(name) => scratch.path().join(name),
            Target::Folder => scratch.path().join("target"),
            Target::OwnFolder => own.clone(),
            Target::OwnFile => source.path().to_owned(),
        };
        match convert(&source, target, &self.options(mix)) {
            Ok(result) => self.compare(mix, weights_of(&result)),
            Err(_) if files_below(&own) != self.files => Err("a refusal changed the source".into()),
            Err(_) if fs::read_dir(scratch.path()).unwrap().count() > 1 => Err("a refusal left files".into()),
            Err(error) => {
                let is_safetensors = source.format().unwrap() == "safetensors";
                let has_reason = mix.drops_prefix || mix.target == Target::OwnFile || !is_safetensors;
                let is_refusal = matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidArgument);
                if self.weights.is_none() || has_reason && is_refusal {
                    Ok(())
                } else {
                    Err(error.to_string())
                }
            }
        }
    }

    fn compare(&self, mix: Mix, result: Result<Weights>) -> std::result::Result<(), String> {
        let Some(weights) = &self.weights else {
            let has_all_the_codes = !mix.is_filtered;
            return if has_all_the_codes && result.is_ok() {
                Err("refused weights now decode".into())
            } else {
                Ok(())
            };
        };
        let mut result = result.map_err(|error| format!("the result is refused: {error}"))?;
        let keeps = self.keeps();
        for (name, (shape, values)) in weights.iter().filter(|(name, _)| !mix.is_filtered || keeps(name)) {
            let new_name = name.strip_prefix(&self.prefix).filter(|_| mix.drops_prefix).unwrap_or(name);
            let (new_shape, new_values) = result.remove(new_name).ok_or(format!("{name} is lost"))?;
            let is_rounded =
                |(old, new): (&f32, &f32)| old.to_bits() == new.to_bits() || rounded(*old, mix.cast) == *new;
            if new_shape != *shape || !values.iter().zip(&new_values).all(is_rounded) {
                return Err(format!("{name} has changed"));
            }
        }
        // A bias stays with a weight whose padding only it shows.
        result.retain(|name, _| !name.ends_with(".bias"));
        result.into_keys().next().map_or(Ok(()), |name| Err(format!("{name} is new")))
    }
}

fn rounded(value: f32, cast: Option<DType>) -> f32 {
    match cast {
        Some(DType::F16) => half::f16::from_f32(value).to_f32(),
        Some(DType::BF16) => half::bf16::from_f32(value).to_f32(),
        _ => value,
    }
}

fn files_below(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap()) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(
                files_below(&entry.path()).into_iter().map(|(below, bytes)| (name.join(below), bytes)),
            );
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

#[test]
fn every_mix_of_options_gives_the_same_weights_or_leaves_the_source_intact() {
    let pending = Mutex::new(folders_in(&corpus()).into_iter().enumerate());
    let failures = Mutex::new(Vec::new());
    let next = || pending.lock().unwrap().next();
    let work = || {
        while let Some((turn, folder)) = next() {
            let Some(case) = Case::of(&folder) else { continue };
            let failure =
                |mix| Some(format!("{:?} {mix:?}: {}", folder.file_name()?, case.check(mix).err()?));
            let first = mixes(turn, case.has_blocks).into_iter().find_map(failure);
            failures.lock().unwrap().extend(first);
        }
    };
    // Much of the time is spent waiting for files to be synced.
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
