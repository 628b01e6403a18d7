//! Which files of a folder or a repository belong to a model. Conversions and downloads share this one list, so it
//! goes by names alone.

use std::collections::{BTreeMap, HashSet};

use super::roles::{self, Role};
use crate::checkpoint::naming::Family;

/// Each of these says that the subfolders beside it are parts of one model.
const LISTS_OF_PARTS: [&str; 2] = ["modules.json", "model_index.json"];

pub(super) const CHAT_TEMPLATES: &str = "additional_chat_templates";

/// The files of `listing` that belong to the model whose `weights` were chosen, without those weights.
///
/// All paths are relative to one root, with `/` between their parts, and the first of `weights` is any index.
/// `is_whole_folder` says that the model was named by its folder. One that was named by a file takes only settings with
/// it, and no neighbouring weights. Other copies of the weights never belong.
pub fn companion_files<'a>(listing: &[&'a str], weights: &[&str], is_whole_folder: bool) -> Vec<&'a str> {
    Sorting::of(listing, weights, is_whole_folder).companions
}

/// The files of a listing that may belong to a model, in the listing's order.
pub(super) struct Sorting<'a> {
    pub companions: Vec<&'a str>,
    /// The subfolders that hold a model of their own. Their names do not tell whether it is a part or another version.
    pub other_models: Vec<&'a str>,
}

impl<'a> Sorting<'a> {
    pub(super) fn of(listing: &[&'a str], weights: &[&str], is_whole_folder: bool) -> Self {
        let (home, name) = split(weights.first().copied().unwrap_or_default());
        let weights: HashSet<_> = weights.iter().copied().collect();
        let folders = by_folder(listing.iter().copied().filter(|path| !weights.contains(path)));
        let mut sorter = Sorter::new(&folders);
        if is_whole_folder || stands_for_folder(name) {
            sorter.keep_folder(home, &family_of(name));
        } else {
            sorter.keep_settings(home);
        }
        // The config of a model in a subfolder often lies at the root.
        if !home.is_empty() {
            sorter.keep_settings("");
        }
        let companions = listing.iter().copied().filter(|path| sorter.kept.contains(path)).collect();
        Self { companions, other_models: sorter.other_models }
    }

    /// The files of one of [`other_models`](Self::other_models), once it is known to be a part.
    pub(super) fn of_part(listing: &[&'a str], subfolder: &str) -> Vec<&'a str> {
        let folders = by_folder(listing.iter().copied().filter(|path| path.starts_with(subfolder)));
        let mut sorter = Sorter::new(&folders);
        sorter.keep_files(subfolder, |_| false);
        for (folder, _) in sorter.subfolders(subfolder) {
            sorter.keep_files(folder, |_| false);
        }
        let mut files = Vec::from_iter(sorter.kept);
        files.sort_unstable();
        files
    }
}

struct File<'a> {
    path: &'a str,
    name: &'a str,
    role: Role,
}

impl File<'_> {
    fn family(&self) -> Option<&Family> {
        match &self.role {
            Role::Weights(family) => Some(family),
            _ => None,
        }
    }
}

fn by_folder<'a>(paths: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, Vec<File<'a>>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for path in paths {
        let (folder, name) = split(path);
        folders.entry(folder).or_default().push(File { path, name, role: Role::of(name) });
    }
    folders
}

struct Sorter<'a, 'f> {
    folders: &'f BTreeMap<&'a str, Vec<File<'a>>>,
    kept: HashSet<&'a str>,
    other_models: Vec<&'a str>,
}

impl<'a, 'f> Sorter<'a, 'f> {
    fn new(folders: &'f BTreeMap<&'a str, Vec<File<'a>>>) -> Self {
        Self { folders, kept: HashSet::new(), other_models: Vec::new() }
    }

    /// Keeps the settings in `home`, and the subfolders that those refer to.
    fn keep_settings(&mut self, home: &str) {
        let settings = self.files_in(home).iter().filter(|file| matches!(file.role, Role::Settings));
        self.kept.extend(settings.map(|file| file.path));
        let has_modules = self.files_in(home).iter().any(|file| file.name == "modules.json");
        for (folder, below) in self.subfolders(home) {
            if below == CHAT_TEMPLATES || has_modules && below.split('/').any(roles::is_module_folder) {
                self.keep_files(folder, |_| false);
            }
        }
    }

