//! Warming and evicting in one process. The command's tests cover several processes, other users and FUSE.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tensormap::{Access, Checkpoint, ErrorKind, OpenOptions, Selection, WarmMethod, WarmOnUse};

use crate::reclaim::assert_cached;
use crate::skip::skips_when_emulated;
use crate::support::{bytes_of, fixtures, format_cases, read_json, safetensors_with_header};

const MIB: usize = 1 << 20;

/// The system's temporary folder may be a tmpfs, from which nothing can be evicted.
fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Writes U8 tensors, and returns the bytes of the file.
fn write(path: &Path, tensors: &[(&str, &[usize])]) -> Vec<u8> {
    let (mut header, mut end) = (Map::new(), 0);
    for (name, shape) in tensors {
        let offsets = [end, end + shape.iter().product::<usize>()];
        header.insert((*name).into(), json!({"dtype": "U8", "shape": shape, "data_offsets": offsets}));
        end = offsets[1];
    }
    let mut data = vec![0; end];
    fastrand::Rng::with_seed(4).fill(&mut data);
    let bytes = safetensors_with_header(&Value::Object(header).to_string(), &data);
    fs::write(path, &bytes).unwrap();
    bytes
}

fn page() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Whether each page of `file` is cached, as the kernel tells it.
pub fn cached_pages(file: &File) -> Vec<bool> {
    let length = file.metadata().unwrap().len() as usize;
    // SAFETY: the mapping is this block's own and is never read, and `pages` has a byte for each of its pages.
    unsafe {
        let mut pages = vec![0u8; length.div_ceil(libc::sysconf(libc::_SC_PAGESIZE) as usize)];
        let start =
            libc::mmap(std::ptr::null_mut(), length, libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0);
        assert_ne!(start, libc::MAP_FAILED);
        assert_eq!(libc::mincore(start, length, pages.as_mut_ptr()), 0);
        libc::munmap(start, length);
        pages.iter().map(|page| page & 1 == 1).collect()
    }
}

/// The numbers of the cached pages, from the kernel.
fn cached(path: &Path) -> Vec<usize> {
    let pages = cached_pages(&File::open(path).unwrap());
    (0..pages.len()).filter(|number| pages[*number]).collect()
}

/// Checks that these pages are cached, and no others.
#[track_caller]
fn assert_cached_pages(path: &Path, expected: impl IntoIterator<Item = usize>) {
    let (found, expected) = (cached(path), BTreeSet::from_iter(expected));
    assert_eq!(found.iter().find(|page| !expected.contains(page)), None, "this page should not be cached");
    assert_cached(found.len() as u64, expected.len() as u64);
}

fn range_of(checkpoint: &Checkpoint, name: &str) -> Range<usize> {
    let tensor = checkpoint.tensor(name).unwrap();
    let range = tensor.file_range().unwrap();
    range.file_offset() as usize..(range.file_offset() + range.size_in_bytes()) as usize
}

fn touched_by(range: &Range<usize>) -> Range<usize> {
    range.start / page()..range.end.div_ceil(page())
}

const UNALIGNED: &[(&str, &[usize])] =
    &[("a", &[3 * MIB + 77]), ("b", &[6 * MIB + 1001]), ("c", &[300_001]), ("d", &[3 * MIB])];

#[test]
fn each_method_reads_the_pages_of_a_tensor_and_no_others() {
    if skips_when_emulated("qemu-user ignores madvise") {
        return;
    }
    let folder = folder();
    let path = folder.path().join("model.safetensors");
    let size = write(&path, UNALIGNED).len() as u64;
    for method in [WarmMethod::Auto, WarmMethod::Read, WarmMethod::Map] {
        let checkpoint = Checkpoint::open_with(&path, &OpenOptions::new().warm_method(method)).unwrap();
        let (all, range) = (Selection::all(&checkpoint), range_of(&checkpoint, "b"));
        all.evict().unwrap();
        assert_eq!((cached(&path).len(), all.resident_bytes().unwrap()), (0, 0));

        let chosen = Selection::named(&checkpoint, ["b", "b"]).unwrap();
        let progress = chosen.warm().unwrap().wait().unwrap();
        assert_eq!((progress.total_bytes(), progress.bytes_read()), (range.len() as u64, range.len() as u64));
        assert_cached_pages(&path, touched_by(&range));
        assert_cached(chosen.resident_bytes().unwrap(), range.len() as u64);

        let resident = (touched_by(&range).len() * page()) as u64;
        let progress = checkpoint.warm().unwrap().wait_timeout(Duration::MAX).unwrap();
        assert_eq!(progress.bytes_read() + progress.bytes_already_resident(), size);
        assert_cached(progress.bytes_already_resident(), resident);
        assert_cached(all.resident_bytes().unwrap(), size);
    }
}

