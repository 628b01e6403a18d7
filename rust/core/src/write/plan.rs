//! What a conversion does with each tensor. A quantised weight and its parts are one unit for a filter, a cast and a prefix.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::cast::stored_dtype;
use super::gguf::Translation;
use super::recipe::Recipe;
use super::target;
use crate::architectures::RowOrder;
use crate::catalog::Metadata;
use crate::checkpoint::{Checkpoint, PortableSettings, Unit, Units};
use crate::dtype::DType;
use crate::error::{Error, ErrorKind, Result};
use crate::sink::options::{NameTest, USE_DEQUANTIZED, WriteOptions};
use crate::support::text::excerpt;
use crate::tensor::Tensor;

pub(super) struct Plan<'a> {
    pub source: &'a Checkpoint,
    pub options: &'a WriteOptions,
    /// The view that is copied in place of `source`, if the result cannot hold its codes.
    dequantized: Option<Checkpoint>,
    /// In the order in which they are written.
    pub tensors: Vec<Planned>,
    pub codes: Codes,
    /// What must be in a header for the codes that are kept to decode, with no file beside it.
    pub settings: Metadata,
    pub translation: Translation,
    /// The keys that tell GGUF's readers of the new types.
    pub type_keys: Metadata,
    pub filter: Answers,
    pub keep_dtype: Answers,
}

#[derive(Clone)]
pub(super) struct Planned {
    /// In the source.
    pub name: String,
    /// If a translation gives it one.
    pub new_name: Option<String>,
    pub cast: Option<DType>,
    /// Whether it is exempt from the cast and the recipe.
    pub keeps_dtype: bool,
    pub rows: RowOrder,
    /// A tensor that the source lacks.
    pub made: Option<Box<Tensor>>,
}

impl Planned {
    pub(super) fn new(name: &str, cast: Option<DType>, keeps_dtype: bool) -> Self {
        let cast = cast.filter(|_| !keeps_dtype);
        Self { name: name.to_owned(), new_name: None, cast, keeps_dtype, rows: RowOrder::Same, made: None }
    }
}

/// What becomes of the source's quantised weights.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Codes {
    /// It has none.
    Absent,
    /// Some are copied as they are stored.
    Kept,
    /// They are written as floats.
    Dequantized,
    /// The filter keeps none of them.
    LeftOut,
}

impl Codes {
    /// Whether the source's quantisation settings are untrue of the result.
    pub(super) fn are_gone(self) -> bool {
        matches!(self, Self::Dequantized | Self::LeftOut)
    }
}

impl<'a> Plan<'a> {
    pub(super) fn new(source: &'a Checkpoint, options: &'a WriteOptions, target: &Path) -> Result<Self> {
        let recipe = Recipe::of(options).map_err(|error| error.in_file(target))?;
        check_no_shard_is_missing(source, options)?;
        let mut plan = Self {
            source,
            options,
            dequantized: None,
            tensors: Vec::new(),
            codes: Codes::Absent,
            settings: Metadata::new(),
            translation: Translation::None,
            type_keys: Metadata::new(),
            filter: Answers::new(&options.filter, true),
            keep_dtype: Answers::new(&options.keep_dtype, false),
        };
        plan.fill(recipe, target).map_err(|error| error.in_file(source.path()))?;
        Ok(plan)
    }

    fn fill(&mut self, recipe: Option<&'static Recipe>, target: &Path) -> Result<()> {
        let source = self.source;
        let is_from_gguf = source.format().is_ok_and(|format| format == "gguf");
        let is_to_folder = target::is_folder(target);
        let is_to_gguf = !is_to_folder && target::is_gguf(target);
        self.choose_tensors(match is_to_gguf {
            true => !is_from_gguf,
            false => recipe.is_some() || is_from_gguf && is_to_folder && self.has_blocks()?,
        })?;
        match (is_from_gguf, is_to_gguf) {
            (true, true) => self.keep_file_order()?,
            (true, false) if is_to_folder => self.translate_from_gguf()?,
            (false, true) => {
                source.config()?.map_or(Ok(()), |config| self.translate_to_gguf(config, target))?
            }
            _ => {}
        }
        if is_from_gguf && is_to_gguf && !self.options.drop_metadata {
            // They come from its metadata, which stays.
            self.settings.clear();
        }
        if is_to_gguf || recipe.is_some() { self.choose_types(recipe, is_to_gguf) } else { Ok(()) }
    }

    fn has_blocks(&self) -> Result<bool> {
        Ok(self.source.tensors()?.iter().any(|info| info.dtype().is_quantized()))
    }

    fn keep_file_order(&mut self) -> Result<()> {
        let in_order = self.dequantized.as_ref().unwrap_or(self.source).tensors_in_file_order()?;
        let positions: HashMap<_, _> = in_order.iter().map(|info| info.name()).zip(0usize..).collect();
        self.tensors.sort_by_cached_key(|tensor| positions.get(&*tensor.name).copied());
        Ok(())
    }