    /// Keeps everything in and below `home`, but for other copies of the `chosen` weights and other models.
    fn keep_folder(&mut self, home: &str, chosen: &Family) {
        self.keep_files(home, |family| is_copy(family, chosen));
        let lists_parts = self.files_in(home).iter().any(|file| LISTS_OF_PARTS.contains(&file.name));
        let subfolders = self.subfolders(home);
        let mut other_models = HashSet::new();
        for (folder, below) in &subfolders {
            let mut families = self.files_in(folder).iter().filter_map(File::family);
            let is_model = families.any(|family| is_copy(family, chosen));
            if is_model && !lists_parts && !below.split('/').any(roles::is_component_folder) {
                other_models.insert(*folder);
            }
        }
        for (folder, _) in subfolders {
            let mut above = folder.match_indices('/').map(|(end, _)| &folder[..end]);
            if above.any(|parent| other_models.contains(parent)) {
                continue;
            }
            if other_models.contains(folder) {
                self.other_models.push(folder);
            } else {
                self.keep_files(folder, |_| false);
            }
        }
    }

    /// Of weights that a library knows in several formats or variants, this keeps those that it would load.
    fn keep_files(&mut self, folder: &str, is_left_out: impl Fn(&Family) -> bool) {
        let files = self.files_in(folder);
        let mut best = BTreeMap::new();
        for family in files.iter().filter_map(File::family) {
            if let Some(stem) = roles::library_stem(family) {
                let known = best.entry(stem).or_insert(family);
                *known = std::cmp::min_by_key(*known, family, |family| preference(family));
            }
        }
        let belongs = |file: &&File| match &file.role {
            Role::Settings | Role::Unknown => true,
            Role::Export | Role::Unrelated => false,
            Role::Weights(family) => {
                !is_left_out(family) && roles::library_stem(family).is_none_or(|stem| best[stem] == family)
            }
        };
        self.kept.extend(files.iter().filter(belongs).map(|file| file.path));
    }

    fn files_in(&self, folder: &str) -> &'f [File<'a>] {
        self.folders.get(folder).map_or(&[], Vec::as_slice)
    }

    /// The folders at any depth below `home` that may hold parts, each with its path from `home`.
    fn subfolders(&self, home: &str) -> Vec<(&'a str, &'a str)> {
        let below = |folder: &'a str| match home {
            "" => Some(folder).filter(|folder| !folder.is_empty()),
            _ => folder.strip_prefix(home)?.strip_prefix('/'),
        };
        let all = self.folders.keys().filter_map(|folder| Some((*folder, below(folder)?)));
        all.filter(|(_, below)| !below.split('/').any(roles::is_unrelated_folder)).collect()
    }
}

pub(super) fn family_of(name: &str) -> Family {
    match Role::of(name) {
        Role::Weights(family) => family,
        _ => Family::of(name),
    }
}

/// Whether `name` is a library's index, and so means all of its folder.
pub(super) fn stands_for_folder(name: &str) -> bool {
    name.ends_with(".json") && roles::library_stem(&family_of(name)).is_some()
}

/// Whether weights of this name would be a whole model, or the `chosen` weights again. An adapter is neither.
fn is_copy(family: &Family, chosen: &Family) -> bool {
    let stem = roles::library_stem(family);
    let is_whole_model =
        matches!(stem, Some("model" | "diffusion_pytorch_model" | "open_clip_model" | "consolidated"));
    is_whole_model || roles::base_stem(&family.stem) == roles::base_stem(&chosen.stem)
}

/// The lowest is the one that a library loads.
fn preference(family: &Family) -> (bool, bool, bool, &Family) {
    let is_variant = !family.variant.is_empty() || roles::base_stem(&family.stem) != family.stem;
    (is_variant, family.extension != "safetensors", family.extension != "bin", family)
}

/// The folder and the name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