#[test]
fn a_strided_view_warms_and_evicts_only_its_own_columns() {
    let folder = folder();
    let (path, row) = (folder.path().join("model.safetensors"), 16 * page());
    write(&path, &[("t", &[64, row])]);
    let checkpoint = Checkpoint::open(&path).unwrap();
    let start = range_of(&checkpoint, "t").start + row / 4;
    let runs = || (0..64).map(|number| start + number * row..start + number * row + row / 4);
    let view = Selection::of([checkpoint.tensor("t").unwrap().partition(1, 1, 4).unwrap()]);
    Selection::all(&checkpoint).evict().unwrap();
    assert_eq!(view.warm().unwrap().wait().unwrap().bytes_read(), 16 * row as u64);
    assert_cached_pages(&path, runs().flat_map(|run| touched_by(&run)));
    view.evict().unwrap();
    assert_cached_pages(&path, runs().flat_map(|run| [run.start / page(), run.end / page()]));

    checkpoint.warm().unwrap().wait().unwrap();
    Selection::of([checkpoint.tensor("t").unwrap().narrow(1, 1, 100).unwrap()]).evict().unwrap();
    assert_cached(cached(&path).len() as u64, 64 * 16 + 1);
}

#[test]
fn evicting_frees_exactly_the_pages_inside_a_tensor_and_it_reads_back() {
    if skips_when_emulated("qemu-user ignores madvise") {
        return;
    }
    for name in ["b", "c"] {
        let folder = folder();
        let path = folder.path().join("model.safetensors");
        let bytes = write(&path, UNALIGNED);
        let checkpoint = Checkpoint::open(&path).unwrap();
        let (tensor, range) = (checkpoint.tensor(name).unwrap(), range_of(&checkpoint, name));
        let mapped = tensor.map().unwrap();
        // SAFETY: nothing changes the file.
        let mapped = unsafe { mapped.as_slice() };
        let inside = range.start.div_ceil(page())..range.end / page();
        // First the pages are as the writer left them, and then they are huge ones.
        for _ in 0..2 {
            assert!(mapped == &bytes[range.clone()]);
            Selection::of([tensor.clone()]).evict().unwrap();
            let kept = (0..bytes.len().div_ceil(page())).filter(|number| !inside.contains(number));
            assert_cached_pages(&path, kept);
            assert!(bytes_of(&tensor) == bytes[range.clone()]);
            Selection::all(&checkpoint).evict().unwrap();
            checkpoint.warm().unwrap().wait().unwrap();
        }
    }
}

#[test]
fn first_use_warms_a_shard_or_its_siblings_too() {
    if skips_when_emulated("qemu-user ignores madvise") {
        return;
    }
    let folder = folder();
    let shards: [PathBuf; 2] =
        [1, 2].map(|number| folder.path().join(format!("m-0000{number}-of-00002.safetensors")));
    let pages = write(&shards[0], &[("a", &[3 * MIB])]).len().div_ceil(page());
    write(&shards[1], &[("b", &[3 * MIB])]);
    for (mode, expected) in
        [(WarmOnUse::Off, [0, 0]), (WarmOnUse::Shard, [0, pages]), (WarmOnUse::Siblings, [pages; 2])]
    {
        let checkpoint = Checkpoint::open_with(folder.path(), &OpenOptions::new().warm_on_use(mode)).unwrap();
        Selection::all(&checkpoint).evict().unwrap();
        assert_eq!(Selection::named(&checkpoint, ["a"]).unwrap().resident_bytes().unwrap(), 0);
        checkpoint.tensor("b").unwrap();
        assert_cached(cached(&shards[1]).len() as u64, expected[1] as u64);
        // The sibling is warmed in the background.
        let deadline = Instant::now() + Duration::from_secs(30);
        while cached(&shards[0]).len() < expected[0] && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_cached(cached(&shards[0]).len() as u64, expected[0] as u64);
    }
}

#[test]
fn closing_cancels_a_warming_and_refuses_selections() {
    let folder = folder();
    let (path, size) = (folder.path().join("model.safetensors"), 16u64 << 30);
    let header = json!({"t": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}});
    let header = safetensors_with_header(&header.to_string(), &[]);
    fs::write(&path, &header).unwrap();
    File::options().write(true).open(&path).unwrap().set_len(header.len() as u64 + size).unwrap();
    let checkpoint = Checkpoint::open_with(&path, &OpenOptions::new().warm_threads(1)).unwrap();
    let selection = Selection::all(&checkpoint);
    let warming = selection.warm().unwrap();
    assert!(!warming.wait_timeout(Duration::ZERO).unwrap().is_done());
    checkpoint.close();
    let progress = warming.wait().unwrap();
    assert!(progress.is_cancelled() && progress.bytes_read() < size);
    for outcome in [selection.warm().map(drop), selection.evict(), selection.advise(Access::Random)] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Closed);
    }
}