    pub(super) fn tensor(&self, planned: &Planned) -> Result<Tensor> {
        planned.made.as_deref().cloned().map_or_else(|| self.view().tensor(&planned.name), Ok)
    }

    /// The name under which a tensor is written.
    pub(super) fn new_name<'t>(&self, planned: &'t Planned) -> &'t str {
        planned.new_name.as_deref().unwrap_or_else(|| self.options.new_name(&planned.name))
    }

    /// The view whose tensors are copied.
    pub(super) fn view(&self) -> &Checkpoint {
        self.dequantized.as_ref().unwrap_or(self.source)
    }

    pub(super) fn is_dequantized_by_cast(&self) -> bool {
        self.dequantized.is_some() && self.options.cast.is_some() && self.codes == Codes::Dequantized
    }

    /// The pairs for the result's header, apart from [`settings`](Self::settings).
    pub(super) fn metadata(&self) -> Result<Metadata> {
        let mut pairs = match &self.translation {
            Translation::ToGguf(metadata) => metadata.clone(),
            Translation::ToFolder(_) => Metadata::new(),
            _ if self.options.drop_metadata => Metadata::new(),
            _ => self.view().metadata()?.clone(),
        };
        pairs.extend(self.type_keys.clone());
        if self.codes.are_gone() {
            pairs.retain(|key, value| !Checkpoint::describes_quantization(key, value));
        }
        pairs.extend(self.options.metadata.clone());
        Ok(pairs)
    }

    /// The dtype in which a library should load the result, unless that is as before.
    pub(super) fn model_dtype(&self) -> Option<DType> {
        // A tensor that is exempt from the cast may not fit in its dtype.
        let cast = self.options.cast.filter(|_| !self.keep_dtype.given.values().any(|is_kept| *is_kept));
        cast.or((self.codes == Codes::Dequantized).then_some(DType::F32))
    }

    /// `needs_weights` says that the result cannot hold codes.
    fn choose_tensors(&mut self, needs_weights: bool) -> Result<()> {
        let Units { weights, markers } = self.source.quantized_units()?;
        let mut kept = Vec::new();
        for unit in &weights {
            if self.filter.of_unit(unit)? {
                kept.push(unit);
            }
        }
        if needs_weights && !self.source.is_dequantized_view() || self.casts_codes(&kept)? {
            self.dequantized = Some(self.source.dequantized()?);
            self.list_tensors(&HashMap::new(), &[])?;
            return self.take_settings(&[]);
        }

        // A part may belong to several weights, and stays if any of them does.
        let mut parts = HashMap::new();
        parts.extend(weights.iter().flat_map(|unit| &unit.members).map(|name| (&**name, false)));
        parts.extend(kept.iter().flat_map(|unit| &unit.members).map(|name| (&**name, true)));
        parts.extend(markers.iter().map(|name| (&**name, !kept.is_empty())));
        self.list_tensors(&parts, &kept)?;
        if !weights.is_empty() {
            self.codes = if kept.is_empty() { Codes::LeftOut } else { Codes::Kept };
        }
        // The stored view's settings are those of the codes, even if none are kept.
        if self.codes == Codes::LeftOut { Ok(()) } else { self.take_settings(&kept) }
    }

    /// Settings can bear on plain weights too, as those of a rotation do.
    fn take_settings(&mut self, kept: &[&Unit]) -> Result<()> {
        let PortableSettings { metadata, names_weights } = self.view().quantization_settings()?;
        self.settings = metadata;
        self.check_units_keep_their_meaning(kept, names_weights)
    }

    /// Whether the cast would change the dtype of some codes, which would then pass for weights.
    fn casts_codes(&mut self, units: &[&Unit]) -> Result<bool> {
        for unit in units {
            let codes = self.source.info(&unit.members[0])?.dtype();
            if stored_dtype(codes, self.options.cast) != codes && !self.keep_dtype.of_unit(unit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `parts` says of each part of a quantised weight whether it is copied, and `kept` are the weights that are.
    fn list_tensors(&mut self, parts: &HashMap<&str, bool>, kept: &[&Unit]) -> Result<()> {
        let biases: HashSet<_> = kept.iter().filter_map(|unit| unit.bias.as_deref()).collect();
        let modules: HashSet<_> =
            kept.iter().filter_map(|unit| Some(unit.name.rsplit_once('.')?.0)).collect();
        // The kernels of a scheme want the scales of a weight's inputs as exact as those of the weight.
        let scales_activations = |name: &str| {
            name.rsplit_once('.')
                .is_some_and(|(module, leaf)| leaf.contains("scale") && modules.contains(module))
        };
        if self.view().replaces_quantized_weight()? {
            self.codes = Codes::Dequantized;
        }
        let all = self.dequantized.as_ref().unwrap_or(self.source).tensors()?;
        for info in &all {
            let name = info.name();
            let part = parts.get(name).copied();
            let is_kept = biases.contains(name) || part.map_or_else(|| self.filter.of(name), Ok)?;
            if info.quantization().is_some() && self.codes != Codes::Dequantized {
                self.codes = if is_kept { Codes::Dequantized } else { Codes::LeftOut };
            }
            if is_kept {
                let stays = part.is_some() || scales_activations(name);
                let changes_dtypes = self.options.cast.is_some() || self.options.recipe.is_some();
                let keeps_dtype = stays || changes_dtypes && self.keep_dtype.of(name)?;
                self.tensors.push(Planned::new(name, self.options.cast, keeps_dtype));
            }
        }
        if self.tensors.is_empty() && !all.is_empty() {
            let message = format!("the name filter keeps none of its {} tensors", all.len());
            return Err(Error::invalid_argument(message));
        }
        self.check_new_names()
    }

    fn check_new_names(&self) -> Result<()> {
        let Some(prefix) = &self.options.dropped_prefix else { return Ok(()) };
        let names = || self.tensors.iter().map(|tensor| &*tensor.name);
        if !names().any(|name| name.starts_with(prefix)) {
            return Err(Error::invalid_argument(format!(
                "no tensor's name starts with '{}'",
                excerpt(prefix)
            )));
        }
        let unchanged: HashSet<_> = names().filter(|name| !self.is_renamed(name)).collect();
        let is_unusable = |name: &str| name.is_empty() || unchanged.contains(name);
        match names().find(|name| self.is_renamed(name) && is_unusable(self.options.new_name(name))) {
            Some(name) => Err(Error::invalid_argument(format!(
                "without the prefix, the name of '{}' would be empty or another tensor's",
                excerpt(name)
            ))),
            None => Ok(()),
        }
    }

    /// Parts are found by their names, and some settings choose weights by theirs.
    fn check_units_keep_their_meaning(&self, units: &[&Unit], settings_name_weights: bool) -> Result<()> {
        let refuse = |reason: &str| {
            Err(Error::unsupported(format!("{reason}; keep the prefix, or convert {USE_DEQUANTIZED}")))
        };
        if settings_name_weights && self.tensors.iter().any(|tensor| self.is_renamed(&tensor.name)) {
            return refuse("its quantisation settings name modules, and would be untrue without the prefix");
        }
        let keeps_module = |name: &String| self.is_renamed(name) && self.options.new_name(name).contains('.');
        let is_broken = |unit: &Unit| {
            unit.members.iter().any(|name| self.is_renamed(name)) && !unit.members.iter().all(keeps_module)
        };
        match units.iter().find(|unit| is_broken(unit)) {
            Some(unit) => refuse(&format!(
                "without the prefix, the parts of the quantised weight '{}' would have no module in common",
                excerpt(&unit.name)
            )),
            None => Ok(()),
        }
    }

    fn is_renamed(&self, name: &str) -> bool {
        self.options.new_name(name).len() != name.len()
    }
}

/// Only a filter may leave tensors out, so without one a missing shard is an error.
fn check_no_shard_is_missing(source: &Checkpoint, options: &WriteOptions) -> Result<()> {
    let missing = source.missing_shards();
    let Some(first) = missing.first().filter(|_| options.filter.is_none()) else { return Ok(()) };
    let message = "this shard is missing; to convert the rest, choose the tensors with the name filter";
    let paths = missing.iter().copied().map(Path::to_path_buf).collect();
    Err(Error::new(ErrorKind::MissingFile, message).in_file(first).with_paths(paths))
}

/// A caller's choice of names, which is asked about each name once.
pub(super) struct Answers {
    test: Option<NameTest>,
    /// The answer if there is no test.
    default: bool,
    pub given: BTreeMap<String, bool>,
}

impl Answers {
    fn new(test: &Option<NameTest>, default: bool) -> Self {
        Self { test: test.clone(), default, given: BTreeMap::new() }
    }

    fn of(&mut self, name: &str) -> Result<bool> {
        let Some(test) = &self.test else { return Ok(self.default) };
        if let Some(answer) = self.given.get(name) {
            return Ok(*answer);
        }
        let answer = test(name)?;
        self.given.insert(name.to_owned(), answer);
        Ok(answer)
    }

    /// A unit goes by the name of its weight and by that of its codes, such as `x.weight` and `x.qweight`.
    fn of_unit(&mut self, unit: &Unit) -> Result<bool> {
        let by_weight = self.of(&unit.name)?;
        let by_codes = self.of(&unit.members[0])?;
        match unit.members.get(1) {
            // The test singles one of the two names out, either to accept it or to reject it. Another part shows which.
            Some(part) if by_weight != by_codes => Ok(!self.of(part)?),
            _ => Ok(by_weight),
        }
    }
}
