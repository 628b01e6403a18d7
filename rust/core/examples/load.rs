//! Loads every tensor of a checkpoint as fast as the storage allows, for `make bench-formats`.
//!
//! `load copy PATH` reads each tensor into memory of its own, and `load map PATH` maps it. Both print the seconds
//! that this took, and the sum of every 4,096th byte of each tensor.

use std::error::Error;
use std::time::Instant;

use memmap2::MmapMut;
use tensormap::{Checkpoint, OpenOptions, Tensor};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (maps, path) = match &arguments[..] {
        [mode, path] if mode == "copy" || mode == "map" => (mode == "map", path),
        _ => return Err("usage: load copy|map PATH".into()),
    };
    let start = Instant::now();
    // The other libraries check no digests.
    let checkpoint = Checkpoint::open_with(path, &OpenOptions::new().verify_on_load(false))?;
    // A large read uses several threads by itself, while touching a mapping waits for one fault at a time.
    let warming = maps.then(|| checkpoint.warm()).transpose()?;
    let (mut total, mut copies, mut views) = (0, Vec::new(), Vec::new());
    for info in checkpoint.tensors_in_file_order()? {
        let tensor = checkpoint.tensor(info.name())?;
        if maps {
            let view = tensor.map()?;
            // SAFETY: nothing changes the file while the benchmark runs.
            total += touch(unsafe { view.as_slice() });
            views.push(view);
        } else {
            let bytes = copy(&tensor)?;
            total += touch(&bytes);
            copies.push(bytes);
        }
    }
    warming.map(|warming| warming.wait()).transpose()?;
    println!("{} {total}", start.elapsed().as_secs_f64());
    Ok(())
}

/// The memory is of huge pages where the system allows, as NumPy's large arrays are.
fn copy(tensor: &Tensor) -> Result<MmapMut, Box<dyn Error>> {
    let mut bytes = MmapMut::map_anon(tensor.size_in_bytes().try_into()?)?;
    #[cfg(target_os = "linux")]
    let _ = bytes.advise(memmap2::Advice::HugePage);
    tensor.read_bytes(0, &mut bytes)?;
    Ok(bytes)
}

fn touch(bytes: &[u8]) -> u64 {
    bytes.iter().step_by(4096).map(|&byte| u64::from(byte)).sum()
}