#[test]
fn advice_cannot_use_up_the_mappings_of_the_process() {
    if skips_when_emulated("qemu-user ignores madvise") {
        return;
    }
    let folder = folder();
    let path = folder.path().join("model.safetensors");
    let (rows, row) = (10_000, 4 * page() as u64);
    let header = json!({"t": {"dtype": "U8", "shape": [rows, row], "data_offsets": [0, rows * row]}});
    let header = safetensors_with_header(&header.to_string(), &[]);
    fs::write(&path, &header).unwrap();
    File::options().write(true).open(&path).unwrap().set_len(header.len() as u64 + rows * row).unwrap();
    let tensor = Checkpoint::open(&path).unwrap().tensor("t").unwrap();
    let views = (0..rows).map(|number| tensor.select(0, number).unwrap().narrow(0, 0, 1).unwrap());
    Selection::of(views).advise(Access::Random).unwrap();
    let parts = fs::read_to_string("/proc/self/maps").unwrap().matches(path.to_str().unwrap()).count();
    assert!((4000..=8193).contains(&parts), "{parts}");
}

#[test]
fn every_tensor_of_every_fixture_can_be_warmed() {
    let mut checked = 0;
    for case in format_cases(&fixtures()) {
        let description = case.join("case.json");
        let Some(Value::String(open)) = description.exists().then(|| read_json(&description)["open"].take())
        else {
            continue;
        };
        let Ok(checkpoint) = Checkpoint::open(case.join(open)) else { continue };
        for info in checkpoint.tensors().unwrap_or_default() {
            let Ok(selection) = Selection::named(&checkpoint, [info.name()]) else { continue };
            let progress = selection.warm().unwrap().wait().unwrap();
            assert_eq!(progress.bytes_read() + progress.bytes_already_resident(), progress.total_bytes());
            if let Ok(range) = checkpoint.tensor(info.name()).unwrap().file_range() {
                assert_eq!(progress.total_bytes(), range.size_in_bytes(), "{case:?} {info:?}");
                checked += 1;
            }
        }
    }
    assert!(checked > 100);
}

/// The faults of this thread that waited for storage.
fn major_faults() -> i64 {
    // SAFETY: the call writes one `rusage`, which is valid as zeros too.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_majflt as i64
    }
}

#[test]
fn cold_rows_of_a_transposed_view_do_not_fault_page_by_page() {
    if skips_when_emulated("qemu-user ignores madvise") {
        return;
    }
    const STORED_ROWS: usize = 256;
    let folder = folder();
    let (path, row) = (folder.path().join("model.safetensors"), 32 * page());
    let bytes = write(&path, &[("t", &[STORED_ROWS, row])]);
    let checkpoint = Checkpoint::open_with(&path, &tensormap::bridge::options_with_mapped_reads()).unwrap();
    let start = range_of(&checkpoint, "t").start;
    let view = checkpoint.tensor("t").unwrap().transpose(0, 1).unwrap();
    let read = |column: usize| {
        let mut found = [0; STORED_ROWS];
        view.read_bytes((column * STORED_ROWS) as u64, &mut found).unwrap();
        assert!(found.iter().eq(bytes[start + column..].iter().step_by(row)));
    };
    Selection::all(&checkpoint).evict().unwrap();
    // After these, later reads choose the mapping, although most of its pages are cold.
    [0, 2, 4].into_iter().for_each(read);
    let before = major_faults();
    read(5 * page());
    let faults = major_faults() - before;
    assert!(faults < STORED_ROWS as i64 / 8, "{faults} faults");
}

#[test]
fn a_long_uncached_read_gives_its_bytes_and_leaves_those_before_it_uncached() {
    let folder = folder();
    let path = folder.path().join("model.safetensors");
    let file = write(&path, &[("a", &[7 * MIB + 5]), ("b", &[13 * MIB + 3])]);
    let checkpoint = Checkpoint::open_with(&path, &OpenOptions::new().threads(3)).unwrap();
    let range = range_of(&checkpoint, "b");
    Selection::whole(&checkpoint).unwrap().evict().unwrap();

    assert!(bytes_of(&checkpoint.tensor("b").unwrap()) == file[range.clone()]);
    assert_eq!(cached(&path).into_iter().find(|number| *number < range.start / page()), None);
}
